"""The C target: writes a program as one self-contained C function, or builds and loads that."""

import ctypes
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from unjax.decompose.effect import losses
from unjax.errors import UnjaxError, warn
from unjax.ir import Eqn, Function, Type, dtypes
from unjax.ir.sizes import value_at
from unjax.loops.explain import Nest, StoredBuffer, nests_in, stored_buffers
from unjax.loops.lower.context import Backend
from unjax.loops.lower.rules.table import has_rule
from unjax.loops.schedule import Schedule, schedule
from unjax.ops.effect import error_messages
from unjax.ops.elementwise import POINTWISE
from unjax.passes.pipelines import for_c
from unjax.targets.c.build import build_library
from unjax.targets.c.fourier import transform_call
from unjax.targets.c.interface import BANNER, Interface
from unjax.targets.c.load import Kernel, for_any_sizes, load_kernel
from unjax.targets.c.printer import Printer
from unjax.targets.c.products import packing_call, product_call
from unjax.targets.c.routines import routine_call
from unjax.targets.c.runtime import link
from unjax.targets.c.scalars import ELEMENTWISE, can_spell, cost
from unjax.targets.c.waiting import brief_spinning
from unjax.targets.record import Options, Output

_BACKEND = Backend("c", can_spell, cost, routine_call, product_call, packing_call, transform_call)
_LARGEST_COMPILED_CONSTANT = 1024  # Larger ones are handed over in memory, to compile less text.


class Explanation(NamedTuple):
    schedule: Schedule
    nests: list[Nest]
    buffers: list[StoredBuffer]
    workspace_bytes: int


class Built(NamedTuple):
    library: ctypes.CDLL
    text: str
    interface: Interface
    constants: list[Any]  # The arrays that come before the function's own arguments.


def generate(function: Function, options: Options) -> Output:
    return written(function, planned(function), options)


def written(function: Function, plan: Schedule, options: Options) -> Output:
    interface = Interface(function, plan)
    printer = Printer(interface, options)
    definition = printer.definitions()
    if interface.struct:
        definition += "\n" + interface.struct.definition()
    if options.stem is None:
        declarations, companions = interface.declarations(), {}
    elif re.search(r"""["'\\\x00-\x1f]|\?\?""", options.stem):
        raise UnjaxError(
            f"C cannot include a header named {options.stem!r}. Choose a plainer name."
        )
    else:
        declarations, companions = (
            f'#include "{options.stem}.h"\n',
            {".h": interface.header(options.stem)},
        )
    preamble = "\n".join([BANNER, link(definition, interface.name), declarations, ""])
    first = preamble.count("\n")
    lines = {first + at: line for at, line in printer.linked.items()}
    return Output(preamble + definition, companions, tuple(losses(function.body)), lines)


def build_function(
    function: Function,
    plan: Schedule | None = None,
    printer: Callable[[Interface, Options], Printer] = Printer,
) -> Built:
    """Compiles the function for this process, with the entry point of `Interface.entry`."""
    plan = plan or planned(function)
    constants = [b for b in plan.memory.home if b.role == "constant"]
    passed = [b for b in constants if b.size > _LARGEST_COMPILED_CONSTANT]
    interface = Interface(function, plan, passed)
    text = printer(interface, Options()).definitions("static ") + interface.entry()
    with brief_spinning():
        library = build_library(link(text) + text)
    arrays = [b.data.copy() for b in passed if b.data is not None]  # Dense, whatever they were.
    return Built(library, text, interface, arrays)


def load(function: Function, options: Options) -> Callable[..., Sequence[Any]]:
    built = build_function(function)
    for message in losses(function.body):
        warn(message)
    return callable_of(function, built)


def callable_of(function: Function, built: Built) -> Callable[..., Sequence[Any]]:
    library, _, interface, arrays = built
    plan, passed = interface.schedule, [x.buffer for x in interface.arguments[: len(arrays)]]
    inputs = [*(Type(b.dtype, b.shape) for b in passed), *function.body.param_types]
    labels = [argument.label for argument in interface.arguments[: len(inputs)]]

    def kernel_at(values: Mapping[str, int]) -> Kernel:
        given, outputs = ([x.at(values) for x in y] for y in (inputs, function.body.result_types))
        leading = [np.array(list(values.values()), np.int64)] * bool(values)
        given[:0] = [Type(dtypes.I64, x.shape) for x in leading]
        workspace, names = value_at(plan.memory.workspace_bytes, values), ["sizes"] * bool(values)
        kernel = load_kernel(
            library,
            given,
            outputs,
            workspace,
            names + labels,
            interface.failures(),
            error_messages(function.body),
        )
        return partial(kernel, *leading, *arrays) if leading or arrays else kernel

    return for_any_sizes(function, kernel_at) if interface.sizes else kernel_at({})


def explain(function: Function) -> Explanation:
    """The loop nests of the C output, and the arrays that it stores between them."""
    plan = planned(function)
    buffers = list(stored_buffers(plan).values())
    return Explanation(plan, nests_in(plan.body), buffers, plan.memory.workspace_bytes)


def planned(function: Function) -> Schedule:
    return schedule(for_c(function, _can_write), _BACKEND)


def _can_write(eqn: Eqn) -> bool:
    if eqn.op in ELEMENTWISE or eqn.op in POINTWISE:
        return can_spell(eqn)
    if eqn.op == "set_error":
        return not eqn.inputs[0].type.shape
    return has_rule(eqn) or routine_call(eqn) is not None
