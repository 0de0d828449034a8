"""Lets the body of a loop or a branch close over containers, and fetch its arrays itself."""

from collections.abc import Iterable, Sequence

from unjax.ir import Atom, Block, Eqn, Var
from unjax.passes.structure.calls import Group, Rewriter, Taken, as_arrays, groupable, renumbered
from unjax.passes.structure.scope import Home, Scope, common_home

OPS = ("scan", "while", "cond")


def captured(scope: Scope, operands: Iterable[tuple[int, Atom]]) -> list[Group]:
    return [(common_home(x.values()), x) for x in scope.by_root(operands) if len(x) > 1]


def held(scope: Scope, home: Home) -> Atom:
    """The container, which gets a variable: a body mentions it many times."""
    container = scope.fetch(home)
    assert isinstance(container, Var)
    container.chosen = True
    return container


def rewrite_closure(rewriter: Rewriter, scope: Scope, eqn: Eqn) -> None:
    attrs = dict(eqn.attrs)
    key = {"scan": "num_consts", "while": "body_nconsts"}.get(eqn.op)
    first = 1 if eqn.op == "cond" else attrs.get("cond_nconsts", 0)
    end = first + attrs[key] if key else len(eqn.inputs)
    groups = captured(scope, groupable(eqn, range(first, end)))
    containers = [held(scope, home) for home, _ in groups]
    grouped = {at for _, operands in groups for at in operands}
    loose = [at for at in range(first, len(eqn.inputs)) if at not in grouped]
    params = [
        Taken.container(
            scope, (home, {at - first: x for at, x in operands.items()}), container.name
        )
        for (home, operands), container in zip(groups, containers)
    ]
    params += [Taken.array(at - first) for at in loose]

    def rewritten(block: Block, params: Sequence[Taken]) -> Block:
        return rewriter.block(block, params, as_arrays(range(len(block.results)))).block

    if key is None:
        attrs["branches"] = tuple(rewritten(branch, params) for branch in attrs["branches"])
    else:
        attrs["body"] = rewritten(attrs["body"], params)
        attrs[key] += len(groups) - len(grouped)
    if eqn.op == "while":
        test = attrs["cond"]
        attrs["cond"] = rewritten(test, list(map(Taken.array, range(len(test.params)))))
    before, after = ([scope.value(eqn.inputs[at]) for at in x] for x in (range(first), loose))
    marked = renumbered(attrs, [*range(first), *[None] * len(groups), *loose])
    scope.eqns.append(Eqn(eqn.op, (*before, *containers, *after), eqn.outputs, marked, eqn.origin))
