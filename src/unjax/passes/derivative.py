"""Tells `simplify` when a custom derivative rule can be dropped: if all operands are constants.

custom_jvp_call(relu, 2.0)   ->   max(2.0, 0.0)
"""

from unjax.ir import Const, Eqn


def is_constant_call(eqn: Eqn) -> bool:
    """A constant is never perturbed, so JAX never asks for the rule."""
    has_rule = eqn.op in ("custom_jvp_call", "custom_vjp_call", "stop_gradient")
    return has_rule and all(type(atom) is Const for atom in eqn.inputs)
