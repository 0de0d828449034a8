"""A program as one page: its source, equations and generated code, with what they cost."""

from unjax.tools.explain.explanation import Explanation, explain

__all__ = ["Explanation", "explain"]
