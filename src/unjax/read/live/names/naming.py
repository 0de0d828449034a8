"""Gives names to the parameters and values of each block while the reader builds it."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from unjax.ir import Atom, Parameter, Tree, Var
from unjax.read.live.frames import HIDDEN, USER, file_kind
from unjax.read.live.names import cotangents
from unjax.read.live.names.calls import Frames, frames_of
from unjax.read.live.names.flow import Flow, Role, Run, form
from unjax.read.live.names.stacks import Stack, Stacks
from unjax.read.live.names.values import Named, assigned
from unjax.source.names import path_name


class Naming:
    def __init__(self) -> None:
        self._stacks = Stacks()
        self._eqn: Any = None  # The equation that is being read.
        self._role = Role()
        self._within_jax = False
        self._named_forms: set[Any] = set()  # Each assignment's place, and what it held.
        self._program: tuple[Any, list[str], list[str | None]] = None, [], []

    def describe(self, jaxpr: Any, parameters: Sequence[Parameter], result: Tree) -> None:
        """Gives the containers around the arguments and the results of the outermost jaxpr."""
        paths = [(x.name, *path) for x in parameters for path in x.tree.paths()]
        endings = {_words(path)[start:] for path in paths for start in (0, 1)}
        results = [_result_name(_words(path), endings) for path in result.paths()]
        self._program = jaxpr, [path_name(path) for path in paths], results

    def equations(
        self, jaxpr: Any, params: Sequence[Var], values: Mapping[Any, Atom]
    ) -> Iterator[tuple[Any, Frames]]:
        """The equations with their frames. After the last, it names the `values` they made."""
        outer, caller, within = self._role, self._eqn, self._within_jax
        # JAX caches its own functions, at times with the traceback of whoever called them first.
        is_own = within or _is_jax_function(jaxpr, caller)
        tracebacks = (None if is_own else eqn.source_info.traceback for eqn in jaxpr.eqns)
        stacks = list(map(self._stacks.of, tracebacks))
        roles = [outer.of(eqn) for eqn in jaxpr.eqns]
        self._name_params(jaxpr, params, stacks)
        found = frames_of(stacks, roles, outer)
        if within and caller.primitive.name != "jit":  # A loop of `odeint` calls the user's code.
            shown = [self._stacks.of(eqn.source_info.traceback) for eqn in jaxpr.eqns]
            found = (Frames((), x.stack) for x in frames_of(shown, roles, outer))
        for eqn, role, frames in zip(jaxpr.eqns, roles, found):
            self._role, self._eqn, self._within_jax = role, eqn, is_own
            yield eqn, frames
        self._role, self._eqn, self._within_jax = outer, caller, within
        self._name_values(jaxpr, set(params), values, stacks, roles)

    def _name_values(
        self,
        jaxpr: Any,
        given: set[Var],
        values: Mapping[Any, Atom],
        stacks: Sequence[Stack],
        roles: Sequence[Role],
    ) -> None:
        def apply(var: Any, name: str, chosen: bool) -> None:
            atom = values[var]
            if type(atom) is Var and atom not in given and not atom.chosen:
                atom.name, atom.chosen = name, chosen

        turns = not self._role.transposes and any(role.transposes for role in roles)
        if turns or any(stack.assignments for stack in stacks):
            flow = Flow(jaxpr, stacks, roles)
            forward, backward = self._assigned(flow)
            for named in forward.values():
                apply(*named)
            for gradient, owner in cotangents.outgoing(flow) if turns else ():
                atom = values[owner]
                if isinstance(atom, Var) and atom.name:
                    apply(gradient, f"{atom.name}_grad", atom.chosen or atom in given)
            for named in backward.values():
                apply(*named)
        for var, name in zip(jaxpr.outvars, self._program[2] if jaxpr is self._program[0] else ()):
            if name and not hasattr(var, "val"):
                apply(var, name, False)

    def _name_params(self, jaxpr: Any, params: Sequence[Var], stacks: Sequence[Stack]) -> None:
        if jaxpr is self._program[0]:
            for param, name in zip(params, self._program[1]):
                param.name = name
            return
        if _is_pmap_wrapper(jaxpr):
            for param in params:
                param.name = None
            return
        root = stacks[0].root if stacks else None
        is_own = root is not None and root.code.co_name == jaxpr.debug_info.func_name
        unpacked = root.unpacked_arguments if root and is_own else {}
        is_users = file_kind(jaxpr.debug_info.func_filename or "<frozen>") == USER
        for param in params:
            if param.name in unpacked:
                param.name = unpacked[param.name]
            elif param.name:
                # A library's `carry[1][0]` says nothing.
                is_vague = not is_users and re.search(r"\[\d+\]$", param.name)
                param.name = None if is_vague else path_name(re.findall(r"\w+", param.name))

    def _assigned(self, flow: Flow) -> tuple[dict[Any, Named], dict[Any, Named]]:
        """The names of values and of gradients. A user's outermost wins, else the innermost."""
        forward: dict[Any, Named] = {}
        backward: dict[Any, Named] = {}
        for run in flow.runs():
            role = flow.roles[run.start]
            found = self._gradient(flow, run) if role.transposes else assigned(flow, run)
            names = backward if role.transposes else forward
            for named in found:
                if named.chosen or named.var not in names:
                    names[named.var] = named
            if role.differentiated and not role.transposes and len(found) == 1:
                self._named_forms.add(_form_at(flow, run, found[0].var))
        return forward, backward

    def _gradient(self, flow: Flow, run: Run) -> list[Named]:
        assignment = run.assignment
        if assignment.is_tuple or flow.roles[run.start].transposes > 1:
            return []
        var = cotangents.incoming(flow, run)
        if var is None or _form_at(flow, run, var) not in self._named_forms:
            return []
        return [Named(var, f"{assignment.names[0]}_grad", assignment.by_user)]


def _is_jax_function(jaxpr: Any, caller: Any) -> bool:
    if caller is None or caller.primitive.name != "jit" or _is_pmap_wrapper(jaxpr):
        return False
    return file_kind(jaxpr.debug_info.func_filename or "") == HIDDEN


def _is_pmap_wrapper(jaxpr: Any) -> bool:
    """Whether `pmap` made it. Its parameters' names are JAX's, but its tracebacks are right."""
    path = jaxpr.debug_info.func_filename or ""
    return os.path.basename(path) == "pmap.py" and file_kind(path) == HIDDEN


def _form_at(flow: Flow, run: Run, var: Any) -> Any:
    return run.assignment.place, flow.roles[run.start].batches, form(var)


def _words(path: Sequence[Any]) -> tuple[str, ...]:
    return tuple(step for step in path if isinstance(step, str))


def _result_name(words: tuple[str, ...], arguments: set[tuple[str, ...]]) -> str | None:
    """A name from the result's path, with `new_` before it if an argument has that path too."""
    if not words:
        return None
    return "new_" * (words in arguments) + path_name(words, most=3)
