"""Makes new tensors where the function's own ones lie, so that `.to(device)` works."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from unjax.ir import Atom, Const, DType, Shape, Var, dtypes
from unjax.ops.structure import CONTAINER
from unjax.source import literals
from unjax.source.expr import UNUSED, Element, Expr, Name
from unjax.targets.python.writer import Frame, Writer

_MOST_SEARCHED = 200
_MOST_INLINE_NUMBERS = 6
_NEAR_THE_LARGEST = 3.38e38


def plain_counters(writer: Writer) -> set[Atom]:
    """The counters of loops that are Python integers."""
    return writer.module.once("plain counters", set[Atom])


def _variables(writer: Writer) -> Iterator[tuple[Var, Expr]]:
    """Those at hand: the current operands, and then each block's from its parameters on."""
    frame: Frame | None = writer.frame
    while frame is not None:
        operands = frame.eqn.inputs if frame.eqn and frame is writer.frame else ()
        for var in (*operands, *islice(frame.values, _MOST_SEARCHED)):
            expr = frame.values.get(var) if type(var) is Var else None
            is_ready = type(expr) in (Name, Element) and var not in frame.pending
            is_ready = is_ready and var not in plain_counters(writer)
            if expr and is_ready and expr.text != UNUSED.text and isinstance(var, Var):
                yield var, expr
        frame = frame.outer


def _tensor_at_hand(writer: Writer, dtype: DType | None = None) -> Expr | None:
    """A scalar comes last, since it may be a Python number that has landed on the CPU."""
    variables = list(_variables(writer))
    has_arrays = any(x.type.shape or x.type == CONTAINER for x, _ in variables)
    tensors = (
        (type(expr) is not Name, at, expr)
        for at, (var, expr) in enumerate(variables)
        if var.type != CONTAINER
        and var.type.dtype.kind not in "0t"
        and dtype in (None, var.type.dtype)
        and (var.type.shape or not has_arrays)
    )
    return min(tensors, default=(0, 0, None))[2]


def device(writer: Writer) -> Expr | None:
    """None in a function with no arguments, which makes its tensors on the default device."""
    if tensor := _tensor_at_hand(writer):
        return tensor.attr("device")
    containers = [expr for var, expr in _variables(writer) if var.type == CONTAINER]
    return writer.module.helper("device_of")(containers[0]) if containers else None


def made(writer: Writer, function: str, /, *args: Any, dtype: DType) -> Expr:
    """`torch.zeros(...)` and the like, or `x.new_zeros(...)` where some x has the type."""
    like = _tensor_at_hand(writer, dtype) if function not in ("arange", "eye") else None
    if like is not None and type(like) is Name:
        return writer.call(like.attr(f"new_{function}"), *args)
    return writer.call(f"torch.{function}", *args, dtype=dtype, device=device(writer))


def filled(writer: Writer, shape: Shape, value: Const) -> Expr | None:
    dtype, number = value.type.dtype, writer.module.constants.number(value)
    if not any(value.value.tobytes()) or value == Const.of(1, dtype):
        function = "ones" if any(value.value.tobytes()) else "zeros"
        return made(writer, function, *shape or [()], dtype=dtype)
    return number and made(writer, "full", shape, number, dtype=dtype)


def constant(writer: Writer, value: Const) -> Expr:
    constants, most = writer.module.constants, 0 if value.name else _MOST_INLINE_NUMBERS
    numbers = constants.numbers(value, most) if value.type.shape else constants.number(value)
    if numbers is not None:
        return made(writer, "tensor", numbers, dtype=value.type.dtype)
    stored, place = constants.stored(value), device(writer)
    return stored.attr("to")(place) if place else stored


def number(writer: Writer, atom: Atom) -> Expr | None:
    """A scalar as a Python number, where a tensor beside it will give it its type."""
    dtype = atom.type.dtype
    if isinstance(atom, Var):
        size = writer.module.once("sizes as values", dict[Var, int]).get(atom)
        if size is not None and not atom.chosen:
            return writer.spell(size)
    if not isinstance(atom, Const) or atom.type.shape or dtype.kind not in "biufc":
        return None
    if (dtype.kind == "u" and dtype.bits > 8) or (dtype.kind == "f" and dtype.bits < 16):
        return None
    if dtype.kind == "f" and dtype.bits == 16 and abs(float(atom.value)) < _NEAR_THE_LARGEST:
        # PyTorch would not round it to 16 bits.
        return literals.number(float(atom.value), dtypes.F32, writer.module.special)
    return writer.module.constants.number(atom)


def tensor_or_number(writer: Writer, atom: Atom) -> Expr:
    return number(writer, atom) or writer.value(atom)
