"""Rolls up again the loops that tracing unrolled, and layers that follow one another.

    a = f(x, w0); b = f(a, w1); y = f(b, w2)   ->   y = repeat(f, carry x, rows w0, w1, w2)

Repetition alone finds them, so a printed jaxpr gets its loops too.
"""

from bisect import bisect_left, insort
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

from unjax.analysis.likeness import Likeness
from unjax.ir import Atom, Block, Eqn, Var
from unjax.ops.collective import COLLECTIVES
from unjax.ops.idioms import OPS as IDIOMS
from unjax.ops.layers import OPS as LAYERS
from unjax.ops.rewrite import last_uses, with_blocks
from unjax.ops.table import ARRAY_OPS, has_effects
from unjax.passes.dce import eliminate_dead_code
from unjax.passes.structure.loops import Loop, build_loops
from unjax.passes.structure.periods import FEWEST_ITERATIONS, Stretch, periodic_stretches
from unjax.passes.structure.runs import Run, Wiring, source_of

# Whether a target wants this loop.
Policy = Callable[[Loop, Likeness], bool]

_MOST_SOURCES = 8  # Earlier loops whose results a loop is compared with.
# Python writes the blocks of these as functions at the top of the module.
_CALLS = ("call", "remat2", "custom_jvp_call", "custom_vjp_call", "custom_vmap_call")
# And of these as closures that run at once. One that ran later would see later values.
_IMMEDIATE = ARRAY_OPS | {
    *(op.name for op in (*IDIOMS, *LAYERS, *COLLECTIVES)),
    *("jax_call", "repeat", "scan", "while", "cond", "stop_gradient", "name", "pcast"),
}


def roll_loops(block: Block, wanted: Policy, exact: bool = False) -> Block:
    """`exact` is for where the iterations must be the very same code. It finds no nests."""
    roller = _Roller(wanted, exact)
    rolled = roller.block(block)
    return block if rolled is block else eliminate_dead_code(rolled)


class _Roller:
    def __init__(self, wanted: Policy, exact: bool) -> None:
        self._wanted, self._exact = wanted, exact
        self._likeness = Likeness()
        self._done: dict[Block, Block] = {}
        self._stretches = lru_cache(maxsize=64)(periodic_stretches)

    def block(self, block: Block) -> Block:
        if block not in self._done:
            eqns, results = self._rolled(block.eqns, block.results, by_source=True)
            eqns, results = self._rolled(eqns, results, by_source=False)
            inner = tuple([self._inside(eqn) if eqn.attrs else eqn for eqn in eqns])
            same = inner == block.eqns
            self._done[block] = block if same else Block(block.params, inner, tuple(results))
        return self._done[block]

    def _inside(self, eqn: Eqn) -> Eqn:
        if eqn.op in ARRAY_OPS or (eqn.op == "repeat" and self._exact):
            return eqn
        return with_blocks(eqn, self.block)

    def _rolled(
        self, eqns: Sequence[Eqn], results: Sequence[Atom], by_source: bool
    ) -> tuple[Sequence[Eqn], Sequence[Atom]]:
        """`by_source` looks only for steps that come from one instruction, as a loop's do."""
        if len({eqn.op for eqn in eqns}) > len(eqns) - FEWEST_ITERATIONS + 1:
            return eqns, results
        tokens = self._tokens(eqns, by_source)
        if not self._stretches(tokens):
            return eqns, results
        loops = self._loops(eqns, results, tokens)
        reordered = _with_first_iterations(eqns, tokens, [x.run for x in loops])
        if reordered is not None:
            eqns = reordered
            loops = self._loops(eqns, results, self._tokens(eqns, by_source))
        return build_loops(eqns, results, loops) if loops else (eqns, results)

    def _tokens(self, eqns: Sequence[Eqn], by_source: bool) -> tuple[int, ...]:
        """Small numbers, equal for equations that may be one step of a loop."""
        kinds: list[object] = [self._likeness.of(x) if _may_repeat(x) else x for x in eqns]
        if self._exact:
            shapes = ([x.type.shape for x in eqn.outputs] for eqn in eqns)
            kinds = [x if x.op == "repeat" else (y, *z) for x, y, z in zip(eqns, kinds, shapes)]
        if by_source:
            kinds = [(kind, source_of(x) or x) for kind, x in zip(kinds, eqns)]
        numbers: dict[object, int] = {}
        return tuple([numbers.setdefault(kind, len(numbers)) for kind in kinds])

    def _loops(
        self, eqns: Sequence[Eqn], results: Sequence[Atom], tokens: tuple[int, ...]
    ) -> list[Loop]:
        """The longest ones that do not overlap, in order."""
        wiring = Wiring(eqns)
        last_use = last_uses(eqns, results)
        taken: list[tuple[int, int]] = []
        loops = []
        for stretch in sorted(self._stretches(tokens), key=lambda x: x.start - x.stop):
            for free in list(_free_parts(stretch, taken)):
                for run in wiring.runs(free):
                    if loop := self._accepted(Loop(run, wiring, last_use)):
                        loops.append(loop)
                        insort(taken, (loop.run.start, loop.run.stop))
        settled: list[Loop] = []
        for loop in sorted(loops, key=lambda loop: loop.run.start):
            odd = loop.odd_end(settled[-_MOST_SOURCES:])
            shorter = None if odd is None else loop.without(odd)
            settled.append(shorter or loop)
        return settled

    def _accepted(self, loop: Loop) -> Loop | None:
        """The first iteration may be the odd one, as where it starts from a number."""
        if self._wanted(loop, self._likeness):
            return loop
        shorter = loop.without(0) if self._exact else None
        return shorter if shorter and self._wanted(shorter, self._likeness) else None


def _may_repeat(eqn: Eqn) -> bool:
    if eqn.op in ARRAY_OPS and not eqn.attrs:
        return True
    if eqn.op in _CALLS:
        return not any(x.type.ref for x in (*eqn.inputs, *eqn.outputs))
    inner = (x for block in eqn.blocks() for x in block.eqns)
    return eqn.op in _IMMEDIATE and not has_effects(eqn) and all(map(_may_repeat, inner))


def _free_parts(stretch: Stretch, taken: Sequence[tuple[int, int]]) -> Iterator[Stretch]:
    start = stretch.start
    first = max(bisect_left(taken, (start, start)) - 1, 0)
    last = bisect_left(taken, (stretch.stop, stretch.stop))
    for begin, end in (*taken[first:last], (stretch.stop, stretch.stop)):
        part = Stretch(start, begin, stretch.period)
        if part.count >= FEWEST_ITERATIONS:
            yield part
        start = max(start, end)


def _with_first_iterations(
    eqns: Sequence[Eqn], tokens: Sequence[int], runs: Sequence[Run]
) -> list[Eqn] | None:
    """What all iterations share is computed once, amid the first. This moves it before that one."""
    order, limit = list(eqns), 0
    for run in runs:
        period = len(run.iterations[0])
        needed = {atoms[0] for atoms in run.outside.values() if type(atoms[0]) is Var}
        shared, own, at = list[Eqn](), list[Eqn](), run.start
        while len(own) < period and at > limit:
            at -= 1
            if not needed.isdisjoint(eqns[at].outputs) and not has_effects(eqns[at]):
                shared.append(eqns[at])
                needed.update(x for x in eqns[at].inputs if type(x) is Var)
            elif tokens[at] == tokens[run.start + period - 1 - len(own)] and needed.isdisjoint(
                eqns[at].outputs
            ):
                own.append(eqns[at])
            else:
                break
        if len(own) == period:
            order[at : run.start] = [*shared[::-1], *own[::-1]]
        limit = run.stop
    return None if order == list(eqns) else order
