"""The reader of live functions and jaxprs. It needs JAX."""

from unjax.read.live.program import LiveProgram, from_jaxpr, trace, trace_function

__all__ = ["LiveProgram", "from_jaxpr", "trace", "trace_function"]
