"""Functions that have rules, whose rules may call functions that have rules.

JAX traces a rule on demand, so the chain has no end: the rule of `relu` calls `relu`. A call that
has the body and the rules of a function that is being defined is a call of that function. Any other
chain is cut after `MAX_ORDER` rules, and the output raises an error there.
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

from unjax.errors import CannotExpress, UnjaxError
from unjax.ir import Atom, Block, Const, Var
from unjax.ir.compare import Fingerprints
from unjax.ops.builder import Builder
from unjax.ops.derivative import Mask
from unjax.ops.spec import require_types
from unjax.read.live.frames import HIDDEN, file_kind
from unjax.read.live.reader import Reader
from unjax.read.live.sharding import notes
from unjax.read.raw import RawEqn

MAX_ORDER = 3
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

    def label(self, key: Hashable) -> int:
        return self.labels.setdefault(key, len(self.labels))


_CATALOGUES: WeakKeyDictionary[Reader, _Catalogue] = WeakKeyDictionary()


class Scope(NamedTuple):
    """Where a reader is."""

    enclosing: tuple["Definition", ...] = ()  # The functions that are being defined.
    order: int = 0  # How many rules deep.
    differentiated: bool = True  # False in a body that JAX always replaces by its rule.


class RuleReader(Reader):
    """Reads inside a definition; with no scope, without rules. Its blocks are of no use outside."""

    def __init__(self, outer: Reader, scope: Scope | None) -> None:
        reading = outer.reading
        if scope is None:
            reading = dataclasses.replace(reading, keep_rules=False, warnings=[])
        super().__init__(reading, outer._rules, outer._unknown)
        self.scope = scope or Scope()
        _CATALOGUES[self] = _catalogue(outer)


def _catalogue(reader: Reader) -> _Catalogue:
    return _CATALOGUES.setdefault(reader, _Catalogue())


def scope_of(reader: Reader) -> Scope:
    return reader.scope if isinstance(reader, RuleReader) else Scope()


def for_a_rule(reader: Reader) -> Reader:
    scope = scope_of(reader)
    return RuleReader(reader, Scope(scope.enclosing, scope.order + 1))


@dataclass
class Definition:
    reader: Reader
    op: str
    name: str
    body: Traced[Block]
    rules: Sequence[Traced[Any]]
    label: int = 0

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

    def read(self) -> dict[str, Any]:
        """The attributes of the call. Functions that are alike at every depth share a label."""
        catalogue, scope = _catalogue(self.reader), scope_of(self.reader)
        for outer in scope.enclosing:
            if self.is_like(outer):
                return {"body": self.body(self._plain), "label": outer.label}
        if scope.order >= MAX_ORDER:
            raise CannotExpress(f"only {MAX_ORDER} levels of nested rules are kept")
        attrs = self._read_as(catalogue.label((self._plain_body, len(scope.enclosing))))
        content = catalogue.fingerprints.of_attr(tuple(attrs.values()))
        if catalogue.rules.setdefault(self.label, content) != content:
            attrs = self._read_as(catalogue.label(content))
        return attrs

    def _read_as(self, label: int) -> dict[str, Any]:
        self.label = label
        enclosing, order, differentiated = scope_of(self.reader)
        differentiated &= self.op != "custom_vjp_call"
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
        attrs = {**attrs, **_with_rules(reader, raw, op, attrs["name"], body, trace_rules)}
    if "body" not in attrs:
        attrs["body"] = body(reader)
    builder.origin = raw.origin
    return builder.emit_all(op, raw.inputs, attrs, raw.declared)


def _with_rules(
    reader: Reader,
    raw: RawEqn,
    op: str,
    name: str,
    body: Traced[Block],
    trace_rules: Callable[[], Sequence[Traced[Any]]],
) -> dict[str, Any]:
    try:
        rules = trace_rules()
    except Exception as error:
        cause = first_line(error)
        if _is_deliberate(error):  # The original raises it too, so nothing is lost.
            return {"failure": cause}
        if isinstance(error, jax.errors.UnexpectedTracerError):
            cause = "it closes over a traced value, which should be passed as an argument"
    else:
        try:
            return Definition(reader, op, name, body, rules).read()
        except UnjaxError as error:
            cause = first_line(error)
    rule = f"the {op.removesuffix('_call')} rule of {name or 'a function'}"
    message = f"{rule} could not be kept: {cause.rstrip('.')}"
    if scope_of(reader).order < MAX_ORDER:
        reader.reading.warn(f"{raw.origin.place}: {message}. The output raises if it is needed.")
    else:
        reader.reading.warn(
            f"{raw.origin.place}: rules that never repeat are kept up to order {MAX_ORDER}. "
            "Beyond that the output raises an error."
        )
    return {"failure": message}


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
        # A `shard_map` that checks which values vary sets this switch, which has no public name.
        with jax.config._value_holders["check_vma"](any(notes(x.aval)[0] for x in variables)):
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


def each_pattern(
    candidates: Mask, trace: Callable[[Mask], _Result], exact: bool, body: Any
) -> tuple[list[_Result], bool]:
    """Traces a rule for the patterns that it accepts. Says whether no other was left untried."""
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
    small = (
        len(list(itertools.islice(equations_of(body), MAX_EXACT_EQUATIONS + 1)))
        <= MAX_EXACT_EQUATIONS
    )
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
    """The block with other parameters, which `args` are among, and other results."""
    require_types([arg.type for arg in args], block.param_types, "the rule's parameters")
    builder = Builder()
    return builder.finish(params, pick(builder.inline(block, args)))


def fresh(variables: Sequence[Var], suffix: str = "") -> list[Var]:
    return [Var(var.type, var.name and var.name + suffix) for var in variables]


def no_tangent(var: Var) -> Const:
    """What stands for the tangent of an integer."""
    return Const.of(np.zeros(var.type.shape, bool), var.type.dtype)
