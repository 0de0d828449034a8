"""Sparse derivatives: find the pattern, colour it, and compute only the nonzeros."""
