"""For each operation, a rule that gives its results as views and adds any loops that they need."""
