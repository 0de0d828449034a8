"""A program under test: its generated code, and the reference that it is compared with."""

import dataclasses
import warnings
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

from unjax.check.closeness import Array
from unjax.errors import UnjaxError, UnjaxWarning
from unjax.ir import Atom, Block, Function
from unjax.ops.effect import error_messages
from unjax.ops.rewrite import rewrite
from unjax.read.installed import has_jax
from unjax.targets.arguments import as_result
from unjax.targets.record import TARGETS, Flat, Target


class Step(NamedTuple):
    """One result of one equation of the original."""

    primitive: str
    place: str
    value: Atom
    variable: Any = None  # In a live program, JAX's own for this value.


class Subject:
    """A printed text cannot be run as it is, so its reference is another target."""

    reference_name: str

    def __init__(self, function: Function, target: Target) -> None:
        self.function, self.target = function, target
        self.body = function.body  # The block whose equations `steps` gives.

    @cached_property
    def generated(self) -> Flat:
        return self.target.load(self.function)

    @cached_property
    def without_errors(self) -> Flat:
        """The generated code, less what would raise an error in place of giving results."""
        if self.target.uses_jax or not error_messages(self.function.body):
            return self.generated
        body = rewrite(self.function.body, lambda _, x: () if x.op == "set_error" else None)
        return self.target.load(dataclasses.replace(self.function, body=body))

    @cached_property
    def reference(self) -> tuple[Flat, Target]:
        """The reference, and the target whose form of arguments it takes."""
        failures = []
        for other in TARGETS.values():
            if other is self.target or (other.uses_jax and not has_jax()):
                continue
            try:
                with warnings.catch_warnings(action="ignore", category=UnjaxWarning):
                    # Without the passes, little could be wrong in both sides.
                    flat = other.load(self.function, optimize=not other.uses_jax)
            except UnjaxError as error:
                failures.append(str(error))
                continue
            self.reference_name = f"the {other.name} target, since a text has no original to run"
            return flat, other
        raise UnjaxError("no other target can serve as the reference:\n" + "\n".join(failures))

    def steps(self) -> list[Step]:
        return [Step(eqn.op, eqn.origin.place, x) for eqn in self.body.eqns for x in eqn.outputs]

    def part(self, block: Block, results: Sequence[Step] | None = None) -> "Subject":
        """One of the program's blocks by itself; with `results`, it returns those instead."""
        return Subject(function_of(block, results), self.target)

    def got(self, leaves: Sequence[Array]) -> list[Array]:
        found = self._outcome(leaves)
        return (
            self._run(self.without_errors, self.target, leaves) if isinstance(found, str) else found
        )

    def _outcome(self, leaves: Sequence[Array]) -> list[Array] | str:
        """The results of the generated code, or the message of an error that it set and raised."""
        try:
            return self._run(self.generated, self.target, leaves)
        except ValueError as error:
            if str(error) not in error_messages(self.function.body):
                raise
            return str(error)

    def got_error(self, leaves: Sequence[Array]) -> str | None:
        """The message that the generated code sets. Only a live program can."""
        return None

    def expected_error(self, leaves: Sequence[Array]) -> str | None:
        return None

    def expected(self, leaves: Sequence[Array]) -> list[Array]:
        return self._run(*self.reference, leaves)

    def _run(self, flat: Flat, target: Target, leaves: Sequence[Array]) -> list[Array]:
        """The results, and then what the references among the arguments hold."""
        types = self.function.body.param_types
        args = target.arguments((x.copy() if t.ref else x for x, t in zip(leaves, types)), types)
        try:
            results = list(flat(*args))
        except ValueError as error:
            if "Only interpret mode" not in str(error):
                raise
            raise UnjaxError(
                "JAX cannot run this Pallas kernel on a CPU, so there is nothing to compare with. "
                "Trace it with `interpret=True`, or under `pltpu.force_tpu_interpret_mode()`."
            ) from None
        results += [arg[...] for arg, type in zip(args, types) if type.ref]
        return list(map(as_result, results))


def function_of(block: Block, results: Sequence[Step] | None) -> Function:
    if results is not None:
        block = Block(block.params, block.eqns, tuple(step.value for step in results))
    return Function.flat("part", block)
