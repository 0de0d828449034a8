"""Groups the equations of a jaxpr into runs, and records where each value is made and last used.

A run is all the equations that were recorded during one assignment, such as `y = f(x)`.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from jax.extend.core import Literal

from unjax.read.live.names.stacks import Assignment, Stack


class Role(NamedTuple):
    """The transformations that were applied to an equation, or to a call around it."""

    differentiated: bool = False
    transposes: int = 0
    batches: int = 0

    def of(self, eqn: Any) -> "Role":
        entries = eqn.source_info.name_stack.stack
        if not entries:
            return self
        names = [x.name for x in entries if type(x).__name__ == "Transform"]
        recomputed = any(entry.name == "rematted_computation" for entry in entries)
        return Role(
            self.differentiated or "jvp" in names,
            0 if recomputed else self.transposes + names.count("transpose"),
            self.batches + names.count("vmap"),
        )


class Run(NamedTuple):
    """The equations that ran during one instruction."""

    assignment: Assignment
    start: int
    stop: int


def operands(eqn: Any) -> list[Any]:
    return [x for x in eqn.invars if type(x) is not Literal]


def form(var: Any) -> tuple[Any, Any]:
    """The shape and the dtype. A token has neither."""
    return getattr(var.aval, "shape", ()), getattr(var.aval, "dtype", None)


class Flow:
    def __init__(self, jaxpr: Any, stacks: Sequence[Stack], roles: Sequence[Role]) -> None:
        self.eqns, self.stacks, self.roles = jaxpr.eqns, stacks, roles
        self.results = {x for x in jaxpr.outvars if type(x) is not Literal}
        self.only_forward = not any(role.transposes for role in roles)
        self.producers: dict[Any, int] = {}
        self.last_use: dict[Any, int] = {}
        self.last_forward_use: dict[Any, int] = {}
        for at, (eqn, role) in enumerate(zip(self.eqns, roles)):
            for var in eqn.invars:
                if type(var) is not Literal:
                    self.last_use[var] = at
                    if not role.transposes:
                        self.last_forward_use[var] = at
            for var in eqn.outvars:
                self.producers[var] = at

    def runs(self) -> Iterator[Run]:
        """Inner ones first. Inside `grad`, the way back through an instruction is a new run."""
        opened: list[tuple[Assignment, int]] = []
        previous, transposes = Stack(), 0
        for at, (stack, role) in enumerate(zip((*self.stacks, Stack()), (*self.roles, Role()))):
            if stack is previous and role.transposes == transposes:
                continue
            kept = 0
            for (old, _), new in zip(opened, stack.assignments):
                if old is not new or (role.transposes != transposes and self._turns(old, at)):
                    break
                kept += 1
            # JAX copies some equations with their inner frames alone, so an outer run may go on.
            is_cut = stack.root is not previous.root and at < len(self.stacks)
            while len(opened) > kept:
                assignment, start = opened.pop()
                if not is_cut or assignment.place == previous.place:
                    yield Run(assignment, start, at)
            opened += [(assignment, at) for assignment in stack.assignments[kept:]]
            previous, transposes = stack, role.transposes

    def _turns(self, assignment: Assignment, at: int) -> bool:
        """Whether a change of direction ends the run. It does not end `g = grad(f)(x)`."""
        entries = (
            x for eqn in self.eqns[at - 1 : at + 1] for x in eqn.source_info.name_stack.stack
        )
        return assignment.differentiated or not any(x.name == "transpose" for x in entries)

    def outputs(self, start: int, stop: int) -> list[Any]:
        return [var for eqn in self.eqns[start:stop] for var in eqn.outvars]

    def inputs(self, start: int, stop: int) -> list[Any]:
        """What these equations read from outside, apart from terms of a sum of cotangents."""
        eqns = (eqn for eqn in self.eqns[start:stop] if eqn.primitive.name != "add_any")
        used = dict.fromkeys(var for eqn in eqns for var in operands(eqn))
        return [var for var in used if self.producers.get(var, -1) < start]

    def is_dead(self, var: Any) -> bool:
        return var not in self.last_use and var not in self.results
