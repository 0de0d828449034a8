"""JAX's functions for which PyTorch has one with the same values and gradients."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from unjax.ir import Const, Eqn, Type, dtypes
from unjax.ir.sizes import may_be_empty
from unjax.ops.jax_call import JaxCall, Operand
from unjax.passes.jax_calls import Writable
from unjax.passes.layers.matching import is_float
from unjax.source.expr import Binary, Expr
from unjax.targets.python.writer import Rule, Writer

Options = Mapping[str, Any]


class _Twin(NamedTuple):
    """`keywords` turns JAX's into PyTorch's, given the first operand's type. None refuses them."""

    function: str
    keywords: Callable[[Options, Type], Options | None] = lambda given, _: None if given else {}
    tensors: int = 1  # How many of the arguments must be.


def _along_one_axis(given: Options, type: Type) -> Options | None:
    axis = given.get("axis", -1)
    return {"dim": axis} if type.ndim and isinstance(axis, int) and "where" not in given else None


def _reduced(given: Options, type: Type, **more: Any) -> Options | None:
    if not type.ndim or may_be_empty(type.shape) or given.get("axis") == () or "ddof" in given:
        return None
    everything = tuple(range(type.ndim)) if type.ndim > 1 else 0
    axis = everything if given.get("axis") is None else given["axis"]
    return {"dim": axis, **more, "keepdim": given.get("keepdims")}


def _softplus(_: Options, type: Type) -> Options:
    """Beyond its threshold it gives x, which by default is exact only in single precision."""
    return {"threshold": 40 if type.dtype is dtypes.F64 else None}


def _roll(given: Options, _: Type) -> Options:
    return {"dims": given.get("axis")}


_TWINS = {
    **{
        f"jax.nn.{name}": _Twin(f"F.{name}")
        for name in ("relu", "relu6", "silu", "mish", "selu", "elu")
    },
    "jax.nn.log_sigmoid": _Twin("F.logsigmoid"),
    "jax.nn.softplus": _Twin("F.softplus", _softplus),
    "jax.nn.gelu": _Twin("F.gelu", lambda given, _: {} if given else {"approximate": "tanh"}),
    **{f"jax.nn.{x}": _Twin(f"F.{x}", _along_one_axis) for x in ("softmax", "log_softmax", "glu")},
    "jax.nn.logsumexp": _Twin("torch.logsumexp", _reduced),
    "jnp.var": _Twin("torch.var", lambda given, type: _reduced(given, type, correction=0)),
    **{f"jnp.{name}": _Twin(f"torch.{name}") for name in ("isinf", "signbit", "trunc")},
    "jnp.logaddexp": _Twin("torch.logaddexp", tensors=2),
    "jnp.roll": _Twin("torch.roll", _roll),
    "%": _Twin("%"),
}


def _can_write(call: JaxCall, types: Sequence[Type]) -> bool:
    twin, first = _TWINS[call.function], call.args[0]
    tensors, others = call.args[: twin.tensors], call.args[twin.tensors :]
    if not all(isinstance(x, Operand) for x in tensors) or not all(map(is_float, types[:1])):
        return False
    dtype = types[first.position].dtype
    passed = [types[x.position] for x in call.args if isinstance(x, Operand)]
    if any(x.dtype is not dtype for x in passed) or not is_float(passed[0]):
        return False
    is_static = call.function == "%" or not any(isinstance(x, Operand) for x in others)
    return is_static and twin.keywords(dict(call.keywords), passed[0]) is not None


def _call(writer: Writer, eqn: Eqn) -> Expr:
    call: JaxCall = eqn.attrs["call"]

    def spelled(argument: Any) -> Expr:
        if isinstance(argument, Operand):
            return writer.value(eqn.inputs[argument.position])
        return writer.spell(argument.value.item() if isinstance(argument, Const) else argument)

    twin, args = _TWINS[call.function], list(map(spelled, call.args))
    if twin.function == "%":
        return Binary(args[0], "%", args[1])
    keywords = twin.keywords(dict(call.keywords), eqn.inputs[call.args[0].position].type)
    return writer.call(twin.function, *args, **keywords or {})


WRITABLE: Writable = dict.fromkeys(_TWINS, _can_write)
RULES: dict[str, Rule] = {"jax_call": _call}
