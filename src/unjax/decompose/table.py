"""Every decomposition, by the name of its operation."""

from collections.abc import Mapping

from unjax.decompose.rule import Decomposition, Stage

DECOMPOSITIONS: Mapping[str, Decomposition] = {}

STAGES: tuple[Stage, ...] = ()
