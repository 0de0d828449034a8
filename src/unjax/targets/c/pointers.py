"""Gives compiled C to other native code, such as SciPy's integrators, as function pointers."""

import ctypes
import dataclasses
from typing import Any

import numpy as np

from unjax.errors import UnjaxError
from unjax.ir import Function, dtypes
from unjax.targets.c import planned
from unjax.targets.c.build import build_library
from unjax.targets.c.interface import Interface
from unjax.targets.c.printer import Printer
from unjax.targets.c.runtime import c_type, link
from unjax.targets.c.waiting import brief_spinning
from unjax.targets.c.wrapping import wrapped_call
from unjax.targets.record import Options

_SCALAR = """
#include <stdlib.h>

double unjax_scalar(int count, double *x) {{
    {result} result;
    void *const workspace = {size} ? malloc({size}) : NULL;
    const int status = count != {count} || ({size} && !workspace) ? -1 : {call};
    free(workspace);
    return status == 0 ? (double)result : (double)NAN;
}}
"""


class Pointers:
    """The constants are compiled in, so that the pointers need nothing from Python."""

    def __init__(self, function: Function) -> None:
        # Under a name of ours it cannot clash with the shim's variables, or a function of libc.
        renamed = dataclasses.replace(function, name="unjax_program")
        self._function, interface = function, Interface(renamed, planned(function))
        self.workspace_size: Any = interface.schedule.memory.workspace_bytes
        text = Printer(interface, Options()).definitions()
        types = (*function.body.param_types, *function.body.result_types)
        self._is_scalar = len(function.body.results) == 1 and all(
            not (x.shape or x.ref) and x.dtype in (dtypes.F32, dtypes.F64) for x in types
        )
        if self._is_scalar:
            text += _scalar_source(interface, function)
        with brief_spinning():
            self._library = build_library(link(text) + text)
        sizes = [ctypes.c_int64] * len(interface.size_names)
        if sizes:
            measure = ctypes.CFUNCTYPE(ctypes.c_size_t, *sizes)
            self.workspace_size = measure((interface.workspace_size, self._library))
        parameters = [
            _scalar_type(x.buffer.dtype.numpy) if x.buffer.is_scalar_input else ctypes.c_void_p
            for x in interface.arguments
        ]
        prototype = ctypes.CFUNCTYPE(ctypes.c_int, *sizes, *parameters, ctypes.c_void_p)
        self.general = prototype((interface.name, self._library))

    def scalar(self) -> Any:
        body = self._function.body
        if not self._is_scalar:
            given, got = (", ".join(map(str, x)) for x in (body.param_types, body.result_types))
            raise UnjaxError(
                f"`scalar_pointer` needs a function from floats to one float, and "
                f"{self._function.name} goes from ({given}) to ({got}). Use `pointer`."
            )
        prototype = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_int, ctypes.POINTER(ctypes.c_double))
        return prototype(("unjax_scalar", self._library))


def _scalar_source(interface: Interface, function: Function) -> str:
    types = function.body.param_types
    values = [f"({c_type(type.dtype)})x[{at}]" for at, type in enumerate(types)]
    return _SCALAR.format(
        result=c_type(function.body.result_types[0].dtype),
        size=interface.schedule.memory.workspace_bytes,
        count=len(types),
        call=wrapped_call(interface.name, [*values, "&result", "workspace"]),
    )


def _scalar_type(dtype: np.dtype[Any]) -> Any:
    """That of a parameter that is passed by value. A type that C lacks goes as its bits."""
    if dtype.kind == "c":
        raise UnjaxError("ctypes cannot pass a complex scalar. Trace it with the shape (1,).")
    is_native = dtype.kind in "biu" or dtype in (np.float32, np.float64)
    return np.ctypeslib.as_ctypes_type(dtype if is_native else np.dtype(f"u{dtype.itemsize}"))
