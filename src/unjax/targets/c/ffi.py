"""Makes compiled C a target of XLA's custom calls. The call itself is in `runtime/c/ffi.c`."""

import ctypes
import hashlib
from ctypes import POINTER, c_char_p, c_int64, c_size_t, c_void_p
from functools import cache
from typing import Any

from unjax.targets.c import Built
from unjax.targets.c.build import load_support
from unjax.targets.c.toolchain import user_flags

TARGET = "unjax_call"

# XLA may run a kernel at any time, so the handler forgets none.
_kernels: dict[int, Any] = {}


class _Kernel(ctypes.Structure):
    _fields_ = (
        ("number", c_int64),
        ("entry", c_void_p),
        ("workspace_bytes", c_size_t),
        ("failures", POINTER(c_char_p)),
        ("get_threads", c_void_p),
        ("set_threads", c_void_p),
        ("next", c_void_p),
    )


def register(built: Built) -> int:
    """The number that a call names it by: the same in every process, for JAX's own disk cache."""
    library, plan = built.library, built.interface.schedule
    identity = repr((built.text, user_flags(), plan.memory.workspace_bytes, plan.messages))
    number = int.from_bytes(hashlib.sha256(identity.encode()).digest()[:7])
    messages = [x.encode(errors="replace") for x in plan.messages]
    kernel = _Kernel(
        number,
        ctypes.cast(library.unjax_entry, c_void_p),
        plan.memory.workspace_bytes,
        (c_char_p * len(messages))(*messages),
        *(ctypes.cast(x, c_void_p) for x in _thread_controls(library)),
    )
    handler = _handler()
    if _kernels.setdefault(number, kernel) is kernel:
        handler.unjax_add_kernel(ctypes.byref(kernel))
    return number


def _thread_controls(library: ctypes.CDLL) -> list[Any]:
    """None unless it links OpenMP. As for the library, one that the whole process sees is first."""
    names = ("omp_get_max_threads", "omp_set_num_threads")
    everywhere = ctypes.CDLL(None)
    return [getattr(everywhere, x, getattr(library, x)) for x in names if hasattr(library, x)]


@cache
def _handler() -> ctypes.CDLL:
    import jax

    release = f"-DUNJAX_FOR_JAXLIB={jax.lib.__version__}"  # Another's header needs another build.
    library = load_support("ffi.c", f"-I{jax.ffi.include_dir()}", release)
    jax.ffi.register_ffi_target(TARGET, jax.ffi.pycapsule(library.unjax_handler), platform="cpu")
    return library
