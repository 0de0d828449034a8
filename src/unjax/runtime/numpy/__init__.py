"""Helpers that give NumPy the semantics of XLA.

Generated modules embed the source of those that they use, and the evaluator calls them. Names are
unique across the package. SciPy is imported inside the helpers that need it, so that nothing else
depends on it. Callers turn NumPy's floating-point warnings off. A helper whose name ends in `_into`
overwrites its first argument; no other changes any. Helpers return new, writable arrays, except
that `dynamic_slice` gives a view.
"""
