"""Edits that remove equations and results, or make the arguments plainer."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from unjax.ir import Atom, Const, Eqn, Var
from unjax.ops.builder import Builder
from unjax.ops.rewrite import rewrite
from unjax.tools.minimize.case import Case, is_numeric, plainer_values, substituted
from unjax.tools.minimize.recording import ones
from unjax.tools.minimize.search import Search

_MOST_OPERANDS_TRIED = 3


def stop_early(search: Search) -> None:
    """Bisects for the shortest beginning that fails, with all that it hands on as results."""
    case = search.case
    passing, failing = 0, len(case.block.eqns)
    while failing - passing > 1:
        middle = (passing + failing) // 2
        if search.attempt(partial(_beginning, case, middle)):
            failing = middle
        else:
            passing = middle


def _beginning(case: Case, count: int) -> Case:
    eqns = case.block.eqns
    handed_on = [x for eqn in eqns[count:] for x in eqn.inputs if isinstance(x, Var)]
    return Case.of(case.inputs, eqns[:count], [*case.block.results, *handed_on])


def drop_results(search: Search) -> None:
    def without(dropped: Sequence[Atom]) -> Case:
        case, gone = search.case, set(dropped)
        kept = [x for x in case.block.results if x not in gone]
        return Case.of(case.inputs, case.block.eqns, kept)

    search.remove_chunks(lambda: search.case.block.results, without)


def pass_values_in(search: Search) -> None:
    """Replaces equations by arguments that hold what they computed."""

    search.remove_chunks(lambda: search.case.block.eqns, partial(_passed_in, search))


def _passed_in(search: Search, dropped: Sequence[Eqn]) -> Case:
    case, values = search.case, search.values
    uses = case.block.use_counts()

    def can_be_argument(var: Var) -> bool:
        is_array = is_numeric(var) or (var.type.dtype.kind == "k" and not var.type.ref)
        return var not in uses or (is_array and search.failure.admits(values[var]))

    gone = {eqn for eqn in dropped if all(map(can_be_argument, eqn.outputs))}
    params = {
        var: Var(var.type.plain(), var.name)
        for eqn in dropped
        if eqn in gone
        for var in eqn.outputs
    }
    kept = substituted([eqn for eqn in case.block.eqns if eqn not in gone], params)
    more = {param: values[var] for var, param in params.items()}
    return Case.of(case.inputs | more, kept, case.block.results)


def pass_constants_in(search: Search) -> None:
    """Makes arguments of the constant arrays, so that their values get plainer too."""
    case = search.case
    constants = [x for eqn in case.block.eqns for x in eqn.inputs if isinstance(x, Const)]
    lifted: dict[Atom, Var] = {
        x: Var(x.type.plain(), x.name)
        for x in constants
        if x.type.shape and is_numeric(x) and search.failure.admits(x.value)
    }
    if lifted:
        eqns = substituted(case.block.eqns, lifted)
        inputs = case.inputs | {lifted[x]: x.value for x in constants if x in lifted}
        search.attempt(lambda: Case.of(inputs, eqns, case.block.results), may_grow=True)


def bypass(search: Search) -> None:
    """Replaces equations, at any depth, by one of their operands, or inside a body by ones."""
    for choice in range(_MOST_OPERANDS_TRIED):
        search.remove_chunks(
            lambda: list(search.case.block.walk()), partial(_bypassed, search, choice)
        )


def _bypassed(search: Search, choice: int, dropped: Sequence[Eqn]) -> Case:
    case = search.case
    # A rewrite copies an equation whose operands change, but keeps its results and its origin.
    gone = {(eqn.outputs, eqn.op, eqn.origin) for eqn in dropped}
    outermost = {var for eqn in case.block.eqns for var in eqn.outputs}

    def stand_in(eqn: Eqn, var: Var) -> Atom | None:
        alike = [x for x in eqn.inputs if x.type.matches(var.type)]
        if choice < len(alike):
            return alike[choice]
        fill = not choice and var not in outermost and is_numeric(var)
        return Const(ones(var.type), var.type.plain()) if fill else None

    def replace(_: Builder, eqn: Eqn) -> Sequence[Atom] | None:
        if (eqn.outputs, eqn.op, eqn.origin) not in gone:
            return None
        found = [atom for var in eqn.outputs if (atom := stand_in(eqn, var)) is not None]
        return found if len(found) == len(eqn.outputs) else None

    return case.with_block(rewrite(case.block, replace))


def simplify_values(search: Search) -> None:
    def with_value(param: Var, value: Any) -> Case:
        case = search.case
        return Case(case.block, tuple((case.inputs | {param: value}).values()))

    for param, old in search.case.inputs.items():
        any(search.attempt(partial(with_value, param, new)) for new in plainer_values(old))
