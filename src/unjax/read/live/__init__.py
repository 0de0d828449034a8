"""Reads a live program: a Python function or a jaxpr object, as opposed to a text. It needs JAX."""

from unjax.read.live.program import LiveProgram, from_jaxpr, trace, trace_function

__all__ = ["LiveProgram", "from_jaxpr", "trace", "trace_function"]
