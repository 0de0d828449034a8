"""The functions that make a `Program`; `register`; and `jit`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from unjax.errors import warn
from unjax.ir import Function
from unjax.ir.bulk_work import bulk_work
from unjax.program import Program
from unjax.progress import working
from unjax.read.installed import require_jax
from unjax.read.loaded import Loaded
from unjax.read.text import read_text


def trace(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Program:
    """Traces `fn` on arrays, pytrees or `jax.ShapeDtypeStruct`s."""
    reader = _live_reader()
    with working("tracing"):
        live = reader.trace(fn, args, kwargs)
    return Program(live.name, Loaded.of_live(live))


def from_jaxpr(jaxpr: Any, name: str | None = None) -> Program:
    """Takes a `Jaxpr`, a `ClosedJaxpr` or a `jax.stages.Traced`."""
    live = _live_reader().from_jaxpr(jaxpr, name)
    return Program(live.name, Loaded.of_live(live))


def parse(
    text: str | bytes,
    name: str | None = None,
    inputs: Sequence[Any] | None = None,
    jax_version: str | None = None,
    *,
    index: int | None = None,
    axis_sizes: Mapping[str, int] | None = None,
    constraints: Sequence[str] = (),
) -> Program:
    """Reads a printed jaxpr from any JAX release. It needs no JAX.

    `inputs` gives the argument types that an old text lacks, as arrays or as in "f32[8,5]".
    `jax_version` is the release that printed it. `index` picks one of several jaxprs in the text.
    `axis_sizes` gives the size of each named axis that the text uses but does not bind.
    `constraints` are those on its symbolic sizes, such as "length <= 512"; JAX prints none.
    """

    def read(*_: Any) -> Function:
        return read_text(
            text,
            name,
            inputs,
            jax_version,
            index=index,
            axis_sizes=axis_sizes,
            constraints=constraints,
        )

    with bulk_work(), working("reading the text"):
        function = read()
    for message in function.warnings:
        warn(message)
    return Program(function.name, Loaded(read, first=function, text=text))


def sparse_jacobian(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Program:
    """A program that takes what `fn` takes, and gives the nonzeros of its Jacobian by columns.

    The columns are the elements of the first argument, and the rows those of the result, each in
    the order of their leaves. `sparsity` says where the nonzeros belong.
    """
    return _sparse_derivative("jacobian", fn, args, kwargs)


def sparse_hessian(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Program:
    """The same for the upper triangle of the Hessian of a function that gives one number."""
    return _sparse_derivative("hessian", fn, args, kwargs)


def _sparse_derivative(kind: str, fn: Any, args: Any, kwargs: Any) -> Program:
    require_jax(f"`sparse_{kind}`")
    from unjax.sparse.programs import derivative_of

    with working(f"finding the nonzeros of the {kind.title()}"):
        live = derivative_of(kind, fn, args, kwargs)
    return Program(live.name, Loaded.of_live(live))


def register(primitive_name: str, jax_function: Callable[..., Any]) -> None:
    """Teaches every target a primitive that unjax does not know, in live and printed programs.

    `jax_function` gets the primitive's operands, and its parameters as keywords. It must give the
    same results, using JAX operations only.
    """
    require_jax("`register`")
    from unjax.read.live import registered

    registered.register(primitive_name, jax_function)


def jit(
    fn: Callable[..., Any] | None = None,
    static_argnums: int | Sequence[int] | None = None,
    static_argnames: str | Iterable[str] | None = None,
) -> Callable[..., Any]:
    """Like `jax.jit`, but on a CPU the function runs as compiled C, under any transformation.

    On another platform it runs under XLA. So it does if C cannot run it, with one warning.
    """
    if fn is None:
        return partial(jit, static_argnums=static_argnums, static_argnames=static_argnames)
    require_jax("`jit`")
    from unjax.calling.jit import Jitted

    return Jitted(fn, static_argnums, static_argnames)


def _live_reader() -> Any:
    require_jax("reading a live function", "give the printed jaxpr to `unjax.parse`")
    from unjax.read import live

    return live
