"""Features written as formulas: parsed into one graph, and computed together."""
