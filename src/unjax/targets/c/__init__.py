"""The C target: a whole program as one function of fused loops, with no runtime."""

import re
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from unjax.decompose.effect import losses
from unjax.errors import UnjaxError, UnjaxWarning
from unjax.ir import Function, Type
from unjax.loops import Backend, Schedule, has_rule, prepare, schedule
from unjax.loops.explain import FusionGroup, StoredBuffer, fusion_groups, stored_buffers
from unjax.passes import eliminate_dead_code, simplify
from unjax.passes.masks import select_by_masks
from unjax.passes.rounding import keep_excess_precision
from unjax.targets.base import Options, Output
from unjax.targets.c.interface import BANNER, Interface
from unjax.targets.c.library import library_call
from unjax.targets.c.load import load_kernel
from unjax.targets.c.lowering import lower_for_c
from unjax.targets.c.printer import Printer
from unjax.targets.c.runtime import link
from unjax.targets.c.scalars import can_spell, cost
from unjax.targets.c.waiting import brief_spinning

_BACKEND = Backend("c", can_spell, cost, library_call)
_LARGEST_COMPILED_CONSTANT = 1024  # `load` hands larger ones over in memory, to compile less text.


class Explanation(NamedTuple):
    groups: list[FusionGroup]
    buffers: list[StoredBuffer]
    workspace_bytes: int


def generate(function: Function, options: Options) -> Output:
    interface = Interface(function, _schedule(function))
    printer = Printer(interface, options)
    definition = printer.definitions()
    if options.stem is None:
        declarations, companions = interface.declarations(), {}
    elif re.search(r"""["'\\\x00-\x1f]|\?\?""", options.stem):
        raise UnjaxError(
            f"C cannot include a header named {options.stem!r}. Choose a plainer name."
        )
    else:
        declarations, companions = f'#include "{options.stem}.h"\n', {".h": interface.header()}
    preamble = "\n".join([BANNER, link(definition), declarations, ""])
    first = preamble.count("\n") + 1
    lines = {first + line: sources for line, sources in printer.sources.items()}
    return Output(preamble + definition, companions, tuple(losses(function.body)), lines)


def load(function: Function, options: Options) -> Callable[..., Sequence[Any]]:
    planned = _schedule(function)
    constants = [b for b in planned.memory.home if b.role == "constant"]
    passed = [b for b in constants if b.size > _LARGEST_COMPILED_CONSTANT]
    interface = Interface(function, planned, passed)
    text = Printer(interface, options).definitions("static ") + interface.entry()
    for message in losses(function.body):
        warnings.warn(message, UnjaxWarning, stacklevel=2)
    inputs = [*(Type(b.dtype, b.shape) for b in passed), *function.body.param_types]
    labels = [argument.label for argument in interface.arguments[: len(inputs)]]
    outputs, workspace = function.body.result_types, planned.memory.workspace_bytes
    with brief_spinning():
        kernel = load_kernel(
            link(text) + text, inputs, outputs, workspace, labels, planned.messages
        )
    arrays = [b.data.copy() for b in passed if b.data is not None]  # Dense, whatever they were.
    return partial(kernel, *arrays) if arrays else kernel


def explain(function: Function) -> Explanation:
    """The loop nests of the C output, and the arrays that it stores between them."""
    planned = _schedule(function)
    buffers = list(stored_buffers(planned).values())
    return Explanation(fusion_groups(planned), buffers, planned.memory.workspace_bytes)


def _schedule(function: Function) -> Schedule:
    block = keep_excess_precision(simplify(select_by_masks(function.body), cpu=True))
    block = simplify(lower_for_c(block, has_rule), cpu=True)
    return schedule(eliminate_dead_code(prepare(block)), _BACKEND)
