"""Parses the statements on a mutable reference: `v <- r[i]`, `r[i] <- v` and `r[i] += v`."""

from collections.abc import Callable

from unjax.ir import Origin, dtypes
from unjax.ops.state import View
from unjax.read.text.places import quoted
from unjax.read.text.scanner import NAME, SPACE, Scanner, pattern
from unjax.read.text.syntax import DROPPED, Binder, Equation, Literal, Operand, Slice, Step

_INDEXED = pattern(rf"({NAME}){SPACE}(?=\[|\{{)")
_ACCESS = pattern(
    rf"{NAME}(?:{SPACE}(?:\[(?:[^\[\]]|\[[^\[\]]*+\])*+\]|\{{[^{{}}]*+\}}))++\s*+(?:<-|\+=)"
)
_BRACKETS = pattern(rf"{SPACE}(\[(?:[^\[\]]|\[[^\[\]]*+\])*+\]|\{{[^{{}}]*+\}})")
_INTEGER = r"-?\d{1,18}"
_ITEM = pattern(
    rf"\s*+(?:(?P<variable>{NAME})(?:\s*+:\s*+(?P=variable)\s*+\+\s*+(?P<size>\d{{1,18}}))?"
    rf"|(?P<start>{_INTEGER})?\s*+:\s*+(?P<stop>{_INTEGER})?|(?P<position>{_INTEGER}))\s*+"
)
_MASK = pattern(r"\s++(?:mask|other)\s*+=")
_VIEW = pattern(
    r"(?P<kind>bitcast|reshape|transpose)\s*+\(\s*+(?P<dtype>\w*+)\s*+"
    r"(?:\[\s*+(?P<numbers>(?:\d{1,18}+\s*+,?\s*+)*+)\]\s*+)?\)"
)
_CUSTOM_FORM = pattern(rf"\(\w*+\)| {NAME}\[")
_DEVICE_REMEDY = "It only has a meaning on the accelerator that the kernel was written for"


def is_write(text: str, position: int) -> bool:
    return _ACCESS.match(text, position) is not None


def is_read(scanner: Scanner) -> bool:
    """Whether the binder that was just passed takes a value from a reference."""
    return scanner.text.startswith(("<-", ","), scanner.position)


def read(
    scanner: Scanner, binders: list[Binder], origin: Origin, operand: Callable[[], Operand]
) -> Equation:
    """Reads the rest of the statement. The names in it are not yet known to be defined."""
    loads = scanner.take_mark("<-")
    swaps = not loads and scanner.take_mark(",")
    offset = scanner.skip()
    name, steps = _place(scanner)
    spelled = _unspaced(scanner.text[offset : scanner.position])
    operands: list[Operand] = [name]
    primitive = "get"
    if not loads:
        primitive = "addupdate" if not swaps and scanner.take_mark("+=") else "swap"
        if primitive == "swap":
            scanner.expect_mark("<-")
            binders = binders or [Binder(DROPPED, None, offset)]
        if swaps:
            again = scanner.skip()
            _place(scanner)
            if _unspaced(scanner.text[again : scanner.position]) != spelled:
                cause = f"expected {quoted(spelled)} again, as a swap reads where it writes"
                raise scanner.error(cause, "Print the jaxpr again", again)
            scanner.expect_mark(",")
        operands.append(operand())
    if scanner.peek(_MASK):
        raise scanner.error("a masked access to a reference is not supported")
    return Equation(binders, primitive, {}, operands, offset, origin, [], steps)


def refuse_custom_form(scanner: Scanner, primitive: str, offset: int) -> None:
    """Refuses a statement such as `dma_start(p0) a[...] -> b[...]`."""
    found = scanner.peek(_CUSTOM_FORM)
    if found and not is_write(scanner.text, found.start() + 1):
        cause = f"the kernel primitive {quoted(primitive)} is not supported"
        raise scanner.error(cause, _DEVICE_REMEDY, offset)


def _place(scanner: Scanner) -> tuple[str, tuple[Step, ...]]:
    name = scanner.expect(_INDEXED, "a reference with an index")[1]
    steps: list[Step] = []
    while brackets := scanner.take(_BRACKETS):
        inside = brackets[1][1:-1].strip()
        if brackets[1][0] == "{" or "(" in inside:
            steps.append(_view(scanner, inside, brackets.start()))
        elif inside not in ("...", "…", ""):
            steps.append(tuple(_item(scanner, x, brackets.start()) for x in inside.split(",")))
    return name, tuple(steps)


def _unspaced(text: str) -> str:
    return "".join(text.split())


def _view(scanner: Scanner, text: str, offset: int) -> View:
    """Reads `reshape([2, 4])`, or with the whole new type, `reshape(int16[2,4])`."""
    view = _VIEW.fullmatch(text)
    if view and view["kind"] == "bitcast" and (dtype := dtypes.find(view["dtype"])):
        return View("bitcast", dtype)
    if view and view["kind"] != "bitcast" and view["numbers"] is not None:
        numbers = tuple(map(int, view["numbers"].replace(",", " ").split()))
        return View("reshape" if view["kind"] == "reshape" else "transpose", numbers)
    cause = f"the view {quoted(text)} of a reference is not supported"
    raise scanner.error(cause, _DEVICE_REMEDY, offset)


def _item(scanner: Scanner, text: str, offset: int) -> Operand | Slice:
    item = _ITEM.fullmatch(text)
    if item is None:
        raise scanner.error(f"cannot read the index {quoted(text)}", offset=offset)
    if item["position"]:
        return Literal(item["position"], None, offset)
    if item["variable"]:
        return Slice(item["variable"], size=int(item["size"])) if item["size"] else item["variable"]
    return Slice(int(item["start"] or 0), int(item["stop"]) if item["stop"] else None)


def variables(access: Equation) -> list[str]:
    """The reference, and the variables among its indices."""
    items = [item for step in access.steps or () if not isinstance(step, View) for item in step]
    names = [item.start if isinstance(item, Slice) else item for item in items]
    return [name for name in (access.operands[0], *names) if isinstance(name, str)]
