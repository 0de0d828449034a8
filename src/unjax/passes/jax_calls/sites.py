"""Finds sites: the groups of equations that one call of a JAX function may have made."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from unjax.ir import Atom, Block, Const, Eqn, Type, Var
from unjax.ops.builder import Builder
from unjax.ops.rewrite import rewrite
from unjax.ops.table import has_effects
from unjax.passes.jax_calls.calls import is_scalar_constant

CALLS = ("call", "custom_jvp_call")
_MOST_IN_A_CHAIN = 24


@dataclass(frozen=True)
class Site:
    """Equations whose only values that matter outside are the results of the last one."""

    eqns: tuple[Eqn, ...]
    operands: tuple[Atom, ...]
    x64: bool
    mapped: tuple[int, ...] = ()  # The operands that are taken to have a batch axis in front.

    @cached_property
    def types(self) -> list[Type]:
        """Those of the operands, as the function itself sees them."""
        return [_sliced(x.type, at in self.mapped) for at, x in enumerate(self.operands)]

    @cached_property
    def results(self) -> list[Type]:
        return [_sliced(x.type, bool(self.mapped)) for x in self.eqns[-1].outputs]

    @cached_property
    def block(self) -> Block:
        """With a parameter for each operand but the scalar constants, and no origins on top."""
        params = [Var(x.type.plain()) for x in self.operands if not is_scalar_constant(x)]
        if len(self.eqns) == 1 and self.eqns[0].inputs == self.operands:
            waiting = iter(params)
            inputs = [[x if is_scalar_constant(x) else next(waiting) for x in self.operands]]
        else:
            given = dict(zip((x for x in self.operands if not is_scalar_constant(x)), params))
            inputs = [[given.get(x, x) for x in eqn.inputs] for eqn in self.eqns]
        eqns = [Eqn(e.op, tuple(x), e.outputs, e.attrs) for e, x in zip(self.eqns, inputs)]
        block = Block(tuple(params), tuple(eqns), self.eqns[-1].outputs)
        origin = self.eqns[-1].origin
        return rewrite(block, partial(_outside, origin.context)) if origin.tagged else block

    @cached_property
    def inside(self) -> list[Eqn]:
        """Its equations at any depth."""
        return list(self.block.walk())

    def stated(self, key: str, *ops: str) -> list[Any]:
        """The distinct values of an attribute inside, of some operations or else of any."""
        eqns = (eqn for eqn in self.inside if key in eqn.attrs and (not ops or eqn.op in ops))
        return list(dict.fromkeys(eqn.attrs[key] for eqn in eqns))

    def integers(self) -> list[int]:
        """The distinct integer literals inside."""
        literals = (x for eqn in self.inside for x in eqn.inputs if isinstance(x, Const))
        scalars = (x for x in literals if x.type.dtype.is_integer and not x.type.shape)
        return list(dict.fromkeys(int(x.value) for x in scalars))

    def under_vmap(self) -> Iterator["Site"]:
        """The ways in which `jax.vmap` may have made it: over every operand that fits, or a key."""
        batches = {x.type.shape[:1] for x in self.eqns[-1].outputs}
        fitting = tuple(at for at, x in enumerate(self.operands) if {x.type.shape[:1]} == batches)
        keys = tuple(at for at in fitting if self.operands[at].type.dtype.kind == "k")
        for mapped in dict.fromkeys((fitting, keys)) if batches != {()} else ():
            if mapped:
                yield Site(self.eqns, self.operands, self.x64, mapped)

    def is_movable(self) -> bool:
        """Whether one call in its place can say all that these equations say."""
        context = self.eqns[-1].origin.context
        if any(e.origin.context != context or has_effects(e) for e in self.eqns):
            return False
        if context is not None and context.tag:
            return False
        # Inside a shard_map, the function must leave alone the axes along which values vary.
        variables = [x for x in (*self.operands, *self.eqns[-1].outputs) if isinstance(x, Var)]
        return len({x.type.varying for x in variables}) == 1


def _outside(around: Any, builder: Builder, eqn: Eqn) -> Sequence[Atom] | None:
    """The equation without the settings around its site, which a call there would get too."""
    if eqn.origin.context != around._replace(scopes=()):
        return None
    builder.append(Eqn(eqn.op, eqn.inputs, eqn.outputs, eqn.attrs))
    return eqn.outputs


def _sliced(type: Type, mapped: bool) -> Type:
    return Type(type.dtype, type.shape[mapped:])


def label_of(eqn: Eqn) -> str:
    """The name of the function that an equation calls, or else its operation."""
    while eqn.op in CALLS:
        eqns = eqn.attrs["body"].eqns
        # Old texts name no custom_jvp_call, only the call inside it.
        if eqn.attrs["name"] or len(eqns) != 1 or eqns[0].op not in CALLS:
            name: str = eqn.attrs["name"]
            return name.strip("_").removesuffix("_impl") + "()"
        eqn = eqns[0]
    return eqn.op


class Chains:
    """Finds the functions that leave no call behind, by following operands backwards."""

    def __init__(self, block: Block, x64: bool) -> None:
        self._block, self._x64 = block, x64
        self._producers: Mapping[Atom, Eqn] = {x: e for e in block.eqns for x in e.outputs}

    @cached_property
    def _uses(self) -> Counter[Atom]:
        """Those by dead equations do not count: `logsumexp` leaves a sign that nothing wants."""
        uses: Counter[Atom] = Counter(x for x in self._block.results if type(x) is Var)
        for eqn in reversed(self._block.eqns):
            if any(x in uses for x in eqn.outputs) or has_effects(eqn):
                uses.update([x for x in eqn.inputs if type(x) is Var])
        return uses

    @cached_property
    def _positions(self) -> dict[Eqn, int]:
        return {eqn: position for position, eqn in enumerate(self._block.eqns)}

    def site(self, last: Eqn, routes: Sequence[Sequence[tuple[str, int]]]) -> Site | None:
        """Each route leads to an operand, by steps of an operation and the input to follow."""
        operands = []
        for route in routes:
            operand = self._follow(last, route)
            if operand is None:
                return None
            operands.append(operand)
        eqns = self._between(operands, last)
        return Site(tuple(eqns), tuple(operands), self._x64) if eqns else None

    def _follow(self, last: Eqn, route: Sequence[tuple[str, int]]) -> Atom | None:
        atom: Atom = last.outputs[0]
        for label, position in route:
            eqn = self._producers.get(atom) if type(atom) is Var else None
            if eqn is None or label_of(eqn) != label or position >= len(eqn.inputs):
                return None
            atom = eqn.inputs[position]
        return atom

    def _between(self, operands: Sequence[Atom], last: Eqn) -> list[Eqn]:
        """All that leads from the operands to `last`, if nothing else wants any of it."""
        found, pending = {last}, [last]
        uses: Counter[Atom] = Counter()
        while pending:
            for atom in pending.pop().inputs:
                if isinstance(atom, Const) or atom in operands:
                    continue
                eqn = self._producers.get(atom)
                if eqn is None or atom.chosen or len(found) > _MOST_IN_A_CHAIN:
                    return []
                uses[atom] += 1
                if eqn not in found:
                    found.add(eqn)
                    pending.append(eqn)
        inner = (x for eqn in found - {last} for x in eqn.outputs)
        if any(uses[x] != self._uses[x] for x in inner):
            return []
        return sorted(found, key=self._positions.__getitem__)
