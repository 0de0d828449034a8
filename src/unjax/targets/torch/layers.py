"""Layers as `torch.nn.functional` has them, and the default generator's steps."""

from typing import Any

from unjax.evaluate.terms import unless
from unjax.ir import Eqn, Shape
from unjax.source.expr import Constant, Expr, Slice, unary
from unjax.targets.python.writer import Rule, Writer
from unjax.targets.torch.helpers import helper_call
from unjax.targets.torch.making import number


def _each(values: Shape, default: int | None = None) -> Any:
    """One number where all axes have it."""
    return unless(values[0], default) if len(set(values)) == 1 else values


def _convolution(writer: Writer, eqn: Eqn) -> Expr:
    attrs = eqn.attrs
    return writer.call(
        f"F.conv{'_transpose' * attrs['transposed']}{len(attrs['strides'])}d",
        *eqn.inputs,
        stride=_each(attrs["strides"], 1),
        padding=_each(attrs["padding"], 0),
        dilation=_each(attrs["dilation"], 1),
        groups=unless(attrs["groups"], 1),
    )


def _pool(writer: Writer, eqn: Eqn) -> Expr:
    attrs, kind = eqn.attrs, eqn.attrs["kind"]
    return writer.call(
        f"F.{'max' if kind == 'max' else 'avg'}_pool{len(attrs['window'])}d",
        *eqn.inputs,
        _each(attrs["window"]),
        stride=None if attrs["strides"] == attrs["window"] else _each(attrs["strides"]),
        padding=_each(attrs["padding"], 0),
        divisor_override=1 if kind == "sum" else None,
    )


def _normalize(writer: Writer, eqn: Eqn) -> Expr:
    (first, *others), attrs = eqn.inputs, eqn.attrs
    x, bias = writer.variable(first), None
    if others and not attrs["scaled"]:
        bias = others.pop()
    shape = x.attr("shape").index(Slice(unary("-", Constant(attrs["rank"]))))
    function = "F.layer_norm" if attrs["centred"] else "F.rms_norm"
    return writer.call(function, x, shape, *others, bias=bias, eps=number(writer, attrs["epsilon"]))


def _attention(writer: Writer, eqn: Eqn) -> Expr:
    causal, scale = eqn.attrs["causal"] or None, eqn.attrs["scale"]
    return writer.call("F.scaled_dot_product_attention", *eqn.inputs, is_causal=causal, scale=scale)


def _threefry(writer: Writer, eqn: Eqn) -> Expr:
    helper, shape = writer.module.helper(f"random_{eqn.attrs['kind']}"), eqn.attrs["shape"]
    return writer.call(helper, *eqn.inputs, *[shape] * (shape is not None))


RULES: dict[str, Rule] = {
    "linear": lambda writer, eqn: writer.call("F.linear", *eqn.inputs),
    "convolution": _convolution,
    "pool": _pool,
    "normalize": _normalize,
    "attention": _attention,
    "threefry": _threefry,
    **dict.fromkeys(("lstm", "threefry2x32"), helper_call),
    # They go when keys become their data.
    **dict.fromkeys(
        ("random_wrap", "random_unwrap"), lambda writer, eqn: writer.values(eqn.inputs)
    ),
}
