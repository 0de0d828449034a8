"""The mutable references that a function closes over, which become its last parameters."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax

from unjax.ir import Const, Parameter, Path
from unjax.ops.sharding import Sharding
from unjax.read.live import sharding
from unjax.read.live.error_check import error_variables
from unjax.read.live.values import read_const
from unjax.source.names import Namer, path_name


class Reference(NamedTuple):
    ref: Any
    name: str
    contents: Any  # When the function was traced.

    def as_constant(self) -> Const:
        """Its type has the sharding of one that lies on a mesh."""
        found = read_const(self.contents, jax.typeof(self.contents))
        placed = sharding.convert(self.contents.sharding)
        placed = placed if isinstance(placed, Sharding) and placed.mesh else None
        return Const(found.value, found.type._replace(sharding=placed), self.name)


def references_of(
    jaxpr: Any, consts: Sequence[Any], parameters: Sequence[Parameter], paths: Mapping[int, Path]
) -> tuple[Reference, ...]:
    """`paths` has the variables and keys that lead to a reference, by its `id`."""
    errors, namer = error_variables(jaxpr, consts), Namer(x.name for x in parameters)
    refs = (x for var, x in zip(jaxpr.constvars, consts) if is_concrete(x) and var not in errors)
    with jax.ensure_compile_time_eval():
        return tuple(
            Reference(x, namer.fresh(path_name(paths.get(id(x)) or ["state"], 3)), x[...])
            for x in refs
        )


def is_concrete(value: Any) -> bool:
    return isinstance(value, jax.Ref) and not isinstance(value, jax.core.Tracer)
