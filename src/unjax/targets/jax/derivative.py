"""Writes checkpoints, linear solves and the like, which matter only to `grad` and `vmap`."""

from collections.abc import Sequence
from itertools import compress

from unjax.ir import Atom, Block, Eqn
from unjax.ops.control import split_at
from unjax.ops.derivative import SAVE_PRIMITIVES, LinearRule, Mask, Policy
from unjax.source.expr import Expr, packed, tuple_of
from unjax.source.link import Import
from unjax.source.statements import assign
from unjax.targets.jax.modes import rule_decorators
from unjax.targets.python.functions import local_function, shared_function
from unjax.targets.python.writer import Module, Rule, Writer, pattern_of

_REDUCTIONS = {"all": "jnp.all", "any": "jnp.any", "max": "jnp.max"}


def _policy(module: Module, value: object) -> Expr:
    if not isinstance(value, Policy):
        return module.literal(value)
    if value.name == SAVE_PRIMITIVES:
        return module.helper(value.name)(*map(module.literal, value.args or ()))
    member = module.lib("jax.checkpoint_policies").attr(value.name)
    if value.args is None:
        return member
    keywords = {key: module.literal(item) for key, item in value.keywords}
    return member(*(_policy(module, arg) for arg in value.args), **keywords)


def _behind_a_barrier(writer: Writer, operands: Sequence[Atom], mask: Mask) -> list[Expr]:
    """JAX puts a barrier before a checkpoint that it has differentiated. No argument says so."""
    values = writer.values(operands)
    names = [writer.fresh(atom.name or "saved") for atom in compress(operands, mask)]
    barrier = writer.call("lax.optimization_barrier", packed(list(compress(values, mask))))
    writer.add(assign(packed(names), barrier))
    fresh = iter(names)
    return [next(fresh) if hidden else value for value, hidden in zip(values, mask)]


def _remat(writer: Writer, eqn: Eqn) -> Expr:
    attrs = eqn.attrs
    prevent_cse, policy = attrs["prevent_cse"], attrs["policy"]
    mask = prevent_cse if isinstance(prevent_cse, tuple) else (prevent_cse,) * len(eqn.inputs)
    function = writer.call(
        "jax.checkpoint",
        shared_function(writer, attrs["body"], "recomputed"),
        prevent_cse=None if prevent_cse is True else prevent_cse,
        policy=None if policy is None else _policy(writer.module, policy),
    )
    if attrs["differentiated"] and any(mask):
        return function(*_behind_a_barrier(writer, eqn.inputs, mask))
    return function(*writer.values(eqn.inputs))


def _linear_solve(writer: Writer, eqn: Eqn) -> list[Expr]:
    attrs = eqn.attrs
    for_matvec, _, for_solve, for_transpose, rhs = split_at(eqn.inputs, *attrs["const_lengths"])
    solution, extras = split_at(eqn.outputs, len(rhs))

    def results(values: Sequence[Expr]) -> Expr:
        parts = [packed(part) for part in split_at(values, len(rhs))]
        return tuple_of(parts) if extras else parts[0]

    def solver(key: str, constants: Sequence[Atom]) -> Expr | None:
        groups = [("matvec", 0), ("b", len(rhs))]
        return attrs[key] and local_function(writer, attrs[key], key, constants, groups, results)

    matvec = local_function(writer, attrs["matvec"], "matvec", for_matvec, [("x", len(rhs))])
    alike = writer.module.fingerprints.of_attr
    one_solver = for_solve == for_transpose and alike(attrs["solve"]) == alike(
        attrs["transpose_solve"]
    )
    solve = solver("solve", for_solve)
    transpose = (
        None if attrs["symmetric"] and one_solver else solver("transpose_solve", for_transpose)
    )
    call = writer.call(
        "lax.custom_linear_solve",
        matvec,
        packed(writer.values(rhs)),
        solve,
        transpose_solve=transpose,
        symmetric=attrs["symmetric"] or None,
        has_aux=bool(extras) or None,
    )
    pattern = pattern_of(solution)
    return writer.unpack((pattern, pattern_of(extras)) if extras else pattern, call)


def _with_settings(module: Module, rule: Block, function: Expr) -> Expr:
    for decorator in reversed(rule_decorators(module, rule)):
        function = decorator(function)
    return function


def _linear_call(writer: Writer, eqn: Eqn) -> Expr | None:
    body, module = eqn.attrs["body"], writer.module
    transposes: Sequence[LinearRule] = eqn.attrs["transposes"]
    if not transposes:
        return None
    name = eqn.attrs["name"] or "linear"
    if eqn.attrs["foreign"]:
        rules = {
            rule.produced.index(True): _with_settings(
                module, rule.body, shared_function(writer, rule.body, f"{name}_transpose")
            )
            for rule in transposes
        }
        function = local_function(writer, body, f"{name}_values")
        return writer.call(module.helper("with_transposes"), function, rules, *eqn.inputs)
    ((given, _, transpose),) = transposes
    fixed, linear = split_at(eqn.inputs, sum(given))

    def taking(block: Block, hint: str, last: str, count: int) -> Expr:
        return local_function(writer, block, hint, groups=[("fixed", len(fixed)), (last, count)])

    return module.imported(Import("jax.custom_derivatives", "linear_call"))(
        taking(body, name, "x", len(linear)),
        _with_settings(
            module, transpose, taking(transpose, f"{name}_transpose", "g", len(eqn.outputs))
        ),
        packed(writer.values(fixed)),
        packed(writer.values(linear)),
    )


def _name(writer: Writer, eqn: Eqn) -> Expr:
    function = writer.module.imported(Import("jax.ad_checkpoint", "checkpoint_name"))
    return writer.call(function, *eqn.inputs, eqn.attrs["name"])


def _barrier(writer: Writer, eqn: Eqn) -> Expr:
    return writer.call("lax.optimization_barrier", packed(writer.values(eqn.inputs)))


def _unvmap(writer: Writer, eqn: Eqn) -> Expr:
    reduction = writer.module.lib(_REDUCTIONS[eqn.attrs["reduction"]])
    return writer.call(writer.module.helper("over_batch"), reduction, *eqn.inputs)


def _true_unless_batched(writer: Writer, eqn: Eqn) -> Expr:
    return writer.call(writer.module.helper("true_unless_batched"), *eqn.inputs)


RULES: dict[str, Rule] = {
    "remat2": _remat,
    "custom_linear_solve": _linear_solve,
    "linear_call": _linear_call,
    "name": _name,
    "stop_gradient": lambda writer, eqn: writer.call("lax.stop_gradient", *eqn.inputs),
    "optimization_barrier": _barrier,
    "unvmap": _unvmap,
    "true_unless_batched": _true_unless_batched,
}
