"""Hands kernels to `kernels/`, which is loaded only when a program has one."""

from collections.abc import Sequence

from unjax.decompose.rule import Decomposition, pass_through
from unjax.errors import CannotExpress
from unjax.ir import Atom, Eqn
from unjax.ops.builder import Builder
from unjax.ops.pallas import RECIPE_OPS


def _kernel(builder: Builder, eqn: Eqn) -> Sequence[Atom] | None:
    from unjax.decompose.kernels.recipes import without_a_device

    return without_a_device(builder, eqn)


def _outside_a_grid(*_: object) -> None:
    raise CannotExpress(
        "it asks about a grid, and there is no pallas_call around it",
        "Decompile the function that calls the kernel.",
    )


DECOMPOSITIONS: dict[str, Decomposition] = {
    **dict.fromkeys(("pallas_call", *RECIPE_OPS), _kernel),
    **dict.fromkeys(("program_id", "num_programs", "core_index"), _outside_a_grid),
    "multiple_of": pass_through,
}
