"""Which of JAX's global modes a block depends on."""

from unjax.ir import Block, DType


def needs_x64(block: Block) -> bool:
    dtypes: set[DType] = set()
    for inner in block.nested():
        dtypes.update([atom.type.dtype for atom in (*inner.params, *inner.results)])
        dtypes.update([x.type.dtype for eqn in inner.eqns for x in (*eqn.inputs, *eqn.outputs)])
    return any(dtype.needs_x64 for dtype in dtypes)


def threefry_modes(block: Block) -> set[bool]:
    """The values of `jax_threefry_partitionable` under which it draws."""
    return {eqn.attrs["partitionable"] for eqn in block.walk() if "partitionable" in eqn.attrs}
