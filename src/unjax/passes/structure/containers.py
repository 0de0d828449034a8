"""Passes containers in place of their arrays, for the Python targets.

    y = dense(w, b, x), with w and b from params["a"]   ->   y = dense(params["a"], x)

A function takes the subtrees that it reads, and returns the subtrees of the result that it fills.
What only the backward pass reads goes in one tuple. Arrays are fetched where they are first used.
"""

from collections.abc import Container, Mapping, Sequence
from typing import Any

from unjax.analysis.likeness import Likeness
from unjax.ir import Atom, Block, Eqn, Parameter, Tree, Var
from unjax.ops.rewrite import with_blocks
from unjax.ops.structure import CONTAINER
from unjax.ops.table import ARRAY_OPS
from unjax.passes.structure import calls, closures, maps, repeats
from unjax.passes.structure.calls import Rewritten
from unjax.passes.structure.goals import Demand, Goal
from unjax.passes.structure.scope import Home, Scope
from unjax.passes.structure.trees import Position, Trees, as_checked
from unjax.source.hints import hint_for


def with_last_steps(block: Block, positions: Container[int]) -> Block:
    """With a "finish" for each of these results."""
    steps = {
        at: Eqn("finish", (x,), (Var(x.type, x.name),), {"types": (x.type,)})
        for at, x in enumerate(block.results)
        if at in positions
    }
    results = tuple(steps[at].output if at in steps else x for at, x in enumerate(block.results))
    return Block(block.params, (*block.eqns, *steps.values()), results) if steps else block


def with_containers(
    block: Block, parameters: Sequence[Parameter], result: Tree, passes: bool = True
) -> Block:
    """The block with one parameter for each of these, and with `result` as its only result.

    Unless it `passes` containers, calls go on taking and returning arrays.
    """
    conventions = calls.Conventions(Likeness() if passes else None)
    while True:
        rewritten = _Rewriter(conventions).main(block, parameters, result)
        if not conventions.reconciled():
            return rewritten


class _Rewriter:
    def __init__(self, conventions: calls.Conventions) -> None:
        self.conventions, self.trees = conventions, Trees()
        self._done: dict[Any, Rewritten] = {}

    def main(self, block: Block, parameters: Sequence[Parameter], result: Tree) -> Block:
        scope, params = Scope(self.trees, outermost=True), []
        forms = Tree("tuple", tuple(as_checked(x.tree) for x in parameters))
        for parameter, (form, leaves) in zip(parameters, self.trees.split(forms, block.params)):
            params.append(leaves[0] if form.kind == "leaf" else Var(CONTAINER, parameter.name))
            if form.kind != "leaf":
                scope.adopt(params[-1], form, zip(self.trees.positions(form), leaves))
        scope.arguments = {x.name: (x.tree, param) for x, param in zip(parameters, params)}
        return self._body(block, params, scope, [Goal(result, block.results)]).block

    def block(
        self, block: Block, params: Sequence[calls.Taken], goals: Sequence[calls.Given]
    ) -> Rewritten:
        key = block, tuple(params), tuple(goals)
        if key not in self._done:
            scope, variables = Scope(self.trees), []
            for form, members, name in params:
                if form is None:
                    variables.append(block.params[members[0][1]])
                else:
                    variables.append(Var(CONTAINER, name))
                    scope.adopt(variables[-1], form, [(x, block.params[at]) for x, at in members])
            wanted = [Goal(x.form, [block.results[at] for at in x.members], x.name) for x in goals]
            self._done[key] = self._body(block, variables, scope, wanted)
        return self._done[key]

    def plain(self, block: Block) -> Block:
        params = [calls.Taken.array(at) for at in range(len(block.params))]
        return self.block(block, params, calls.as_arrays(range(len(block.results)))).block

    def _body(
        self, block: Block, params: Sequence[Var], scope: Scope, goals: Sequence[Goal]
    ) -> Rewritten:
        demand = Demand(self.trees, block, goals)
        leafwise = maps.find_maps(block, scope, demand)
        for eqn in block.eqns:
            scope.origin = eqn.origin
            if eqn.op in ARRAY_OPS and not eqn.blocks():
                scope.add(eqn)
            elif eqn in leafwise:
                maps.as_map(scope, eqn, leafwise[eqn])
            elif eqn.op == "repeat":
                repeats.as_loop(self, scope, demand, eqn)
            elif calls.takes_containers(eqn):
                calls.rewrite_call(self, scope, demand, eqn)
            elif eqn.op in closures.OPS:
                closures.rewrite_closure(self, scope, eqn)
            else:
                scope.add(with_blocks(eqn, self.plain))
        results, bundle = [], None
        scope.origin = scope.origin._replace(context=None, frames=())
        for goal in goals:
            form = goal.form
            if form is None:
                form, atoms, places = _bundled(scope, goal.atoms, block.producers())
                flat = Tree("tuple", (Tree(),) * len(atoms))
                if len(atoms) == 1 and atoms[0].type == CONTAINER:
                    results.append(atoms[0])
                    bundle = form.children[0], [place[1:] for place in places]
                else:
                    results.append(scope.pack(flat, atoms, Var(CONTAINER, "saved")))
                    bundle = form, places
            else:
                results.append(scope.assemble(form, goal.atoms, goal.name))
        return Rewritten(Block(tuple(params), tuple(scope.eqns), tuple(results)), bundle)


def _bundled(
    scope: Scope, atoms: Sequence[Atom], producers: Mapping[Var, Eqn]
) -> tuple[Tree, list[Atom], list[Position]]:
    """A tuple for these arrays, which holds the tuples of inner calls whole."""
    members: dict[Atom, int] = {}
    forms, names, places = list[Tree](), list[str](), list[Position]()
    for atom in atoms:
        home = scope.homes.get(atom) if type(atom) is Var else None
        if home is None or not (scope.is_saved(home) or home.root in scope.filled):
            home = None
        member = home.root if home else atom
        if member not in members:
            members[member] = len(forms)
            forms.append(scope.form(Home(home.root)) if home else Tree())
            names.append(
                hint_for(member, producers.get(member)) if type(member) is Var else "number"
            )
        places.append((members[member], *(home.path if home else ())))
    return Tree("tuple", tuple(forms), tuple(names)), [scope.value(x) for x in members], places
