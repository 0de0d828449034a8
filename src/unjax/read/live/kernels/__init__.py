"""Reads Pallas kernels, with all that is specific to a TPU or a GPU, as recipes.

| File | Job |
|---|---|
| `public.py` | Finds the public name of a class or a constant |
| `spelling.py`, `memory.py` | Recipes for settings, operands and views; and for scratch space |
| `equation.py` | One equation while it is taken apart, and `Row`, which does that from a table |
| `grids.py`, `meshes.py`, `scopes.py` | What holds a body |
| `common.py`, `tpu.py`, `gpu.py` | The tables of primitives |
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from unjax.errors import CannotExpress
from unjax.ir import Atom
from unjax.ops.builder import Builder
from unjax.read.live import internals
from unjax.read.live.kernels import common, gpu, grids, meshes, scopes, tpu
from unjax.read.live.kernels.equation import Equation, KernelRule
from unjax.read.live.kernels.public import dialect_of
from unjax.read.live.reader import LiveRule, Reader
from unjax.read.raw import RawEqn
from unjax.read.reading import REPORT
from unjax.read.registry import REGISTERED
from unjax.read.translate import is_known

# Names recur among the dialects. "jax" has ordinary primitives in their forms for a device.
TABLES: Mapping[str, Mapping[str, KernelRule]] = {
    "jax": {**common.ORDINARY, **scopes.ORDINARY, **meshes.ORDINARY},
    "pl": {**common.PALLAS, **scopes.PALLAS, **meshes.PALLAS, **grids.PALLAS},
    "pltpu": tpu.TENSOR_CORE,
    "plsc": {**tpu.SPARSE_CORE, **scopes.SPARSE_CORE},
    "pltriton": gpu.TRITON,
    "plgpu": gpu.MOSAIC,
}
_NAMES = frozenset(name for table in TABLES.values() for name in table)
_ALSO_OUTSIDE = frozenset(("new_ref", "empty_ref", "get", "swap", "addupdate", "custom_vmap_call"))


def dialect_of_primitive(primitive: Any) -> str:
    """The most basic one that holds it, as those import nothing from the others."""
    holders = {dialect_of(module) for module in internals.kernel_modules(primitive)}
    return next((dialect for dialect in TABLES if dialect in holders), "jax")


def read_equation(reader: Reader, builder: Builder, eqn: Any, raw: RawEqn) -> Sequence[Atom]:
    rule = TABLES[dialect_of_primitive(eqn.primitive)].get(raw.primitive)
    if rule is None:
        raise CannotExpress("unjax does not know this primitive of a kernel", REPORT)
    with _with_kernel_rules(reader):
        return rule(Equation(reader, builder, eqn, raw))


def _dispatch(
    usual: LiveRule | None, reader: Reader, builder: Builder, eqn: Any, raw: RawEqn
) -> Sequence[Atom]:
    """A user's registration comes first, and the usual rules hand over what they cannot read."""
    name, dialect = raw.primitive, dialect_of_primitive(eqn.primitive)
    is_ours = name in TABLES[dialect] and not (dialect == "jax" and name in _ALSO_OUTSIDE)
    if is_ours and name not in REGISTERED:
        return read_equation(reader, builder, eqn, raw)
    rule = usual or (None if is_known(name) else reader.unknown)
    return (rule or Reader.translate)(reader, builder, eqn, raw)


@contextmanager
def _with_kernel_rules(reader: Reader) -> Iterator[None]:
    usual = reader.rules
    if not usual.keys() >= _NAMES:
        reader.rules = {**usual, **{x: partial(_dispatch, usual.get(x)) for x in _NAMES}}
    try:
        yield
    finally:
        reader.rules = usual
