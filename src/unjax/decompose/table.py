"""Every decomposition, by the name of its operation."""

from collections.abc import Mapping

from unjax.decompose import collective, derivative, effect, highlevel, pallas, state
from unjax.decompose.rule import Decomposition, Stage

DECOMPOSITIONS: Mapping[str, Decomposition] = {
    **collective.DECOMPOSITIONS,
    **derivative.DECOMPOSITIONS,
    **pallas.DECOMPOSITIONS,
    **effect.DECOMPOSITIONS,
    **highlevel.DECOMPOSITIONS,
}

STAGES: tuple[Stage, ...] = (*state.STAGES,)
