"""The writer that the Python targets share: statements, names, signatures and constants."""
