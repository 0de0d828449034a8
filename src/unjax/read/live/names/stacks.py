"""Finds the calls and assignments in progress, such as `y = f(x)`, in an equation's traceback."""

import os
from functools import cache, lru_cache
from types import CodeType
from typing import Any, NamedTuple

from unjax.read.live.frames import HIDDEN, USER, file_kind
from unjax.read.live.names.bytecode import Bytecode, variables_of

_DIFFERENTIATION = os.path.join("interpreters", "ad.py")
# JAX's functions that say more by their names than by their equations.
_FORMULAS = tuple(os.path.join("jax", "_src", name) for name in ("nn", "scipy", "ops"))
# A library calls nearly anything by these names.
_VAGUE = frozenset(
    (
        *("x", "y", "z", "a", "b", "v", "_", "out", "outs", "output", "outputs", "inputs", "args"),
        *("ans", "res", "ret", "result", "results", "tmp", "val", "value", "values", "carry"),
    )
)


class Assignment(NamedTuple):
    """An instruction whose value goes to variables."""

    place: int  # Stands for the instruction and all the calls that led to it.
    names: tuple[str, ...]
    is_tuple: bool
    iterates: bool  # The instruction is the unpacking itself, which may compute the items.
    by_user: bool
    differentiated: bool  # It runs inside `grad` or the like.


class Step(NamedTuple):
    """One frame of a traceback."""

    bytecode: Bytecode
    position: int
    place: int
    differentiated: bool
    traces: int  # How many traces were in progress.


class Stack(NamedTuple):
    assignments: tuple[Assignment, ...] = ()  # From the outside in.
    place: int = -1  # Of the innermost frame that is not JAX's own.
    root: Bytecode | None = None  # The outermost such frame.
    steps: tuple[Step, ...] = ()  # Those frames, and the ones of JAX's formulas.


class Stacks:
    """Reads tracebacks, each only once. Code objects are known by identity: hashing one is slow."""

    def __init__(self) -> None:
        self._stacks: dict[Any, Stack] = {None: Stack()}
        self._bytecodes: dict[int, Bytecode] = {}
        self._places: dict[tuple[int, int, int], tuple[int, Assignment | None]] = {}

    def of(self, traceback: Any) -> Stack:
        stack = self._stacks.get(traceback)
        if stack is None:
            stack = self._stacks[traceback] = self._read(*traceback.raw_frames())
        return stack

    def _read(self, codes: list[CodeType], offsets: list[int]) -> Stack:
        assignments: list[Assignment] = []
        steps: list[Step] = []
        place, root, differentiated, traces = -1, None, False, 0
        for code, offset in zip(reversed(codes), reversed(offsets)):
            kind = file_kind(code.co_filename)
            if kind == HIDDEN and not _is_formula(code.co_filename):
                differentiated |= code.co_filename.endswith(_DIFFERENTIATION)
                traces += code.co_name.startswith("trace_to_jaxpr")
                continue
            if id(code) not in self._bytecodes:
                self._bytecodes[id(code)] = _bytecode(id(code), code)
            bytecode = self._bytecodes[id(code)]
            position = bytecode.position(offset)
            key = steps[-1].place if steps else -1, id(code), position
            if key not in self._places:
                number = len(self._places)
                found = _assignment(bytecode, position, number, kind == USER, differentiated)
                self._places[key] = number, found
            number, assignment = self._places[key]
            steps.append(Step(bytecode, position, number, differentiated, traces))
            if kind != HIDDEN:
                root, place = root or bytecode, number
                assignments += [assignment] if assignment else []
        return Stack(tuple(assignments), place, root, tuple(steps))


@cache
def _is_formula(file: str) -> bool:
    return any(folder + os.sep in file for folder in _FORMULAS)


@lru_cache(maxsize=1024)
def _bytecode(identity: int, code: CodeType) -> Bytecode:
    """Each derivative rule has a reader of its own, and they see the same frames."""
    return Bytecode(code)


def _assignment(
    bytecode: Bytecode, position: int, place: int, by_user: bool, differentiated: bool
) -> Assignment | None:
    pattern = bytecode.target(position)
    names = variables_of(pattern)
    if not by_user:
        names = ["_" if name in _VAGUE or len(name) < 2 else name.strip("_") for name in names]
    if all(name == "_" for name in names):
        return None
    is_tuple, iterates = isinstance(pattern, tuple), bytecode.unpacks(position)
    return Assignment(place, tuple(names), is_tuple, iterates, by_user, differentiated)
