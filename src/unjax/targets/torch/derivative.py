"""Functions with derivative rules, checkpoints and linear solves, which autograd is told about."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from unjax.ir import Block, Eqn
from unjax.ops.control import split_at
from unjax.ops.derivative import LinearRule, Mask, ReverseRule
from unjax.passes.dce import eliminate_dead_code
from unjax.source.expr import NONE, Expr, Name, packed, tuple_of
from unjax.source.link import Import
from unjax.source.statements import assign
from unjax.targets.python.functions import define_function, local_function, shared_function
from unjax.targets.python.writer import Module, Rule, Writer


def _positions(mask: Mask) -> tuple[int, ...]:
    return tuple(position for position, flag in enumerate(mask) if flag)


def _spread(mask: Mask, values: Sequence[Expr]) -> Expr:
    waiting = iter(values)
    items = [next(waiting) if is_given else NONE for is_given in mask]
    return packed(items) if mask == (True,) else tuple_of(items)


class _Definition:
    """The function and its rules. A line at the end of the module puts them together."""

    def __init__(self, module: Module, eqn: Eqn, name: Name) -> None:
        self._module, self._eqn, self._name = module, eqn, name
        self._count = len(eqn.outputs)

    def write(self) -> None:
        module, attrs = self._module, self._eqn.attrs
        define_function(module, self._name, attrs["body"])
        args: list[Any] = [attrs["failure"]]
        if attrs["rules"]:
            write: Any = self._tangents if self._eqn.op == "custom_jvp_call" else self._reverse
            args = [{_positions(rule.given): write(rule) for rule in attrs["rules"]}]
            args += [attrs["num_consts"]] * bool(attrs["num_consts"])
        helper = self._eqn.op.removesuffix("_call") if attrs["rules"] else "without_derivative"
        joined = module.helper(helper)(self._name, *map(module.literal, (self._count, *args)))
        module.epilogue.append(assign(self._name, joined))

    def _rule(self, suffix: str, block: Block, results: Callable[[Sequence[Expr]], Expr]) -> Name:
        name = self._module.global_name(f"{self._name.text}_{suffix}")
        define_function(self._module, name, block, results=results)
        return name

    def _tangents(self, rule: LinearRule) -> Name:
        body = rule.body
        only = eliminate_dead_code(Block(body.params, body.eqns, body.results[self._count :]))
        return self._rule("jvp", only, partial(_spread, rule.produced))

    def _reverse(self, rule: ReverseRule) -> tuple[Name, dict[Any, Name]]:
        def results(values: Sequence[Expr]) -> Expr:
            outputs, residuals = split_at(values, self._count)
            return tuple_of([packed(outputs), tuple_of(residuals)])

        return self._rule("fwd", rule.forward, results), {
            _positions(x.given): self._rule("bwd", x.body, partial(_spread, x.produced))
            for x in rule.backward
        }


def _custom_call(writer: Writer, eqn: Eqn) -> Expr:
    module, attrs = writer.module, eqn.attrs
    key = attrs["label"]
    if key is None:
        key = eqn.op, module.fingerprints.of(attrs["body"]), attrs["failure"]
    name = module.once(("name", key), lambda: module.function_name(attrs["name"].strip("_")))
    if attrs["rules"] or attrs["failure"] is not None:
        module.once(("definition", key), _Definition(module, eqn, name).write)
    return name(*writer.values(eqn.inputs))


def _checkpoint(writer: Writer, eqn: Eqn) -> Expr:
    checkpoint = writer.module.imported(Import("torch.utils.checkpoint", "checkpoint"))
    function = shared_function(writer, eqn.attrs["body"], "recomputed")
    return writer.call(checkpoint, function, *eqn.inputs, use_reentrant=False)


def _linear_solve(writer: Writer, eqn: Eqn) -> Expr:
    attrs = eqn.attrs
    operator, _, for_solve, for_transpose, rhs = split_at(eqn.inputs, *attrs["const_lengths"])
    functions = [
        attrs[key] and local_function(writer, attrs[key], key, captured)
        for key, captured in (
            ("matvec", ()),
            ("solve", for_solve),
            ("transpose_solve", for_transpose),
        )
    ]
    helper, extras = writer.module.helper("linear_solve"), len(eqn.outputs) - len(rhs)
    return writer.call(helper, *functions, tuple(operator), tuple(rhs), extras=extras or None)


def _linear_call(writer: Writer, eqn: Eqn) -> Expr:
    name = eqn.attrs["name"] or "linear"
    transposes = {
        _positions(rule.produced): shared_function(writer, rule.body, f"{name}_transpose")
        for rule in eqn.attrs["transposes"]
    }
    function = shared_function(writer, eqn.attrs["body"], f"{name}_values")
    helper = writer.module.helper("linear_call")
    return writer.call(helper, function, len(eqn.outputs), transposes, *eqn.inputs)


def _stop_gradient(writer: Writer, eqn: Eqn) -> Expr:
    x = writer.value(eqn.inputs[0])
    return x.attr("detach")() if eqn.output.type.dtype.is_inexact else x


RULES: dict[str, Rule] = {
    **dict.fromkeys(("custom_jvp_call", "custom_vjp_call"), _custom_call),
    "remat2": _checkpoint,
    "custom_linear_solve": _linear_solve,
    "linear_call": _linear_call,
    "stop_gradient": _stop_gradient,
}
