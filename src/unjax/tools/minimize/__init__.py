"""Shrinking a program that fails to a few lines that fail in the same way."""

from unjax.tools.minimize.driver import Minimized, minimize

__all__ = ["Minimized", "minimize"]
