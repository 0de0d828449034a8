"""Defines every operation of the IR: its attributes, the types of its results, and its effects."""
