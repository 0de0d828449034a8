"""A JAX call: equations recognised as one public function, such as `jax.nn.relu`.

The JAX target prints it as that call, and the PyTorch target as its own function of that meaning.
"""

from typing import Any, NamedTuple

from unjax.ir import DType, Type
from unjax.ops import spec
from unjax.ops.spec import Op


class Operand(NamedTuple):
    """Stands for an operand of the equation among the arguments of a call."""

    position: int
    kind: str = "operand"  # Tells it from a tuple of one integer.


class JaxCall(NamedTuple):
    """An argument is an `Operand`, a DType, None, a bool, an int, a str or a tuple of those.

    A scalar `Const` is passed as a Python number; so 0, 0.0 and -0.0 do not compare equal.
    """

    function: str  # Such as "jax.nn.relu", or an operator.
    args: tuple[Any, ...] = ()
    keywords: tuple[tuple[str, Any], ...] = ()
    mapped: tuple[int, ...] = ()  # The operands over whose first axis it is called, by `jax.vmap`.
    astype: DType | None = None  # For integer results that 64-bit mode would widen.
    promotes_ranks: bool = False  # JAX refuses it under `jax_numpy_rank_promotion=raise`.

    @property
    def name(self) -> str:
        return self.function.rpartition(".")[2]


def _stated(*_: Type, types: tuple[Type, ...], **__: Any) -> tuple[Type, ...]:
    return types


OPS = [
    Op(
        "jax_call",
        _stated,
        {"call": spec.instance(JaxCall), "types": spec.tuple_of(spec.value_type)},
    )
]
