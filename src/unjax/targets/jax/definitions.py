"""`custom_jvp`, `custom_vjp` and `custom_vmap` functions, at the top of the module.

A function with one rule for all its operands is written as a person would write it. With several,
a helper picks the rule by the positions of the operands that are perturbed or batched.
"""

from collections.abc import Callable, Sequence
from typing import Any

from unjax.ir import Block, Eqn, Type, Var
from unjax.ops.control import split_at
from unjax.ops.derivative import SAMPLE_BATCH_SIZES, BatchRule, LinearRule, Mask, ReverseRule
from unjax.ops.effect import Callback
from unjax.source.expr import (
    NONE,
    TRUE,
    Binary,
    Constant,
    Expr,
    Name,
    lambda_of,
    packed,
    starred,
    tuple_of,
)
from unjax.source.link import Import
from unjax.source.statements import FunctionDef, assign, evaluate, returning
from unjax.source.template import Template, differs, merged
from unjax.targets.jax.modes import rule_decorators
from unjax.targets.python.callbacks import callback_name
from unjax.targets.python.definitions import call_rule
from unjax.targets.python.functions import define_function, with_sizes
from unjax.targets.python.writer import Module, Rule, Writer


def _positions(mask: Mask) -> tuple[int, ...]:
    return tuple(position for position, flag in enumerate(mask) if flag)


def _is_for_all(rules: Sequence[Any], types: Sequence[Type], skip: int = 0) -> bool:
    """Whether there is one rule, and it is for everything that can be perturbed."""
    wanted = tuple(at >= skip and x.dtype.is_inexact and not x.ref for at, x in enumerate(types))
    return len(rules) == 1 and rules[0].given == wanted


def _padded(block: Block, mask: Mask, types: Sequence[Type]) -> Block:
    """The block with an unused parameter wherever the mask of its last ones is false."""
    fixed, last = split_at(block.params, len(block.params) - sum(mask))
    waiting = iter(last)
    params = [next(waiting) if given else Var(type) for given, type in zip(mask, types)]
    return Block((*fixed, *params), block.eqns, block.results)


def _spread(values: Sequence[Expr], mask: Mask, blank: Callable[[int], Expr]) -> list[Expr]:
    waiting = iter(values)
    return [next(waiting) if given else blank(at) for at, given in enumerate(mask)]


class _Definition:
    def __init__(self, module: Module, eqn: Eqn, name: Name) -> None:
        self.module, self.eqn, self.name = module, eqn, name
        self.body: Block = eqn.attrs["body"]
        self.rules: Sequence[Any] = eqn.attrs["rules"]
        self.skip: int = eqn.attrs["num_consts"]

    def write(self) -> Expr:
        decorator, write_rules = {
            "custom_jvp_call": ("jax.custom_jvp", self._jvps),
            "custom_vjp_call": ("jax.custom_vjp", self._vjps),
            "custom_vmap_call": ("jax.custom_batching.custom_vmap", self._vmaps),
        }[self.eqn.op]
        define_function(self.module, self.name, self.body, decorators=[self.module.lib(decorator)])
        write_rules()
        return self.name

    def _run(self, function: Expr, *args: Any) -> None:
        self.module.definitions.append(evaluate(function(*map(self.module.literal, args))))

    def _attach(self, helper: str, rules: dict[Any, Any]) -> None:
        self._run(self.module.helper(helper), self.name, rules, *[self.skip] * bool(self.skip))

    def _raising(self) -> Expr:
        return self.module.helper("raising")(Constant(self.eqn.attrs["failure"]))

    def _rule_name(self, suffix: str) -> Name:
        return self.module.global_name(f"{self.name.text}_{suffix}")

    def _jvps(self) -> None:
        if not self.rules:
            self._run(self.name.attr("defjvp"), self._raising())
        elif _is_for_all(self.rules, self.body.param_types, self.skip) and (
            self.rules[0].produced == tuple(x.dtype.is_inexact for x in self.body.result_types)
        ):
            self._jvp(self.rules[0], [self.name.attr("defjvp")])
        else:
            self._attach("define_jvps", {_positions(x.given): self._jvp(x) for x in self.rules})

    def _jvp(self, rule: LinearRule, decorators: Sequence[Expr] = ()) -> Expr:
        writer, count = Writer(self.module, self.module.new_scope()), len(rule.given)
        block = _padded(rule.body, rule.given, self.body.param_types)
        params, uses = (
            [writer.fresh("primals"), writer.fresh("tangents")],
            block.use_counts().keys() | with_sizes(block.params[:count]),
        )
        args: list[Expr] = []
        for param, group, hint in zip(params, split_at(block.params, count), ("x", "x_dot")):
            names = [writer.fresh(x.name or hint) if x in uses else Name("_") for x in group]
            if any(x in uses for x in group):
                writer.add(assign(tuple_of(names), param))
            args += names

        zero = self.module.imported(Import("jax.custom_derivatives", "zero_from_primal"))

        def finish() -> list[Expr]:
            results, tangents = split_at(block.results, len(rule.produced))
            values = [
                writer.value(x) if produced else writer.variable(x)
                for x, produced in zip(results, rule.produced)
            ]
            dots = _spread(
                writer.values(tangents),
                rule.produced,
                lambda at: zero(values[at], symbolic_zeros=None if decorators else TRUE),
            )
            return [packed(values), packed(dots)]

        writer.add(returning(tuple_of(writer.block(block, args, finish))))
        name, pinned = self._rule_name("jvp"), [*decorators, *rule_decorators(self.module, block)]
        self.module.definitions.append(FunctionDef(name, params, writer.statements, pinned))
        return name

    def _vjps(self) -> None:
        if not self.rules:
            return self._run(self.name.attr("defvjp"), self._raising(), self._raising())
        written = {
            _positions(rule.given): (
                self._forward(rule),
                {_positions(back.given): self._backward(back) for back in rule.backward},
            )
            for rule in self.rules
        }
        if _is_for_all(self.rules, self.body.param_types, self.skip) and _is_for_all(
            self.rules[0].backward, self.body.result_types
        ):
            ((forward, backward),) = written.values()
            return self._run(self.name.attr("defvjp"), forward, *backward.values())
        return self._attach("define_vjps", written)

    def _forward(self, rule: ReverseRule) -> Expr:
        def results(values: Sequence[Expr]) -> Expr:
            outputs, residuals = split_at(values, len(self.body.results))
            return tuple_of([packed(outputs), packed(residuals) if residuals else NONE])

        name, settings = self._rule_name("fwd"), rule_decorators(self.module, rule.forward)
        define_function(self.module, name, rule.forward, results=results, decorators=settings)
        return name

    def _backward(self, rule: LinearRule) -> Expr:
        block = _padded(rule.body, rule.given, self.body.result_types)
        count = len(rule.given)
        groups = [("residuals", len(block.params) - count), ("cotangents", count)]
        name = self._rule_name("bwd")
        define_function(
            self.module,
            name,
            block,
            groups,
            lambda values: tuple_of(_spread(values, rule.produced, lambda _: NONE)),
            rule_decorators(self.module, block),
        )
        return name

    def _vmaps(self) -> None:
        written = {_positions(rule.given): self._vmap(rule) for rule in self.rules}
        functions = {case: rule for case, rule in written.items() if rule is not None}
        if not written or len(functions) < len(written):
            return self._run(self.name.attr("def_vmap"), self._vmap_hook())
        self.module.definitions += functions.values()
        if len(self.body.params) == 1:
            functions[0,].decorators = [self.name.attr("def_vmap"), *functions[0,].decorators]
            return None
        return self._attach("define_vmaps", {case: rule.name for case, rule in functions.items()})

    def _vmap_hook(self) -> Expr:
        live = self.eqn.attrs["rule"] or Callback(f"{self.name.text}_vmap")
        hook, args = callback_name(self.module, live, self.eqn.origin.place), starred(Name("args"))
        return lambda_of([args], hook(args))  # The hook may be replaced after this line has run.

    def _vmap(self, rule: BatchRule) -> FunctionDef | None:
        name, batched = self._rule_name("vmap"), packed(list(map(Constant, rule.produced)))
        versions = []
        for block in rule.bodies:
            writer = Writer(self.module, self.module.new_scope())
            params = [writer.fresh(hint) for hint in ("axis_size", "in_batched")]
            params += [writer.fresh(param.name or "x") for param in block.params]
            writer.add(returning(tuple_of([packed(writer.block(block, params[2:])), batched])))
            versions.append(FunctionDef(name, params, writer.statements))
        function = _for_any_size(versions)
        if function is not None:
            function.decorators = rule_decorators(self.module, rule.bodies[0])
        return function


def _for_any_size(versions: Sequence[FunctionDef]) -> FunctionDef | None:
    """Merges the versions of a rule for the sample batch sizes, where multiples differ."""
    templates, size = [Template([x], ()) for x in versions], versions[0].params[0]
    if len({template.key for template in templates}) > 1:
        return None
    multiples: dict[int, Expr] = {}
    for column in filter(differs, zip(*(template.holes for template in templates))):
        literals = [hole.literal for hole in column]
        values: list[Any] = [getattr(literal, "value", None) for literal in literals]
        factor = values[0] // SAMPLE_BATCH_SIZES[0] if type(values[0]) in (int, float) else 0
        if values != [factor * sample for sample in SAMPLE_BATCH_SIZES]:
            return None
        scale = Constant(factor)
        multiples[id(column[0])] = size if scale.text == "1" else Binary(scale, "*", size)
    (function,) = merged(templates, lambda column: multiples[id(column[0])])
    assert isinstance(function, FunctionDef)
    return function


def _call(writer: Writer, eqn: Eqn) -> Expr:
    module, attrs = writer.module, eqn.attrs
    if attrs["label"] is None and attrs["failure"] is None:
        return call_rule(writer, eqn)
    key = attrs["label"]
    if key is None:
        key = eqn.op, module.fingerprints.of(attrs["body"]), attrs["failure"], attrs.get("rule")
    name = module.once(("name", key), lambda: module.global_name(attrs["name"].strip("_")))
    assert isinstance(name, Name)
    if attrs["rules"] or attrs["failure"] is not None:
        module.once(("definition", key), _Definition(module, eqn, name).write)
    return name(*writer.values(eqn.inputs))


RULES: dict[str, Rule] = dict.fromkeys(
    ("custom_jvp_call", "custom_vjp_call", "custom_vmap_call"), _call
)
