"""The type checker: scoping, attributes and types of a whole block."""

from unjax.errors import IllTypedError
from unjax.ir import Atom, Block, Const, Eqn, Var
from unjax.ops.spec import require, require_types
from unjax.ops.table import OPS, result_types


def check_block(block: Block) -> None:
    """Raises `IllTypedError` at the first equation, at any depth, that is not well formed."""
    for inner in block.nested():
        defined = set(inner.params)
        require(len(defined) == len(inner.params), "a parameter is bound twice")
        for eqn in inner.eqns:
            try:
                _check_eqn(eqn, defined)
            except IllTypedError as error:
                raise IllTypedError(f"{eqn.origin.place or eqn.op}: {error}") from error
            defined.update(eqn.outputs)
        for result in inner.results:
            _check_atom(result, defined)


def _check_eqn(eqn: Eqn, defined: set[Var]) -> None:
    require(eqn.op in OPS, f"there is no operation {eqn.op!r}")
    for atom in eqn.inputs:
        _check_atom(atom, defined)
    require(defined.isdisjoint(eqn.outputs), "a variable is defined twice")
    op = OPS[eqn.op]
    inferred = result_types(op, tuple(atom.type for atom in eqn.inputs), op.normalize(eqn.attrs))
    require_types([output.type for output in eqn.outputs], inferred, f"the results of {eqn.op}")


def _check_atom(atom: Atom, defined: set[Var]) -> None:
    if isinstance(atom, Const):
        stored = atom.value.shape, atom.value.dtype
        require(
            stored == (atom.type.storage_shape, atom.type.dtype.numpy), f"{atom} is mislabelled"
        )
    else:
        require(atom in defined, f"a value of type {atom.type} is used before it is defined")
