"""The statements that read and write a reference: `v <- r[i]`, `r[i] <- v` and `r[i] += v`."""

from collections.abc import Callable

from unjax.ir import Origin
from unjax.read.text.places import quoted
from unjax.read.text.scanner import GAP, NAME, Scanner, pattern
from unjax.read.text.syntax import DROPPED, Binder, Equation, Index, Literal, Operand, Slice

_INDEXED = pattern(rf"({NAME})(?=\[|\{{)")
_ACCESS = pattern(rf"{NAME}(?:\[(?:[^\[\]]|\[[^\[\]]*+\])*+\]|\{{[^{{}}]*+\}})++ *+(?:<-|\+=)")
_BRACKETS = pattern(r"\[((?:[^\[\]]|\[[^\[\]]*+\])*+)\]|\{[^{}]*+\}")
_INTEGER = r"-?\d{1,18}"
_ITEM = pattern(
    rf" *+(?:(?P<variable>{NAME})(?::(?P=variable)\+(?P<size>\d{{1,18}}))?"
    rf"|(?P<start>{_INTEGER})?:(?P<stop>{_INTEGER})?|(?P<position>{_INTEGER})) *+"
)
_MASK = pattern(r" (?:mask|other)=")
_CUSTOM_FORM = pattern(rf"\(\w*+\)|{GAP}(?<= )({NAME})\[")
_DEVICE_REMEDY = "It only has a meaning on the accelerator that the kernel was written for"


def is_next(scanner: Scanner, binders: list[Binder]) -> bool:
    """Whether what follows the binders is an access."""
    if len(binders) == 1:
        return scanner.text.startswith(("<-", ","), scanner.position)
    return not binders and scanner.peek(_ACCESS) is not None


def read(
    scanner: Scanner, binders: list[Binder], origin: Origin, operand: Callable[[], Operand]
) -> Equation:
    loads = scanner.take_mark("<-")
    swaps = not loads and scanner.take_mark(",")
    offset = scanner.skip()
    name, indices = _view(scanner)
    operands: list[Operand] = [name]
    primitive = "get"
    if not loads:
        primitive = "addupdate" if not swaps and scanner.take_mark("+=") else "swap"
        if primitive == "swap":
            scanner.expect_mark("<-")
            binders = binders or [Binder(DROPPED, None, offset)]
        if swaps:
            if _unplaced(_view(scanner)) != _unplaced((name, indices)):
                raise scanner.error("a swap reads and writes the same place", offset=offset)
            scanner.expect_mark(",")
        operands.append(operand())
    if scanner.peek(_MASK):
        raise scanner.error("a masked access to a reference is not supported")
    return Equation(binders, primitive, {}, operands, offset, origin, [], indices)


def refuse_custom_form(scanner: Scanner, primitive: str, offset: int, scope: set[str]) -> None:
    """Refuses a statement such as `dma_start(p0) a[...] -> b[...]`."""
    found = scanner.peek(_CUSTOM_FORM)
    if found and (found[1] is None or (found[1] in scope and "\n" not in found[0])):
        if found[1] is None or not _ACCESS.match(scanner.text, found.start(1)):
            cause = f"the kernel primitive {quoted(primitive)} is not supported"
            raise scanner.error(cause, _DEVICE_REMEDY, offset)


def _view(scanner: Scanner) -> tuple[str, tuple[Index, ...]]:
    name = scanner.expect(_INDEXED, "a reference with an index")[1]
    indices = []
    while brackets := scanner.take(_BRACKETS):
        if brackets[1] is None or "(" in brackets[1]:
            cause = f"the view {quoted(brackets[0])} of a reference is not supported"
            raise scanner.error(cause, _DEVICE_REMEDY, brackets.start())
        if brackets[1].strip() not in ("...", "…", ""):
            items = brackets[1].split(",")
            indices.append(tuple(_item(scanner, item, brackets.start(1)) for item in items))
    return name, tuple(indices)


def _item(scanner: Scanner, text: str, offset: int) -> Operand | Slice:
    item = _ITEM.fullmatch(text)
    if item is None:
        raise scanner.error(f"cannot read the index {quoted(text)}", offset=offset)
    if item["position"]:
        return Literal(item["position"], None, offset)
    if item["variable"]:
        return Slice(item["variable"], size=int(item["size"])) if item["size"] else item["variable"]
    return Slice(int(item["start"] or 0), int(item["stop"]) if item["stop"] else None)


def _unplaced(view: tuple[str, tuple[Index, ...]]) -> object:
    name, indices = view
    return name, [[x.text if isinstance(x, Literal) else x for x in index] for index in indices]
