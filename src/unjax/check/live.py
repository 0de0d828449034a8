"""A live program under test. The reference is JAX on the original equations."""

import dataclasses
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any

import jax

from unjax.check.subjects import Flat, Step, Subject
from unjax.errors import CannotExpress
from unjax.ir import Tree
from unjax.read.live import LiveProgram, from_jaxpr
from unjax.read.live.origins import origin_of
from unjax.read.live.values import read_const, read_type
from unjax.read.loaded import Loaded

_BODIES = ("cond_jaxpr", "body_jaxpr", "jaxpr", "call_jaxpr")


class LiveSubject(Subject):
    reference_name = "JAX"

    def __init__(self, loaded: Loaded, target: str) -> None:
        super().__init__(loaded, target)
        assert loaded.live is not None
        self._live = loaded.live

    @cached_property
    def reference(self) -> tuple[Flat, str]:
        # A `check` outside of checkify cannot be staged.
        staged = all(eqn.op != "check" for eqn in self.function.body.walk())
        live = self._live
        run = jax.jit(live.run) if staged else live.run

        def reference(*args: Any) -> Any:
            with live.as_traced():
                return run(*args)

        return reference, "jax"

    def _of(self, live: LiveProgram) -> Subject:
        return LiveSubject(
            Loaded.of_live(dataclasses.replace(live, x64=self._live.x64)), self.target
        )

    def steps(self) -> list[Step]:
        jaxpr = self._live.jaxpr
        consts = dict(zip(jaxpr.constvars, self._live.consts))
        operands = [x for eqn in jaxpr.eqns for x in eqn.invars] + list(jaxpr.outvars)
        used = {x for x in operands if not hasattr(x, "val")}

        def operand(x: Any) -> Any:
            try:
                if hasattr(x, "val") or x in consts:
                    return read_const(x.val if hasattr(x, "val") else consts[x], x.aval)
            except CannotExpress:
                pass
            return x

        return [
            Step(
                eqn.primitive.name,
                origin_of(eqn).place,
                [operand(x) for x in eqn.invars],
                {x: read_type(x.aval) for x in eqn.outvars if x in used and _is_array(x)},
                _settings(eqn),
                self._bodies(eqn),
            )
            for eqn in jaxpr.eqns
        ]

    def _bodies(self, eqn: Any) -> Callable[[], list[Subject]]:
        jaxprs = eqn.params.get("branches") or [eqn.params[x] for x in _BODIES if x in eqn.params]
        return lambda: [self._of(from_jaxpr(jaxpr)) for jaxpr in jaxprs]

    def variables(self) -> tuple[Sequence[Hashable], Sequence[Hashable]]:
        jaxpr = self._live.jaxpr
        results = [None if hasattr(x, "val") else x for x in jaxpr.outvars]
        return [*jaxpr.constvars[len(self._live.consts) :], *jaxpr.invars], results

    def returning(self, variables: Sequence[Hashable]) -> Subject:
        jaxpr = self._live.jaxpr
        info = jaxpr.debug_info._replace(result_paths=None)
        jaxpr = jaxpr.replace(outvars=list(variables), debug_info=info)
        result = Tree.flat(len(variables))
        return self._of(dataclasses.replace(self._live, jaxpr=jaxpr, result=result))


def _is_array(variable: Any) -> bool:
    return isinstance(variable.aval, jax.core.ShapedArray)


def _settings(eqn: Any) -> dict[str, Any]:
    if "ft_in" not in eqn.params:
        return dict(eqn.params)
    consts, carry, _ = eqn.params["ft_in"].unpack()
    return {**eqn.params, "num_consts": len(consts), "num_carry": len(carry)}
