"""Finds in Python bytecode which variable receives the result of a call: `y` in `y = f(x)`.

Bytecode says so even where the source is missing or has changed, as in a notebook. Whatever is not
understood here gives no name.
"""

import dis
import sys
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

# A variable, or a tuple of patterns. None stands for any other target, such as `x[0]`.
Pattern = str | tuple[Any, ...] | None

_STORES = frozenset(("STORE_FAST", "STORE_DEREF", "STORE_NAME", "STORE_GLOBAL"))
_IDLE = frozenset(("EXTENDED_ARG", "NOP", "NOT_TAKEN", "KW_NAMES"))
# These leave the stack higher, and yet they use what was on top.
_USE_THE_TOP = frozenset(("LOAD_ATTR", "LOAD_METHOD", "LOAD_SPECIAL", "UNPACK_EX", "BEFORE_WITH"))
_OF_ARRAYS = frozenset(dir(np.ndarray)) | {"at"}
_NULL_FROM_CALLEE = 1 if sys.version_info >= (3, 13) else -1  # Where a call pushes its NULL.
_FARTHEST = 200  # Instructions between a value and its assignment.


class _Step(NamedTuple):
    name: str
    argument: Any
    effect: int  # On the height of the stack.


class Bytecode:
    def __init__(self, code: CodeType) -> None:
        self.code = code
        self.parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        self._offsets: list[int] = []
        self._steps: list[_Step] = []
        self._spans: list[dis.Positions | None] = []
        for instruction in dis.get_instructions(code):
            for step in _simple_steps(instruction):
                self._offsets.append(instruction.offset)
                self._steps.append(step)
                self._spans.append(instruction.positions)

    def position(self, offset: int) -> int:
        """One number for all the offsets that a frame may report during an instruction."""
        at = bisect_right(self._offsets, offset) - 1
        return at + (self._steps[at].name == "PRECALL")

    def line(self, position: int) -> int | None:
        span = self._spans[position]
        return span.lineno if span else None

    def action(self, position: int) -> str:
        """What the instruction does: `/` in `x / y`, `f` in `f(x)` and `.log` in `jnp.log(x)`."""
        own, call = self._steps[position], self._spans[position]
        if not own.name.startswith("CALL"):
            return own.argument.removesuffix("=") if own.name == "BINARY_OP" else ""
        for at in range(position - 1, max(position - _FARTHEST, -1), -1):
            span, (name, argument, _) = self._spans[at], self._steps[at]
            starts_the_call = call and span and span != call and span[::2] == call[::2]
            if starts_the_call and name not in ("PUSH_NULL", "LOAD_CONST"):  # Or the keywords.
                is_named = name.startswith("LOAD_") and isinstance(argument, str)
                return "." * (name in ("LOAD_ATTR", "LOAD_METHOD")) + argument if is_named else ""
        return ""

    def in_one_loop(self, first: int, second: int) -> bool:
        low, high = sorted((self._offsets[first], self._offsets[second]))
        return any(start <= low and high <= end for start, end in self._loops)

    @cached_property
    def _loops(self) -> list[tuple[int, int]]:
        """The jump back from an exception's handler comes after the last `return`, and is none."""
        returns = [at for at, step in enumerate(self._steps) if step.name.startswith("RETURN")]
        steps = list(zip(self._steps, self._offsets))[: max(returns, default=None)]
        return [(step.argument, end) for step, end in steps if "_BACKWARD" in step.name]

    def variables_in(self, position: int) -> tuple[str, ...]:
        """Those that the expression which ends here reads as a whole, as it would an array."""
        span = self._spans[position]
        found: list[str] = []
        for at in reversed(range(max(position - _FARTHEST, 0), position)):
            start, (name, variable, _) = self._spans[at], self._steps[at]
            if name in _STORES or not span or (start and _ends_before(start, span)):
                break
            loads = name.startswith(("LOAD_FAST", "LOAD_DEREF"))
            if loads and variable != "self" and self._is_whole(at):
                found.append(variable)
        return tuple(dict.fromkeys(reversed(found)))

    def _is_whole(self, load: int) -> bool:
        """Not so for `f` in `f(x)`, nor for `params` in `params["w"]` or `params.w`."""
        name, argument, _ = self._steps[load + 1]
        if name in ("LOAD_ATTR", "LOAD_METHOD"):
            return argument in _OF_ARRAYS
        is_key = name == "LOAD_CONST" and isinstance(argument, str)
        is_keyed = is_key and self._steps[load + 2].name.startswith("BINARY_")
        return not is_keyed and self._steps[load + _NULL_FROM_CALLEE].name != "PUSH_NULL"

    def unpacks(self, position: int) -> bool:
        return self._steps[position].name == "UNPACK_SEQUENCE"

    def target(self, position: int) -> Pattern:
        """Follows the result of an instruction on the stack, until something takes it."""
        if self.unpacks(position):
            return self._pattern(position)[0]
        above, at = 0, position
        for _ in range(_FARTHEST):
            at += 1
            if at >= len(self._steps) - 1:
                return None
            name, argument, effect = self._steps[at]
            if not above and (name in _STORES or name == "UNPACK_SEQUENCE"):
                return self._pattern(at)[0]
            if name == "JUMP_FORWARD":
                at = bisect_right(self._offsets, argument - 1) - 1
            elif name == "SWAP":
                above = {0: argument - 1, argument - 1: 0}.get(above, above)
            elif name == "BUILD_TUPLE" and self._steps[at + 1][:2] == ("UNPACK_SEQUENCE", argument):
                above, at = (argument - 1 - above if above < argument else above), at + 1
            elif name in _STORES:
                above -= 1
            elif above + effect > 0 and (above or name not in _USE_THE_TOP) and _goes_on(name):
                above += 0 if name == "COPY" and not above and argument == 1 else effect
            else:
                return None
        return None

    def _pattern(self, at: int) -> tuple[Pattern, int]:
        """The target that starts here, and the position after it."""
        name, argument, _ = self._steps[at]
        if name != "UNPACK_SEQUENCE":
            return (argument if name in _STORES else None), at + 1
        items: list[Pattern] = []
        at += 1
        for _ in range(argument):
            item, at = self._pattern(at)
            if item is None:
                return None, at
            items.append(item)
        return tuple(items), at

    @cached_property
    def tuples(self) -> tuple[tuple[str, ...], ...]:
        """The tuples of variables that it assigns to, at any depth."""
        patterns = (self._pattern(at)[0] for at in range(len(self._steps)) if self.unpacks(at))
        flat = (x for x in patterns if isinstance(x, tuple) and all(type(y) is str for y in x))
        return tuple(flat)

    @cached_property
    def unpacked_arguments(self) -> dict[str, str]:
        """The parts of arguments, such as "state[0]", that `mean, cov = state` gives names."""
        waiting = set(self.code.co_varnames[: self.code.co_argcount])
        names: dict[str, str] = {}
        for at, (name, variable, _) in enumerate(self._steps[:-1]):
            if name in _STORES:
                waiting.discard(variable)
            elif name.startswith("LOAD_FAST") and variable in waiting and self.unpacks(at + 1):
                names |= _labelled(self._pattern(at + 1)[0], variable)
        return names


def _ends_before(first: dis.Positions, second: dis.Positions) -> bool:
    end = first.end_lineno or 0, first.end_col_offset or 0
    return first.col_offset is not None and end <= (second.lineno or 0, second.col_offset or 0)


def _goes_on(name: str) -> bool:
    return "JUMP" not in name and not name.startswith(("RETURN", "RAISE", "FOR_ITER", "YIELD"))


def _simple_steps(instruction: dis.Instruction) -> Iterator[_Step]:
    """Since Python 3.13 one instruction may load or store two variables."""
    name = instruction.opname
    argument = instruction.argrepr if name == "BINARY_OP" else instruction.argval
    if name.count("_FAST") == 2:
        verbs = [word for word in name.split("_") if word in ("LOAD", "STORE")]
        for verb, variable in zip(verbs, argument):
            yield _Step(f"{verb}_FAST", variable, 1 if verb == "LOAD" else -1)
    elif name not in _IDLE:
        yield _Step(name, argument, dis.stack_effect(instruction.opcode, instruction.arg))


def _labelled(pattern: Pattern, label: str) -> dict[str, str]:
    if not isinstance(pattern, tuple):
        return {label: pattern} if pattern and pattern != "_" else {}
    parts = (_labelled(item, f"{label}[{at}]") for at, item in enumerate(pattern))
    return {key: name for part in parts for key, name in part.items()}


def variables_of(pattern: Pattern) -> list[str]:
    if isinstance(pattern, tuple):
        return [name for item in pattern for name in variables_of(item)]
    return [pattern] if pattern else []
