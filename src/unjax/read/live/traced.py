"""Keeps the shardings, donations and options of `jax.jit(f).trace(...)`, which its jaxpr lacks."""

from collections.abc import Mapping
from typing import Any

from unjax.ir import Block, Var
from unjax.ops.builder import Builder
from unjax.read.live.reader import LiveBody
from unjax.read.live.values import read_param
from unjax.read.raw import RawEqn
from unjax.read.reading import Reading
from unjax.read.translate import translate


def with_jit_settings(body: Block, parameters: Mapping[str, Any], reading: Reading) -> Block:
    """The body inside a `jit` equation, if there are shardings, donations or options to keep."""
    if not parameters:
        return body
    builder, params = Builder(), [Var(x.type, x.name, x.chosen) for x in body.params]
    given = {key: read_param(x, lambda _: LiveBody(lambda: body)) for key, x in parameters.items()}
    for key, absent in (("in_shardings", None), ("in_layouts", None), ("donated_invars", False)):
        if key in given:  # References that the function closes over have none.
            given[key] = (*given[key], *[absent] * (len(params) - len(given[key])))
    raw = RawEqn("jit", params, given, body.result_types, builder.origin)
    results = translate(builder, raw, reading)
    return builder.finish(params, results) if builder.eqns[-1].op == "jit" else body
