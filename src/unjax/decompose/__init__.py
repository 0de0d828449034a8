"""Rewrites an operation that a target has no rule for in terms of simpler ones.

exp2(x)   ->   exp(x * log(2))
"""

from unjax.decompose.lowering import decompose, lower, why_not

__all__ = ["decompose", "lower", "why_not"]
