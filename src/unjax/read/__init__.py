"""Turns a JAX program into unjax's IR.

`live/` walks a jaxpr object and `text/` parses a printed one. Both make a `RawEqn` of each
equation. `drift/` updates the forms of older JAX releases, and `translate` emits the IR.
"""
