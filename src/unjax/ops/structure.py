"""Operations that give a program its shape: `for` loops, and the containers that it passes around.

`passes.structure` makes them from well-typed equations, and states their result types in `types`.
"""

from typing import Any, NamedTuple

from unjax.ir import Atom, Const, Eqn, Tree, Type, dtypes
from unjax.ops import spec
from unjax.ops.control import split_at
from unjax.ops.spec import Default, Op

CONTAINER = Type(dtypes.CONTAINER)


class Packing(NamedTuple):
    tree: Tree  # Each leaf is an operand.
    spread: tuple[int, ...] = ()  # The operands that stand for their own items, as `*rows` does.


class Repeated(NamedTuple):
    """The operands or the results of a `repeat`."""

    consts: tuple[Any, ...]
    carry: tuple[Any, ...]
    rows: list[tuple[Any, ...]]  # One for each iteration.


def operands_of(repeat: Eqn) -> Repeated:
    attrs = repeat.attrs
    consts, carry, rest = split_at(repeat.inputs, attrs["num_consts"], attrs["num_carry"])
    return Repeated(tuple(consts), tuple(carry), _rows(tuple(rest), len(attrs["bodies"])))


def results_of(repeat: Eqn) -> Repeated:
    count, length = repeat.attrs["num_carry"], len(repeat.attrs["bodies"])
    return Repeated((), repeat.outputs[:count], _rows(repeat.outputs[count:], length))


def _rows(atoms: tuple[Atom, ...], count: int) -> list[tuple[Any, ...]]:
    width = len(atoms) // count
    return [atoms[row * width : (row + 1) * width] for row in range(count)]


def _stated(*_: Type, types: tuple[Type, ...], **__: Any) -> tuple[Type, ...]:
    return types


def _anything(value: Any) -> Any:
    return value


_TYPES = {"types": spec.tuple_of(spec.value_type)}
_AXES = spec.tuple_of(spec.optional(spec.natural).kind)

OPS = [
    # Runs its bodies in turn. They are alike, but may differ in sizes and constants. Operands: the
    # constants, the carry, and a row for each body. Results: the carry, and a row from each body.
    Op(
        "repeat",
        _stated,
        {
            "bodies": spec.tuple_of(spec.block),
            "num_consts": spec.natural,
            "num_carry": spec.natural,
            **_TYPES,
        },
    ),
    # Arguments as the rows of an array, for a `scan` to read each where it lies.
    Op("rows", _stated, _TYPES),
    # Runs its body on `tiles` equal parts of each operand that has an axis, from its start, and
    # puts the results side by side. What lies past the last tile is unspecified. A result with no
    # axis is a total for each chunk of tiles, which the body takes after the operands and updates.
    Op(
        "tiled",
        _stated,
        {
            "body": spec.block,
            "tiles": spec.positive,
            "is_paced": spec.off,  # Its threads are used only while they prove to pay.
            "input_axes": _AXES,
            "output_axes": _AXES,
            "combines": spec.tuple_of(spec.text),  # For each total, such as "add".
            **_TYPES,
        },
    ),
    # Applies its body to the leaves of like containers. Operands: the constants, the containers.
    Op("tree_map", _stated, {"body": spec.block, "num_consts": spec.natural, **_TYPES}),
    # container[key]. `length` is that of a tuple or a list.
    Op("item", _stated, {"key": _anything, "length": spec.optional(spec.natural), **_TYPES}),
    # a, b = container
    Op("unpack", _stated, _TYPES),
    # An opaque `Packing`'s tree around the operands.
    Op("pack", _stated, {"packing": spec.opaque, **_TYPES}),
    # Operands: a container and a value to add, under a key or else at one of its ends.
    Op(
        "collect",
        _stated,
        {"key": Default(_anything, None), "at_start": spec.off, **_TYPES},
        effectful=True,
    ),
    # A result of the program that needs a last step, as the target sees fit: a copy, say.
    Op("finish", _stated, _TYPES),
    # A reference at the top of the module. It starts with the constant, which has its name.
    Op("held_reference", _stated, {"contents": spec.instance(Const), **_TYPES}, effectful=True),
]
