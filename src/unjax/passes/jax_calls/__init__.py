"""Replaces the equations of one of JAX's public functions with a call of it.

    e = exp(x - max(x)); e / sum(e)   ->   jax.nn.softmax(x)

A name or a chain of operations marks a site (`sites`). The rows of `table` propose calls for it.
Each is traced with the installed JAX (`proof`), and the first that gives the site's very
equations and derivative rules takes its place.
"""

from unjax.passes.jax_calls.recognize import Writable, recognize_jax_calls

__all__ = ["Writable", "recognize_jax_calls"]
