"""Prints the IR in each language. `record.py` lists the targets, and each has a folder here."""
