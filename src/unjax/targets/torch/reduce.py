"""Reductions, cumulative operations and sorting in PyTorch."""

from collections.abc import Callable

from unjax.errors import CannotExpress
from unjax.evaluate.terms import unless
from unjax.ir import Block, Eqn, dtypes
from unjax.ir.sizes import may_be_empty
from unjax.source.expr import Expr
from unjax.targets.python.functions import local_function
from unjax.targets.python.spelling import axis_argument
from unjax.targets.python.writer import Rule, Writer
from unjax.targets.torch.facts import has_gradient
from unjax.targets.torch.helpers import only_result

_METHODS = {
    "reduce_sum": "sum",
    "reduce_prod": "prod",
    "reduce_max": "amax",
    "reduce_min": "amin",
    "reduce_and": "all",
    "reduce_or": "any",
    "mean": "mean",
}
_CONTROL_FLOW = ("scan", "while", "cond")


def _reduction(writer: Writer, eqn: Eqn) -> Expr:
    kind, axes = eqn.attrs.get("kind", eqn.op), tuple(sorted(eqn.attrs["axes"]))
    x, type = writer.value(eqn.inputs[0]), eqn.inputs[0].type
    if not axes:
        return x
    if kind.startswith("first_"):
        return writer.call(x.attr(kind.removeprefix("first_")), dim=-1).attr("values")
    keepdim = eqn.attrs.get("keepdims") or None
    dim = axis_argument(axes, type.ndim + bool(keepdim)) if not keepdim else axis_argument(axes, 0)
    dim = -1 if keepdim and axes == (type.ndim - 1,) else dim
    widens = kind in ("reduce_sum", "reduce_prod") and type.dtype.is_integer
    dtype = type.dtype if widens and type.dtype is not dtypes.I64 else None
    for each in reversed(dim) if kind == "reduce_prod" and isinstance(dim, tuple) else [dim]:
        x = writer.call(x.attr(_METHODS[kind]), dim=each, keepdim=keepdim, dtype=dtype)
    return x


def _is_plain_extreme(eqn: Eqn) -> bool:
    return not may_be_empty(eqn.inputs[0].type.shape[axis] for axis in eqn.attrs["axes"])


def _arg_extreme(writer: Writer, eqn: Eqn) -> Expr:
    (x,), dtype = eqn.inputs, eqn.output.type.dtype
    dim = axis_argument(eqn.attrs["axes"], x.type.ndim)
    found = writer.call(writer.value(x).attr(eqn.op), dim=dim)
    if dtype is dtypes.I64:
        return found
    return found.attr("int")() if dtype is dtypes.I32 else writer.call(found.attr("to"), dtype)


def _cumulative(writer: Writer, eqn: Eqn) -> Expr:
    x, dim, dtype = writer.value(eqn.inputs[0]), eqn.attrs["axis"], eqn.output.type.dtype

    def turned(x: Expr) -> Expr:
        return writer.call(x.attr("flip"), dim) if eqn.attrs["reverse"] else x

    if eqn.op not in ("cummax", "cummin"):
        stated = dtype if dtype.is_integer and dtype is not dtypes.I64 else None
        method = "logcumsumexp" if eqn.op == "cumlogsumexp" else eqn.op
        return turned(writer.call(turned(x).attr(method), dim=dim, dtype=stated))
    if has_gradient(writer, eqn):
        combine = writer.module.lib(f"torch.{eqn.op[3:]}imum")
        return turned(writer.call(writer.module.helper("running"), combine, turned(x), dim))
    return turned(writer.call(turned(x).attr(eqn.op), dim=dim).attr("values"))


def combiner(writer: Writer, body: Block) -> Expr:
    """A function of scalars, which will be given whole tensors."""
    if any(
        eqn.op in _CONTROL_FLOW or any(x.type.shape for x in eqn.outputs) for eqn in body.walk()
    ):
        raise CannotExpress(
            "its function has a loop, a branch or an array in it",
            "Write the function with `jnp.where` and other elementwise operations.",
        )
    return local_function(writer, body, "combine")


def _reduce(writer: Writer, eqn: Eqn) -> Expr:
    count, dims = len(eqn.outputs), tuple(sorted(eqn.attrs["dimensions"]))
    combine, helper = combiner(writer, eqn.attrs["body"]), writer.module.helper("tree_reduce")
    arrays, initial = list(eqn.inputs[:count]), list(eqn.inputs[count:])
    return only_result(eqn, writer.call(helper, combine, arrays, initial, dims))


def _windows(writer: Writer, eqn: Eqn) -> Expr:
    attrs, helper = eqn.attrs, writer.module.helper("windows_of")
    dilation = unless(attrs["dilation"], (1,) * len(attrs["window"]))
    return writer.call(helper, *eqn.inputs, attrs["window"], attrs["strides"], dilation=dilation)


def _sort(writer: Writer, eqn: Eqn) -> Expr:
    dim, keys = eqn.attrs["dimension"], unless(eqn.attrs["num_keys"], 1)
    if len(eqn.inputs) == 1:
        return writer.call("torch.sort", *eqn.inputs, dim=dim, stable=True).attr("values")
    return writer.call(writer.module.helper("sort_by_keys"), list(eqn.inputs), dim, num_keys=keys)


def _top_k(writer: Writer, eqn: Eqn) -> Expr:
    dim = unless(eqn.attrs["axis"], eqn.inputs[0].type.ndim - 1)
    return writer.call(writer.module.helper("top_k"), *eqn.inputs, eqn.attrs["k"], dim=dim)


RULES: dict[str, Rule] = {
    **dict.fromkeys(("reduction", *_METHODS.keys() - {"mean"}), _reduction),
    **dict.fromkeys(("argmax", "argmin"), _arg_extreme),
    **dict.fromkeys(("cumsum", "cumprod", "cummax", "cummin", "cumlogsumexp"), _cumulative),
    "reduce": _reduce,
    "windows": _windows,
    "sort": _sort,
    "top_k": _top_k,
}
FORMS: dict[str, Callable[[Eqn], bool]] = {
    **dict.fromkeys(("reduce_max", "reduce_min"), _is_plain_extreme),
    **dict.fromkeys(("reduce_and", "reduce_or"), lambda eqn: eqn.output.type.dtype is dtypes.BOOL),
    "sort": lambda eqn: all(x.type.dtype.kind != "k" for x in eqn.inputs),
}
