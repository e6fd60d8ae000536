"""Engines fit a forest and return SHAP values. They know nothing of the decision rules."""
