"""Reads the gamma and Poisson samplers, and warns or refuses if a JAX flag changes their values."""

from collections.abc import Sequence
from typing import Any

import jax

from unjax.errors import CannotExpress
from unjax.ir import Atom
from unjax.ops.builder import Builder
from unjax.read.live.reader import LiveRule, Reader
from unjax.read.raw import RawEqn

# The defaults, which the samplers of the other targets follow.
_FLAGS = {"jax_legacy_random_uniform": True, "jax_random_normal_mode": "low"}


def _sampler(reader: Reader, builder: Builder, eqn: Any, raw: RawEqn) -> Sequence[Atom]:
    with eqn.ctx.manager:
        changed = [
            flag for flag, usual in _FLAGS.items() if getattr(jax.config, flag, usual) != usual
        ]
    for flag in changed:
        if not reader.reading.keep_rules:
            raise CannotExpress(f"its values depend on {flag}", "Leave that flag at its default.")
        reader.reading.warn(f"{raw.primitive} gives the same values only where {flag} is as now.")
        raw.params["changed_flag"] = flag
    return reader.translate(builder, eqn, raw)


LIVE_RULES: dict[str, LiveRule] = dict.fromkeys(("random_gamma", "random_poisson"), _sampler)
