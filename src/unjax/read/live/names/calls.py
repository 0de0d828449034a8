"""Tells from the tracebacks of a jaxpr which of its equations one call of a function made.

A traceback does not tell two calls from one place apart. But a call only moves forward through its
code, except in a loop. So where a frame's position goes back, and no loop explains it, the function
has been called again. A backward pass goes through the same frames the other way.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple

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


class Frames(NamedTuple):
    """The two fields of an `Origin`."""

    frames: tuple[Frame, ...] = ()
    stack: tuple[Frame, ...] = ()


def frames_of(stacks: Sequence[Stack], roles: Sequence[Role], outer: Role) -> Iterator[Frames]:
    """For each equation. `outer` is the role of the equation that holds the jaxpr."""
    # An equation that JAX has copied may lack the outer frames, or have none.
    groups = defaultdict(list)
    for stack, role in zip(stacks, roles):
        if stack.root:
            groups[stack.root].append((stack.steps, role))
    usual = max(groups, key=lambda root: len(groups[root]), default=None)
    followers = {root: _followed(group, outer) for root, group in groups.items()}
    frames: tuple[Frame, ...] = ()
    for stack in stacks:
        own = next(followers[stack.root]) if stack.root else Frames()
        frames = own.frames if stack.root is usual else frames
        yield Frames(frames, own.stack)


def _followed(group: Sequence[tuple[tuple[Step, ...], Role]], outer: Role) -> Iterator[Frames]:
    """For equations with one outermost function."""
    first, skipped = group[0][0], _shared_depth([steps for steps, _ in group])
    # Some tracebacks go on beyond the trace of their block.
    in_block = [at for at in range(skipped) if first[at].traces == first[skipped].traces]
    standing = tuple(Frame(_invocation(first, at), *_progress(first[at])) for at in in_block)
    before: tuple[Step, ...] = ()
    frames: tuple[Frame, ...] = ()
    transposes = 0
    for whole, role in group:
        steps, turns = whole[skipped:], role.transposes != transposes
        transposes, backward = role.transposes, role.transposes % 2 == 1
        inside = outer.differentiated or bool(outer.transposes)
        kept = _continued(before, steps, backward, turns, inside)
        calls = [frame.call for frame in frames[:kept]]
        for at in range(kept, len(steps)):
            is_reversed = backward and (inside or steps[at].differentiated)
            calls.append(
                _invocation(whole, skipped + at, calls[-1] if calls else None, is_reversed)
            )
        frames = tuple([Frame(x, *_progress(step)) for x, step in zip(calls, steps)])
        before = steps
        yield Frames(frames, standing + frames)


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
    line, reads = bytecode.line(position), bytecode.variables_in(position)
    return step.place, line, reads, bytecode.tuples, bytecode.action(position).lstrip(".")


def _invocation(
    steps: Sequence[Step], at: int, caller: Invocation | None = None, backward: bool = False
) -> Invocation:
    step = steps[at]
    code = step.bytecode.code
    owner, name = _OWNERS[file_kind(code.co_filename)], _name_of(step.bytecode)
    if owner == "jax" and name.startswith("_"):
        name = caller.name if caller and caller.owner == "jax" else ""
    parameters, is_module = step.bytecode.parameters, code.co_name == "__call__"
    attribute = _attribute(steps[at - 1]) if is_module and at else ""
    return Invocation(
        name, owner, code.co_filename, parameters, is_module, backward, code.co_qualname, attribute
    )


@lru_cache(maxsize=4096)
def _attribute(step: Step) -> str:
    return step.bytecode.action(step.position).partition(".")[2]


@lru_cache(maxsize=1024)
def _name_of(bytecode: Bytecode) -> str:
    *owners, name = bytecode.code.co_qualname.split(".")
    if name == "__call__" and owners:
        words = snake_case(owners[-1])
        return words if len(words) <= _LONGEST_NAME else words.rpartition("_")[2]
    return name if re.fullmatch(r"(?!__)\w+", name) else ""
