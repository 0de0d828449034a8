"""The settings of a traced `jax.jit`, which its jaxpr does not hold."""

from collections.abc import Mapping, Sequence
from typing import Any

from unjax.ir import Block, Type, Var
from unjax.ops.builder import Builder
from unjax.read.live.values import read_param
from unjax.read.raw import Body, RawEqn
from unjax.read.reading import Reading
from unjax.read.translate import translate


class _AsRead(Body):
    def __init__(self, block: Block) -> None:
        self._block = block

    @property
    def param_types(self) -> Sequence[Type]:
        return self._block.param_types

    @property
    def result_types(self) -> Sequence[Type]:
        return self._block.result_types

    def build(self, types: Sequence[Type]) -> Block:
        return self._block


def with_jit_settings(body: Block, parameters: Mapping[str, Any], reading: Reading) -> Block:
    """The body inside a `jit` equation, if there are shardings, donations or options to keep."""
    if not parameters:
        return body
    builder, params = Builder(), [Var(x.type, x.name, x.chosen) for x in body.params]
    given = {key: read_param(x, lambda _: _AsRead(body)) for key, x in parameters.items()}
    raw = RawEqn("jit", params, given, body.result_types, builder.origin)
    results = translate(builder, raw, reading)
    return builder.finish(params, results) if builder.eqns[-1].op == "jit" else body
