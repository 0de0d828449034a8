"""Words the report of `find_nan`: the place, the operands, the cause and the remedy."""

import linecache
import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np

from unjax.ir import NO_ORIGIN
from unjax.tools.nan.causes import advise, operands_at
from unjax.tools.nan.marks import Fault, Site

_WIDTH = 100
_LABEL_WIDTH = 11
_TURNS = {
    "scan": "iteration {} of scan",
    "while": "iteration {} of while_loop",
    "cond": "branch {} of cond",
    "shard_map": "shard {} of shard_map",
    "named_map": "slice {} of vmap",
}


@dataclass(frozen=True, repr=False, eq=False)
class NanReport:
    """The equation that made a NaN or an infinity. It prints as a short report."""

    primitive: str | None  # None if it was passed in, or is a constant result.
    file: str | None
    line: int | None
    backward: bool
    iterations: tuple[int, ...]  # Of the loops around it, outermost first, from 0.
    index: tuple[int, ...]  # Of the element, in the equation's result or in the argument.
    operands: tuple[Any, ...]  # Of that element; whole arrays, unless the equation is elementwise.
    argument: str | None  # The argument that held it, if it was passed in.
    result: str  # A result that it reaches.
    cause: str
    remedy: str
    headline: str
    code: str  # The text of the line.
    details: tuple[tuple[str, str], ...]  # The rest of the report, under labels.

    def __repr__(self) -> str:
        head = map(_printable, [self.headline, *(["    " + self.code] if self.code else [])])
        return "\n".join([*head, *(_row(label, _printable(text)) for label, text in self.details)])


def report(fault: Fault, result: str, has_source: bool, note: str = "") -> NanReport:
    """Only with `has_source` are files read: a printed jaxpr could name any."""
    birth, site, advice = fault.birth, fault.birth.site, advise(fault)
    origin = site.origin if site else NO_ORIGIN
    stack = list(site.stack())[:0:-1] if site else []
    code = ""
    if has_source and origin.file and origin.line:
        code = linecache.getline(origin.file, origin.line).strip()
    details = [
        ("inside", ", ".join(filter(None, map(_frame, stack)))),
        ("element", _element(fault)),
    ]
    if (source := fault.source()) is not None:
        details.append(("the inf", f"{_where(source)}: {_element(source)}"))
    details += [("reaches", result), ("cause", advice.cause + "."), ("remedy", advice.remedy)]
    is_nan = np.isnan(birth.value.flat[fault.position])
    return NanReport(
        site.eqn.op if site else None,
        origin.file,
        origin.line and int(origin.line),
        site is not None and site.backward,
        tuple(x.turn or 0 for x in stack if x.eqn.op in ("scan", "while")),
        _index(fault),
        operands_at(fault) or tuple(x.value for x in birth.operands),
        birth.argument,
        result,
        *advice,
        f"{'NaN' if is_nan else 'Infinity'} {_where(fault)}",
        code,
        tuple((label, text) for label, text in [*details, ("note", note)] if text),
    )


def _printable(line: str) -> str:
    return "".join(c if c.isprintable() else "?" for c in line)


def _row(label: str, text: str) -> str:
    head = f"  {label}:".ljust(_LABEL_WIDTH)
    if label == "the inf":  # It is all a place and an element, which are of no use in pieces.
        return head + text
    return textwrap.fill(
        text,
        _WIDTH,
        initial_indent=head,
        subsequent_indent=" " * _LABEL_WIDTH,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _where(fault: Fault) -> str:
    site, argument = fault.birth.site, fault.birth.argument
    if site is None:
        return f"passed in as the argument {argument}" if argument else "from a constant"
    place = f" at {site.origin.place}" if site.origin.place else ""
    # A printed jaxpr seldom says which pass an equation belongs to.
    known = site.backward or site.origin.file is not None
    phase = f", in the {'backward' if site.backward else 'forward'} pass" if known else ""
    return f"from {site.eqn.op}{place}{phase}"


def _frame(site: Site) -> str:
    return (
        _TURNS[site.eqn.op].format(site.turn) if site.turn is not None else site.eqn.attrs["name"]
    )


def _index(fault: Fault) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(fault.position, fault.birth.value.shape)))


def _element(fault: Fault) -> str:
    birth, index = fault.birth, _index(fault)
    text = str(birth.value.flat[fault.position])
    if birth.site is not None:
        eqn = birth.site.eqn
        operands = operands_at(fault) or [atom.type for atom in eqn.inputs]
        text = f"{eqn.op}({', '.join(map(str, operands))}) = {text}"
    return f"{text} at {list(index)}" if index else text
