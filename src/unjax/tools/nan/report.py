"""Words the report of `find_nan`: the place, the operands, the cause and the remedy."""

import linecache
import textwrap
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from unjax.analysis.places import Call, Layers, call_stack, shown_place
from unjax.ir import NO_ORIGIN
from unjax.tools.nan.advice import Advice
from unjax.tools.nan.marks import Fault, Site

_WIDTH = 100
_LABEL_WIDTH = 11
_UNBROKEN = ("stack", "the inf")  # Their lines are of no use in pieces.
_MOST_SHOWN = 6  # Elements of an argument.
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
    cause: str  # "" unless the values show one.
    remedy: str
    headline: str
    code: str  # The text of the line.
    details: tuple[tuple[str, str], ...]  # The rest of the report, under labels.
    layer: str = ""  # Such as `Block_3 / attention`.
    stack: tuple[Call, ...] = ()  # The user's calls, from the outside in.
    called_with: dict[str, Any] = field(default_factory=dict)  # By a solver, the user's function.

    def __repr__(self) -> str:
        head = map(_printable, [self.headline, *(["    " + self.code] if self.code else [])])
        return "\n".join([*head, *(_row(label, text) for label, text in self.details)])


class SolverCall(NamedTuple):
    """The call of the user's function, by a library's loop, in which a fault was born."""

    function: str
    arguments: dict[str, Any]
    member: int | None  # Of a batch, whose other members have been left out.


def report(
    fault: Fault,
    result: str,
    advice: Advice,
    layers: Layers,
    call: SolverCall | None,
    has_source: bool,
    note: str,
) -> NanReport:
    """Only with `has_source` are files read: a printed jaxpr could name any."""
    birth, site = fault.birth, fault.birth.site
    origin, route = (site.origin, site.route) if site else (NO_ORIGIN, [])
    code = ""
    if has_source and origin.file and origin.line:
        code = linecache.getline(origin.file, origin.line).strip()
    layer, stack = " / ".join(layers.of(route)), tuple(call_stack(route))
    details = [
        ("layer", layer),
        ("stack", _stack(site, stack) if site else ""),
        ("inside", _inside(site, call is not None) if site else ""),
        ("call", _call(call) if call else ""),
        ("element", _element(fault)),
    ]
    if (source := fault.source()) is not None:
        other = " / ".join(layers.of(source.birth.site.route)) if source.birth.site else ""
        within = f", in {other}" if other and other != layer else ""
        details.append(("the inf", f"{_where(source)}{within}\n{_element(source)}"))
    details += [("reaches", result), ("cause", advice.cause and advice.cause + ".")]
    details += [("remedy", advice.remedy), ("note", note)]
    return NanReport(
        site.eqn.op if site else None,
        origin.file,
        origin.line and int(origin.line),
        site is not None and site.backward,
        site.iterations if site else (),
        fault.element,
        fault.operands() or tuple(x.value for x in birth.operands),
        birth.argument,
        result,
        *advice,
        f"{'NaN' if fault.is_nan else 'Infinity'} {_where(fault)}",
        code,
        tuple((label, text) for label, text in details if text),
        layer,
        stack,
        call.arguments if call else {},
    )


def _printable(line: str) -> str:
    return "".join(c if c.isprintable() else "?" for c in line)


def _row(label: str, text: str) -> str:
    lines = list(map(_printable, text.split("\n")))
    if label not in _UNBROKEN:
        width = _WIDTH - _LABEL_WIDTH
        lines = textwrap.wrap(
            " ".join(lines), width, break_long_words=False, break_on_hyphens=False
        )
    return f"  {label}:".ljust(_LABEL_WIDTH) + ("\n" + " " * _LABEL_WIDTH).join(lines)


def _where(fault: Fault) -> str:
    site, argument = fault.birth.site, fault.birth.argument
    if site is None:
        return f"passed in as the argument {argument}" if argument else "from a constant"
    place = f" at {shown_place(site.origin)}" if site.origin.place else ""
    # A printed jaxpr seldom says which pass an equation belongs to.
    known = site.backward or site.origin.file is not None
    phase = f", in the {'backward' if site.backward else 'forward'} pass" if known else ""
    return f"from {site.eqn.op}{place}{phase}"


def _stack(site: Site, own: tuple[Call, ...]) -> str:
    """The user's calls, and then the library's line, if that says more than the headline."""
    calls = list(own)
    if site.is_in_library:
        frame = next(x for x in reversed(site.frames) if x.call.owner == "library")
        calls.append(Call.of(frame))
    return "\n".join(f"{x.place} in {x.function}" for x in calls) if len(calls) > 1 else ""


def _inside(site: Site, has_arguments: bool) -> str:
    """A library's own calls and counters say little, unless one scan counts steps or layers."""
    around = list(site.stack())[:0:-1]
    loops = [x.eqn.op for x in around if x.is_loop and x.is_plumbing]
    counts = loops == ["scan"] or not has_arguments
    first = next((x for x in around if x.is_in_library), None)

    def is_shown(x: Site) -> bool:
        if x.is_loop:
            return counts or not x.is_plumbing
        if x.turn is not None:
            return x.eqn.op != "cond" or not x.is_plumbing
        return (x is first or not x.is_in_library) and not x.eqn.attrs["name"].startswith("_")

    return ", ".join(filter(None, map(_frame, filter(is_shown, around))))


def _frame(site: Site) -> str:
    return (
        _TURNS[site.eqn.op].format(site.turn) if site.turn is not None else site.eqn.attrs["name"]
    )


def _call(call: SolverCall) -> str:
    arguments = ", ".join(f"{name}={_summary(value)}" for name, value in call.arguments.items())
    member = "" if call.member is None else f", for member {call.member} of the batch"
    return f"{call.function}({arguments}){member}"


def _summary(value: Any) -> str:
    def number(x: Any) -> str:
        return f"{x.item():.6g}"

    if not value.ndim:
        return number(value)
    if value.size <= _MOST_SHOWN:
        return f"[{', '.join(map(number, value.flat))}]"
    return f"<{value.dtype}{list(value.shape)} from {number(value.min())} to {number(value.max())}>"


def _element(fault: Fault) -> str:
    birth, index = fault.birth, fault.element
    text = str(birth.value.flat[fault.position])
    if birth.site is not None:
        eqn = birth.site.eqn
        operands = fault.operands() or [
            atom.type if x.value.ndim else x.value for atom, x in zip(eqn.inputs, birth.operands)
        ]
        text = f"{eqn.op}({', '.join(map(str, operands))}) = {text}"
    return f"{text} at {list(index)}" if index else text
