"""Reads a function together with its custom derivative or batching rules: a "definition".

Rules call functions that have rules, without end: the JVP rule of `relu` calls `relu`. So a call
with the same body and rules as a function that is being read becomes a reference to that one. Any
other chain is cut after `MAX_ORDER` rules, or sooner if they are large; there the output raises.
"""

import dataclasses
import dis
import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import jax
import numpy as np
from jax.extend.core import jaxprs_in_params

from unjax.errors import CannotExpress
from unjax.ir import Atom, Block, Const, Var
from unjax.ir.compare import Fingerprints
from unjax.ops.builder import Builder
from unjax.ops.derivative import Mask
from unjax.ops.spec import require_types
from unjax.read.live import internals
from unjax.read.live.frames import HIDDEN, file_kind
from unjax.read.live.reader import Reader
from unjax.read.live.sharding import notes
from unjax.read.raw import RawEqn

MAX_ORDER = 3
# How many equations of rules one function may have brought in before another is read. The rules of
# a linear solver take thousands before they repeat.
_BUDGET = 16_000
_COST_OF_A_TRACE = 5
# A larger function has its rule traced for one pattern only: that of all its operands.
MAX_EXACT_OPERANDS, MAX_EXACT_EQUATIONS = 3, 60

_Result = TypeVar("_Result")
# What JAX has traced, waiting to be read. It is read more than once, by different readers.
Traced = Callable[[Reader], _Result]


@dataclass
class _Catalogue:
    """What all the readers of one program share."""

    fingerprints: Fingerprints = field(default_factory=Fingerprints)
    labels: dict[Hashable, int] = field(default_factory=dict)
    rules: dict[int, Hashable] = field(default_factory=dict)
    spent: int = 0

    def label(self, key: Hashable) -> int:
        return self.labels.setdefault(key, len(self.labels))


_CATALOGUES: WeakKeyDictionary[Reader, _Catalogue] = WeakKeyDictionary()


class Scope(NamedTuple):
    """Which definitions and how many rules a reader is inside."""

    enclosing: tuple["Definition", ...] = ()  # The functions that are being defined.
    order: int = 0  # How many rules deep.
    differentiated: bool = True  # False in a body that JAX always replaces by its rule.


class RuleReader(Reader):
    """Reads the body or a rule of one definition. If `scope` is None, it leaves rules out."""

    def __init__(self, outer: Reader, scope: Scope | None) -> None:
        reading = outer.reading
        if scope is None:
            reading = dataclasses.replace(reading, keep_rules=False, warnings=[])
        super().__init__(reading, outer.rules, outer.unknown)
        self.scope = scope or Scope()
        _CATALOGUES[self] = _catalogue(outer)


def _catalogue(reader: Reader) -> _Catalogue:
    return _CATALOGUES.setdefault(reader, _Catalogue())


def scope_of(reader: Reader) -> Scope:
    return reader.scope if isinstance(reader, RuleReader) else Scope()


def for_a_rule(reader: Reader) -> Reader:
    scope = scope_of(reader)
    return RuleReader(reader, Scope(scope.enclosing, scope.order + 1))


def charge(reader: Reader, jaxpr: Any) -> None:
    """Counts a trace against the budget. It has a cost of its own, however little it gives."""
    if reader.reading.keep_rules and scope_of(reader).order:
        _catalogue(reader).spent += _COST_OF_A_TRACE + sum(1 for _ in equations_of(jaxpr))


def is_affordable(reader: Reader) -> bool:
    """Whether to read one more rule here. The rules of a solver's rules multiply at every order."""
    order = scope_of(reader).order
    return order == 0 or (order < MAX_ORDER and _catalogue(reader).spent < _BUDGET)


@dataclass
class Definition:
    reader: Reader
    op: str
    name: str
    body: Traced[Block]
    trace_rules: Callable[[], Sequence[Traced[Any]]]
    label: int = 0
    calls_itself: bool = False

    @cached_property
    def rules(self) -> Sequence[Traced[Any]]:
        return self.trace_rules()

    @cached_property
    def _plain(self) -> Reader:
        return RuleReader(self.reader, None)

    @cached_property
    def _plain_body(self) -> Hashable:
        return self.op, self.name, _catalogue(self.reader).fingerprints.of(self.body(self._plain))

    @cached_property
    def _plain_rules(self) -> Any:
        rules = tuple(rule(self._plain) for rule in self.rules)
        return _catalogue(self.reader).fingerprints.of_attr(rules)

    def is_like(self, other: "Definition") -> bool:
        return (
            self.name == other.name
            and self._plain_body == other._plain_body
            and self._plain_rules == other._plain_rules
        )

    def read(self) -> dict[str, Any] | None:
        """The attributes of the call; None if the chain of rules is cut here.

        Functions that are alike at every depth share a label.
        """
        catalogue, scope = _catalogue(self.reader), scope_of(self.reader)
        for outer in scope.enclosing:
            if self.is_like(outer):
                outer.calls_itself = True
                return {"body": self.body(self._plain), "label": outer.label}
        if not is_affordable(self.reader):
            return None
        spent = catalogue.spent = catalogue.spent if scope.order else 0
        attrs = self._read_as(catalogue.label((self._plain_body, len(scope.enclosing))))
        content = catalogue.fingerprints.of_attr(tuple(attrs.values()))
        if catalogue.rules.setdefault(self.label, content) == content:
            return attrs
        if not self.calls_itself:
            return {**attrs, "label": catalogue.label(content)}
        catalogue.spent = spent
        return self._read_as(catalogue.label(content))

    def _read_as(self, label: int) -> dict[str, Any]:
        self.label = label
        enclosing, order, differentiated = scope_of(self.reader)
        # JAX enters such a body only to transpose it, which it cannot do to an open-ended loop.
        loops = any(eqn.op == "while" for eqn in self.body(self._plain).walk())
        differentiated &= not (
            self.op == "custom_vjp_call" or (self.op == "custom_jvp_call" and loops)
        )
        inner = RuleReader(self.reader, Scope((*enclosing, self), order, differentiated))
        deeper = for_a_rule(inner)
        rules = tuple(rule(deeper) for rule in self.rules)
        return {"body": self.body(inner), "label": label, "rules": rules}


def emit_definition(
    reader: Reader,
    builder: Builder,
    raw: RawEqn,
    op: str,
    attrs: dict[str, Any],
    body: Traced[Block],
    trace_rules: Callable[[], Sequence[Traced[Any]]],
) -> Sequence[Atom]:
    """Emits a call. A rule that cannot be kept never stops the values from being read."""
    if op != "custom_vmap_call" and not scope_of(reader).differentiated:
        op, attrs = "call", {"name": attrs["name"]}
    elif reader.reading.keep_rules:
        definition = Definition(reader, op, attrs["name"], body, trace_rules)
        attrs = {**attrs, **_with_rules(definition, raw.origin.place)}
    if "body" not in attrs:
        attrs["body"] = body(reader)
    builder.origin = raw.origin
    return builder.emit_all(op, raw.inputs, attrs, raw.declared)


def _with_rules(definition: Definition, place: str) -> dict[str, Any]:
    reader = definition.reader
    rule = f"the {definition.op.removesuffix('_call')} rule of {definition.name or 'a function'}"
    try:
        attrs = definition.read()
    except Exception as error:
        cause = first_line(error).rstrip(".")
        if _is_deliberate(error):  # The original raises it too, so nothing is lost.
            return {"failure": cause}
        if isinstance(error, jax.errors.UnexpectedTracerError):
            cause = "it closes over a traced value, which should be passed as an argument"
        message = f"{rule} could not be kept: {cause}"
        reader.reading.warn(f"{place}: {message}. The output raises if it is needed.")
        return {"failure": message}
    if attrs is None:
        scope = scope_of(reader)
        outermost = scope.enclosing[0].name if scope.enclosing else ""
        reader.reading.warn(
            f"the rules of {outermost or 'a function'} lead to ever more rules, which are kept up "
            f"to order {MAX_ORDER} while they stay small. Beyond that the output raises an error."
        )
    return attrs or {"failure": f"{rule} could not be kept beyond order {scope_of(reader).order}"}


def _is_deliberate(error: Exception) -> bool:
    """Whether a `raise` statement outside JAX and unjax made the error."""
    last = error.__traceback__
    while last is not None and last.tb_next is not None:
        last = last.tb_next
    if last is None or file_kind(last.tb_frame.f_code.co_filename) == HIDDEN:
        return False
    return dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"


def first_line(error: Exception) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


def in_place_of(reader: Reader, eqn: Any, work: Callable[[], _Result]) -> _Result:
    """Runs code that traces, with the named axes and the settings that the equation had."""
    results = []
    axes = list(reader.reading.axis_sizes.items())
    with eqn.ctx.manager:
        if not axes:
            return work()
        variables = (*eqn.invars, *eqn.outvars)
        with internals.checking_vma(any(notes(x.aval)[0] for x in variables)):
            jax.make_jaxpr(lambda: results.append(work()), axis_env=axes)()
    return results[0]


def may_be_perturbed(builder: Builder, atom: Atom) -> bool:
    """False where a tangent is sure to be zero, or where asking for one has raised before."""
    source = builder.producer(atom)
    if source is None:
        return type(atom) is Var
    refuses = source.op == "custom_jvp_call" and source.attrs["failure"] is not None
    return source.op != "stop_gradient" and not refuses


def equations_of(jaxpr: Any) -> Iterator[Any]:
    """Those of an open or closed jaxpr, at any depth."""
    pending = [jaxpr]
    while pending:
        for eqn in pending.pop().eqns:
            yield eqn
            pending += jaxprs_in_params(eqn.params)


def is_small(jaxpr: Any) -> bool:
    return next(itertools.islice(equations_of(jaxpr), MAX_EXACT_EQUATIONS, None), None) is None


def each_pattern(
    candidates: Mask, trace: Callable[[Mask], _Result], exact: bool, small: bool
) -> tuple[list[_Result], bool]:
    """Traces a rule for each subset of `candidates` that it accepts, or for fewer if it is large.

    Without `exact`, only for the whole set. Also gives whether every wanted subset was tried.
    """
    positions = [at for at, wanted in enumerate(candidates) if wanted]

    def attempts(groups: Sequence[Sequence[int]]) -> dict[Sequence[int], _Result]:
        found = {}
        for group in groups:
            try:
                found[group] = trace(tuple(at in group for at in range(len(candidates))))
            except Exception as error:
                errors.append(error)
        return found

    errors: list[Exception] = []
    complete = len(positions) <= (MAX_EXACT_OPERANDS if small else 1)
    sizes = range(1, len(positions) + 1) if exact and complete else [len(positions)]
    found = attempts([group for n in sizes for group in itertools.combinations(positions, n)])
    if exact and not complete and not found:  # Some operand is one that the rule refuses.
        accepted = tuple(at for (at,) in attempts([(at,) for at in positions]))
        found = attempts([accepted]) if accepted else {}
    if not found:
        raise errors[0]
    return list(found.values()), complete or not exact


def require_untraced(consts: Sequence[Any]) -> None:
    if any(isinstance(const, jax.core.Tracer) for const in consts):
        raise CannotExpress("its rule closes over a traced value", "Pass that as an argument.")


def read_rule(reader: Reader, jaxpr: Any, consts: Sequence[Any] | None = None) -> Block:
    require_untraced(getattr(jaxpr, "consts", ()) if consts is None else consts)
    if consts and not jaxpr.constvars:  # Where constants are only the first parameters.
        jaxpr = jaxpr.with_consts(consts)
    block = reader.block(jaxpr, consts)
    charge(reader, jaxpr)
    for eqn in block.walk():
        if eqn.op == "foreign" and eqn.attrs["handler"] is None:
            raise CannotExpress(f"it uses {eqn.attrs['primitive']}, and {eqn.attrs['cause']}")
    return block


def rearranged(
    block: Block,
    params: Sequence[Var],
    args: Sequence[Atom],
    pick: Callable[[list[Atom]], Sequence[Atom]],
) -> Block:
    """A block of `params` that runs `block` on `args`, and returns `pick` of its results."""
    require_types([arg.type for arg in args], block.param_types, "the rule's parameters")
    builder = Builder()
    return builder.finish(params, pick(builder.inline(block, args)))


def fresh(variables: Sequence[Var], suffix: str = "") -> list[Var]:
    return [Var(var.type, var.name and var.name + suffix) for var in variables]


def no_tangent(var: Var) -> Const:
    """What stands for the tangent of an integer."""
    return Const.of(np.zeros(var.type.shape, bool), var.type.dtype)
