"""Writes a loop over all the leaves of some containers as one `tree_map`, as optimisers have it.

repeat(p - 0.1 * g, rows (w, dw), (b, db), ...)   ->   tree_map(p - 0.1 * g, params, grads)
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from unjax.ir import Atom, Block, Eqn, Tree, Var
from unjax.ops.elementwise import POINTWISE
from unjax.ops.handover import credit_twin
from unjax.ops.structure import CONTAINER, operands_of, results_of
from unjax.passes.structure.goals import Demand
from unjax.passes.structure.scope import Home, Scope, common_home


class Map(NamedTuple):
    form: Tree
    order: Sequence[int]  # The iteration for each leaf.


def find_maps(block: Block, scope: Scope, demand: Demand) -> dict[Eqn, Map]:
    """Also asks for their operands as containers."""
    maps: dict[Eqn, Map] = {}
    known: dict[tuple[Atom, ...], Map] = {}
    for eqn in block.eqns:
        if eqn.op == "repeat" and _is_leafwise(eqn):
            columns = list(zip(*operands_of(eqn).rows))
            found = (known.get(x) or _as_container(scope, x) for x in columns)
            if each := next(filter(None, found), None):
                maps[eqn] = each
                known.update(dict.fromkeys([*columns, *zip(*results_of(eqn).rows)], each))
                for column in columns:
                    demand.want(each.form, [column[at] for at in each.order])
    return maps


def _is_leafwise(eqn: Eqn) -> bool:
    """Whether one function, which gives one array, is right for every iteration."""
    bodies: Sequence[Block] = eqn.attrs["bodies"]
    if eqn.attrs["num_carry"] or len(bodies[0].results) != 1:
        return False
    is_pointwise = all(x.op in POINTWISE and x.origin.context is None for x in bodies[0].eqns)
    return is_pointwise and len(set(map(_without_shapes, bodies))) == 1


def _without_shapes(body: Block) -> tuple[Any, ...]:
    def form(x: Atom) -> Any:
        return (x.type.dtype, not x.type.shape) if type(x) is Var else x

    steps = [(x.op, x.origin.context, *x.attrs.values(), *map(form, x.inputs)) for x in body.eqns]
    return tuple(steps)


def _as_container(scope: Scope, column: Sequence[Atom]) -> Map | None:
    homes = [scope.homes[x] for x in column if type(x) is Var and x in scope.homes]
    if len(set(homes)) < len(column) or len({x.root for x in homes}) > 1:
        return None
    form = scope.form(common_home(homes))
    if scope.trees.size(form) != len(column) or form.has("same"):
        return None
    return Map(form, sorted(range(len(column)), key=lambda at: homes[at].path))


def as_map(scope: Scope, eqn: Eqn, found: Map) -> None:
    consts, _, rows = operands_of(eqn)
    form, order = found
    body, containers = eqn.attrs["bodies"][0], []
    for param, column in zip(body.params[len(consts) :], zip(*rows)):
        leaves = [column[at] for at in order]
        containers.append(scope.assemble(form, leaves, "grads"))
        scope.remember(containers[-1], form, leaves)
        param.name = _initial(scope, scope.find(form, leaves), containers[-1])
    for other in eqn.attrs["bodies"][1:]:
        for own, twin in zip(body.eqns, other.eqns):
            credit_twin(own, twin)
    (result,) = body.results
    output = Var(CONTAINER, _result_name(result, containers), chosen=True)
    scope.emit(
        "tree_map",
        [*map(scope.value, consts), *containers],
        [output],
        body=body,
        num_consts=len(consts),
    )
    leaves = [results_of(eqn).rows[at][0] for at in order]
    scope.adopt(output, form, zip(scope.trees.positions(form), leaves))


def _initial(scope: Scope, home: Home | None, container: Atom) -> str:
    """`m` for a leaf of `mu["params"]`, and `p` for one of `params`."""
    homes = [Home(home.root, home.path[:end]) for end in range(len(home.path) + 1)] if home else []
    names = [container.name, *(scope.fetch(x).name for x in homes)]
    own = [name for name in names if name and name != "params"]
    return (own[-1] if own else "params").removeprefix("new_")[0]


def _result_name(result: Atom, containers: Sequence[Atom]) -> str:
    """A result of the program has the name of one leaf, which will not do for the whole."""
    if isinstance(result, Var) and result.name and not result.name.startswith("new_"):
        return result.name
    updated = next((x.name for x in containers if x.name and "param" in x.name), None)
    return f"new_{updated}" if updated else "updates"
