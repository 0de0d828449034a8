"""Reads a printed jaxpr. Nothing here needs JAX, and nothing in the text is evaluated."""

from unjax.read.text.pasted import decode
from unjax.read.text.program import read_text
from unjax.read.text.types import parse_type

__all__ = ["decode", "parse_type", "read_text"]
