"""Rules turn importances into decisions. They know nothing of the engines."""
