"""A recipe is a call of Pallas's public functions, as data: `pltpu.roll(x, 1, axis=0)`.

The JAX target prints it. For the others, `decompose/kernels/` runs it on stand-ins for those
functions. Beside the nodes here, a recipe holds tuples, numbers, text, None, `...` and dtypes.
Only a live program has any.
"""

from dataclasses import dataclass
from typing import Any

from unjax.ops.effect import Callback

Recipe = Any
Keywords = tuple[tuple[str, Recipe], ...]

# The modules that a `Public` path can start with, beside `jax`, `jnp` and `lax`.
MODULES = {
    "pl": "jax.experimental.pallas",
    "pltpu": "jax.experimental.pallas.tpu",
    "plsc": "jax.experimental.pallas.tpu_sc",
    "plgpu": "jax.experimental.pallas.mosaic_gpu",
    "pltriton": "jax.experimental.pallas.triton",
}


@dataclass(frozen=True)
class Public:
    path: str  # Such as "pltpu.VMEM". With no dot, it is a helper of `runtime/jax/`.


@dataclass(frozen=True)
class Input:
    position: int  # Among the operands of the equation.


@dataclass(frozen=True)
class Member:
    owner: Recipe
    name: str


@dataclass(frozen=True)
class Call:
    function: Recipe
    args: tuple[Recipe, ...] = ()
    keywords: Keywords = ()


@dataclass(frozen=True)
class Subscript:
    owner: Recipe
    items: tuple[Recipe, ...]


@dataclass(frozen=True)
class Window:
    """A slice of an axis of `extent` elements. Its start and its size may be computed."""

    start: Recipe
    size: Recipe
    stride: int
    extent: int | None


@dataclass(frozen=True)
class Assignment:
    target: Subscript
    value: Recipe


@dataclass(frozen=True)
class Dictionary:
    items: tuple[tuple[Recipe, Recipe], ...]


@dataclass(frozen=True)
class Untiled:
    """A reference that JAX keeps in tiles, and shows in this shape without being asked."""

    owner: Recipe
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Memory:
    """Scratch space. Semaphores and accumulators start at zero."""

    spelling: Recipe
    zeroed: bool = False


@dataclass(frozen=True)
class Closure:
    """One of the equation's blocks as a function, whose first parameters are `captured`."""

    index: int
    name: str
    captured: tuple[Input, ...] = ()
    packs_from: int | None = None  # The other parameters come as one tuple from this one on.
    axes: tuple[tuple[str, int], ...] = ()  # It runs once at each point of these.
    together: str = ""  # What those points are, if they cannot run one after another.


@dataclass(frozen=True)
class UserFunction:
    callback: Callback


@dataclass(frozen=True)
class Private:
    """What has no public spelling. It stops only the targets that need it."""

    what: str
    is_view: bool = False


def call(path: str, /, *args: Recipe, **keywords: Recipe) -> Call:
    """Keywords that are None are left out."""
    return Call(Public(path), args, tuple(x for x in keywords.items() if x[1] is not None))
