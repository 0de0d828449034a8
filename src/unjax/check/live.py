"""A live program under test. The reference is JAX, on the jaxpr that each block was read from."""

import dataclasses
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import jax

from unjax.check.subjects import Step, Subject, function_of
from unjax.errors import UnjaxError
from unjax.ir import Block, Function
from unjax.read.live import LiveProgram, internals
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
        # A `check` outside of checkify cannot be staged.
        staged = all(eqn.op != "check" for eqn in self.function.body.walk())
        run = jax.jit(self.live.run) if staged else self.live.run

        def reference(*args: Any) -> Any:
            with self.live.as_traced():
                return run(*args)

        return reference, JAX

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
        if results is not None:
            jaxpr = internals.with_outvars(jaxpr, [step.variable for step in results])
        live = dataclasses.replace(self.live, jaxpr=jaxpr, consts=consts)
        return LiveSubject(function_of(block, results), self.target, live, self._sources)
