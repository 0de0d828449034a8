"""Writes the decorators that set JAX's global flags, each only if the code depends on it."""

from unjax.analysis.modes import threefry_modes
from unjax.ir import Atom, Block, Eqn, Var
from unjax.ops.elementwise import POINTWISE
from unjax.source.expr import TRUE, Constant, Expr
from unjax.targets.python.writer import Module

# `jnp.where` broadcasts under any setting.
_MAY_PROMOTE = POINTWISE - {"select_n"} | {"floored"}


def modes_of_draws(module: Module) -> set[bool]:
    return module.once("threefry modes", lambda: threefry_modes(module.function.body))


def threefry_setting(module: Module, partitionable: bool) -> Expr:
    return module.lib("jax.threefry_partitionable")(Constant(partitionable))


def tracing_decorators(module: Module, block: Block) -> list[Expr]:
    """The settings hold for the call alone, so that importing the module changes nothing."""
    return [*_threefry(module), *_ranks(module, block)]


def rule_decorators(module: Module, block: Block) -> list[Expr]:
    """For a derivative or batching rule, which JAX may trace after the main function returns."""
    draws = any(x.type.dtype.kind == "k" for eqn in block.walk() for x in eqn.inputs)
    return [*x64_decorator(module), *(_threefry(module) if draws else ()), *_ranks(module, block)]


def x64_decorator(module: Module) -> list[Expr]:
    return [module.lib("jax.enable_x64")(TRUE)] if module.x64 else []


def _threefry(module: Module) -> list[Expr]:
    modes = modes_of_draws(module)
    return [threefry_setting(module, mode) for mode in modes] if len(modes) == 1 else []


def _ranks(module: Module, block: Block) -> list[Expr]:
    if not any(map(_promotes_ranks, block.nested())):
        return []
    return [module.lib("jax.numpy_rank_promotion")(Constant("allow"))]


def _promotes_ranks(block: Block) -> bool:
    """Whether arrays of different ranks meet, as a matrix and a vector do in `x + b`."""
    rows: set[Var] = {eqn.output for eqn in block.eqns if _adds_leading_axes(eqn)}

    def differ(atoms: tuple[Atom, ...]) -> bool:
        ranks = [x.type.ndim for x in atoms if x.type.shape]
        # The output writes `x + b[None, :]` as `x + b`.
        return len(ranks) > 1 and (len(set(ranks)) > 1 or not rows.isdisjoint(atoms))

    return any(
        eqn.attrs["call"].promotes_ranks
        if eqn.op == "jax_call"
        else eqn.op in _MAY_PROMOTE and differ(eqn.inputs)
        for eqn in block.eqns
    )


def _adds_leading_axes(eqn: Eqn) -> bool:
    if eqn.op not in ("broadcast_in_dim", "reshape"):
        return False
    before, after = eqn.inputs[0].type, eqn.output.type
    return 0 < before.ndim < after.ndim and after.shape[0] == 1 and before.size == after.size
