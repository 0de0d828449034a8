"""What `Program.compile` gives: a callable that can be pickled, and for C has function pointers."""

import functools
from collections.abc import Callable
from typing import Any

from unjax import pickling
from unjax.calling import with_signature
from unjax.calling.references import with_references
from unjax.read.loaded import Loaded
from unjax.targets.record import Target, find_target


class Compiled(functools.partial[Any]):
    """A `partial` with nothing bound, since that is called with no step through Python."""

    _loaded: Loaded
    _target: Target
    _optimize: bool

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self._pickled, self._target.name, self._optimize)

    def __copy__(self) -> "Compiled":
        return self

    def __deepcopy__(self, memo: Any) -> "Compiled":
        return self

    def __repr__(self) -> str:
        return f"<{self.func.__name__}, compiled by unjax for {self._target.title}>"

    @functools.cached_property
    def _pickled(self) -> bytes:
        return pickling.dumps(self._loaded, (self._target.keeps_rules,), weights=False)


class CompiledC(Compiled):
    @property
    def pointer(self) -> Any:
        """The function that the saved header declares, as a `ctypes` function pointer."""
        return self._pointers.general

    @property
    def workspace_size(self) -> Any:
        """The bytes of scratch memory that `pointer` takes last, or a function of the sizes."""
        return self._pointers.workspace_size

    @property
    def scalar_pointer(self) -> Any:
        """A function of scalars as `double (int, double *)`, for `scipy.LowLevelCallable`."""
        return self._pointers.scalar()

    @functools.cached_property
    def _pointers(self) -> Any:
        from unjax.targets.c.pointers import Pointers

        return Pointers(self._loaded.function())


def compile_function(loaded: Loaded, target: Target, optimize: bool) -> Callable[..., Any]:
    if target.holds_weights:
        target.require_library()
        from unjax.compiled_model import CompiledModel

        return CompiledModel(loaded, target, optimize)
    function = loaded.function(target.keeps_rules)
    flat = with_references(loaded, function, target, target.load(function, optimize))
    call = with_signature(loaded, function, flat)
    compiled = (CompiledC if target.language == "c" else Compiled)(call)
    vars(compiled).update(vars(call), __name__=call.__name__, __qualname__=call.__name__)
    compiled._loaded, compiled._target, compiled._optimize = loaded, target, optimize
    return compiled


# A pool sends the function along with every task.
@functools.lru_cache(maxsize=8)
def _unpickled(data: bytes, target: str, optimize: bool) -> Callable[..., Any]:
    return compile_function(pickling.loads(data), find_target(target), optimize)
