"""The languages that a program can be written in."""
