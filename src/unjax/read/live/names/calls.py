"""Tells from the tracebacks of a jaxpr which of its equations one call of a function made.

A traceback does not tell two calls from one place apart. But a call only moves forward through its
code, except in a loop. So where a frame's position goes back, and no loop explains it, the function
has been called again. A backward pass goes through the same frames the other way.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, Literal

from unjax.ir import Frame, Invocation
from unjax.read.live.frames import HIDDEN, LIBRARY, USER, file_kind
from unjax.read.live.names.bytecode import Bytecode
from unjax.read.live.names.flow import Role
from unjax.read.live.names.stacks import Stack, Step
from unjax.source.names import snake_case

_LONGEST_NAME = 28  # MultiHeadDotProductAttention is `attention`.
_OWNERS: dict[int, Literal["user", "library", "jax"]] = {
    USER: "user",
    LIBRARY: "library",
    HIDDEN: "jax",
}


def frames_of(
    stacks: Sequence[Stack], roles: Sequence[Role], outer: Role
) -> Iterator[tuple[Frame, ...]]:
    """For each equation. `outer` is the role of the equation that holds the jaxpr."""
    roots = Counter(stack.root for stack in stacks if stack.root)
    root = roots.most_common(1)[0][0] if roots else None
    skipped = _shared_depth([x.steps for x in stacks if root and x.root is root])
    before: tuple[Step, ...] = ()
    frames: tuple[Frame, ...] = ()
    transposes = 0
    for stack, role in zip(stacks, roles):
        # An equation that JAX has copied may lack the outer frames, or have none.
        if root and stack.root is root:
            steps, turns = stack.steps[skipped:], role.transposes != transposes
            transposes, backward = role.transposes, role.transposes % 2 == 1
            inside = outer.differentiated or bool(outer.transposes)
            kept = _continued(before, steps, backward, turns, inside)
            calls = [frame.call for frame in frames[:kept]]
            for at in range(kept, len(steps)):
                is_reversed = backward and (inside or steps[at].differentiated)
                calls.append(_invocation(steps[at], calls[-1] if calls else None, is_reversed))
            frames = tuple([Frame(x, *_progress(step)) for x, step in zip(calls, steps)])
            before = steps
        yield frames


def _shared_depth(stacks: Sequence[tuple[Step, ...]]) -> int:
    """How many outer frames stand still throughout. The innermost of those is kept."""
    distinct = list({id(steps): steps for steps in stacks}.values())
    for depth, steps in enumerate(zip(*distinct)):
        if any(step.place != steps[0].place for step in steps):
            return depth
    return max(min(map(len, distinct), default=0) - 1, 0)


def _continued(
    before: Sequence[Step], steps: Sequence[Step], backward: bool, turns: bool, inside: bool
) -> int:
    """How many of the frames are of the same calls as those of the equation before."""
    for depth, (old, new) in enumerate(zip(before, steps)):
        is_differentiated = inside or new.differentiated
        if old.bytecode is not new.bytecode or (turns and is_differentiated):
            return depth
        if old.position != new.position:
            goes_on = (new.position > old.position) != (backward and is_differentiated)
            return depth + (goes_on or new.bytecode.in_one_loop(old.position, new.position))
    return min(len(before), len(steps))


@lru_cache(maxsize=4096)
def _progress(step: Step) -> tuple[Any, ...]:
    """The fields of a `Frame`, but for its call."""
    bytecode, position = step.bytecode, step.position
    return step.place, bytecode.line(position), bytecode.variables_in(position), bytecode.tuples


def _invocation(step: Step, caller: Invocation | None, backward: bool) -> Invocation:
    code = step.bytecode.code
    owner, name = _OWNERS[file_kind(code.co_filename)], _name_of(step.bytecode)
    if owner == "jax" and name.startswith("_"):
        name = caller.name if caller and caller.owner == "jax" else ""
    parameters, is_module = step.bytecode.parameters, code.co_name == "__call__"
    return Invocation(name, owner, code.co_filename, parameters, is_module, backward)


@lru_cache(maxsize=1024)
def _name_of(bytecode: Bytecode) -> str:
    *owners, name = bytecode.code.co_qualname.split(".")
    if name == "__call__" and owners:
        words = snake_case(owners[-1])
        return words if len(words) <= _LONGEST_NAME else words.rpartition("_")[2]
    return name if re.fullmatch(r"(?!__)\w+", name) else ""
