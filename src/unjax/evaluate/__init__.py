"""Runs the IR with NumPy, by the same rules from which the NumPy target writes its source."""

from unjax.evaluate.evaluator import evaluate_block, evaluate_eqn

__all__ = ["evaluate_block", "evaluate_eqn"]
