"""JAX's global switches that change results: 64-bit mode and the threefry mode."""

from unjax.ir import Block, DType
from unjax.source.expr import TRUE, Constant, Expr
from unjax.targets.python.module import Module


def needs_x64(block: Block) -> bool:
    dtypes: set[DType] = set()
    for inner in block.nested():
        dtypes.update([atom.type.dtype for atom in (*inner.params, *inner.results)])
        dtypes.update([x.type.dtype for eqn in inner.eqns for x in (*eqn.inputs, *eqn.outputs)])
    return any(dtype.needs_x64 for dtype in dtypes)


def threefry_modes(module: Module) -> set[bool]:
    """The modes in which the program draws."""

    def find() -> set[bool]:
        eqns = module.function.body.walk()
        return {eqn.attrs["partitionable"] for eqn in eqns if "partitionable" in eqn.attrs}

    return module.once("threefry modes", find)


def threefry_setting(module: Module, partitionable: bool) -> Expr:
    return module.lib("jax.threefry_partitionable")(Constant(partitionable))


def decorators(module: Module, jit: Expr | None) -> list[Expr]:
    """The modes hold for the call alone, so that importing the module changes nothing."""
    outer = [module.lib("jax.enable_x64")(TRUE)] * module.x64
    modes = threefry_modes(module)
    inner = [threefry_setting(module, mode) for mode in modes] if len(modes) == 1 else []
    return [*outer, *filter(None, [jit]), *inner]
