"""A live program under test. The reference is JAX, on the jaxpr that each block was read from."""

import dataclasses
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import jax

from unjax.check.closeness import Array
from unjax.check.subjects import Step, Subject, function_of
from unjax.errors import UnjaxError
from unjax.ir import Block, Function
from unjax.ops.effect import error_messages, has_error_under_rule
from unjax.read.live import LiveProgram, internals
from unjax.read.live.error_check import take_error
from unjax.read.live.origins import origin_of
from unjax.read.reading import Source
from unjax.targets.record import JAX, Flat, Target


class LiveSubject(Subject):
    reference_name = "JAX"

    def __init__(
        self, function: Function, target: Target, live: LiveProgram, sources: Mapping[Block, Source]
    ) -> None:
        super().__init__(function, target)
        self.live, self._sources = live, sources
        # The settings of a traced `jit` put one more block around that of its jaxpr.
        self.body = next((x for x in function.body.nested() if x in sources), function.body)

    @cached_property
    def reference(self) -> tuple[Flat, Target]:
        run = self._staged(self.live.run)

        def reference(*args: Any) -> Any:
            with self.live.as_traced():
                return run(*args)

        return reference, JAX

    def got(self, leaves: Sequence[Array]) -> list[Array]:
        with self.live.apart_from_errors():
            return super().got(leaves)

    def got_error(self, leaves: Sequence[Array]) -> str | None:
        if not error_messages(self.function.body):
            return None
        with self.live.apart_from_errors():
            found = self._outcome(leaves)
            return found if isinstance(found, str) else take_error()

    def expected_error(self, leaves: Sequence[Array]) -> str | None:
        if not self.live.sets_errors:
            return None
        with self.live.apart_from_errors(), self.live.as_traced():
            self._run(self._setting_errors, JAX, leaves)
            return take_error()

    @cached_property
    def _setting_errors(self) -> Flat:
        return self._staged(partial(self.live.run, sets_errors=True))

    def _staged(self, run: Flat) -> Flat:
        """Not with a `check` outside of checkify."""
        body = self.function.body
        is_eager = any(x.op == "check" for x in body.walk()) or has_error_under_rule(body)
        return run if is_eager else jax.jit(run)

    def steps(self) -> list[Step]:
        jaxpr, _, values = self._sources[self.body]
        return [
            Step(eqn.primitive.name, origin_of(eqn).place, values[x], x)
            for eqn in jaxpr.eqns
            for x in eqn.outvars
        ]

    def part(self, block: Block, results: Sequence[Step] | None = None) -> Subject:
        if block not in self._sources:
            raise UnjaxError("the reader made this block, so JAX has no reference for it")
        jaxpr, consts, _ = self._sources[block]
        if any(
            hasattr(x.aval, "inner_aval") > y.type.ref for x, y in zip(jaxpr.invars, block.params)
        ):
            raise UnjaxError("JAX cannot run this block without its error's reference")
        if results is not None:
            jaxpr = internals.with_outvars(jaxpr, [step.variable for step in results])
        references = self.live.references if block is self.body else ()
        live = dataclasses.replace(self.live, jaxpr=jaxpr, consts=consts, references=references)
        return LiveSubject(function_of(block, results), self.target, live, self._sources)
