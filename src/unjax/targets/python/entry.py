"""Writes the main function, with the original's signature, a docstring and its containers."""

from collections.abc import Sequence
from contextlib import nullcontext
from itertools import islice

from unjax.ir import Block, Parameter
from unjax.passes.structure.containers import with_containers, with_last_steps
from unjax.source.expr import (
    KEYWORDS_FOLLOW,
    UNUSED,
    Comprehension,
    Expr,
    Name,
    keyword,
    packed,
    starred,
    tuple_of,
)
from unjax.source.names import parameter_names
from unjax.source.statements import Docstring, FunctionDef, Statement, assign, evaluate, returning
from unjax.targets.python.boundary import Check
from unjax.targets.python.documentation import documentation
from unjax.targets.python.results import returned
from unjax.targets.python.size_checks import checked_sizes
from unjax.targets.python.writer import Module, Writer

_JIT_METHODS = ("lower", "trace", "eval_shape", "clear_cache")


def write_entry(module: Module, block: Block) -> None:
    """`block` is the function's body as the target has prepared it."""
    function = module.function
    names = [Name(name) for name in parameter_names(function)]
    finished = with_last_steps(block, module.unfinished(block))
    main = module.main = with_containers(
        finished, function.parameters, returned(module), passes=module.options.optimize
    )
    module.marks_scopes = not any(x.op == "repeat" or x.attrs.get("role") for x in block.walk())
    writer = Writer(module, module.new_scope([name.text for name in names]))
    first, values, check = len(names) - len(function.call_parameters), list[Expr](names), None
    has_parts = any(x.tree.has("leaf", "object", "static") for x in function.call_parameters)
    if module.checks_arguments and has_parts:
        check = Check(module, block, names[first:])
        values[first:] = _checked(writer, check, names[first:])
        module.require_dtypes(block)
    if module.embeds_weights:
        values[0] = _embedded(writer, names[0])
    with checked_sizes(writer, values) if module.sizes else nullcontext():
        results = writer.block(main, values)
    writer.add(returning(*results))
    own = {name.text: name.text for name in names if name.text != UNUSED.text} | writer.namer.stems
    _define(module, block, names, writer.tidied(writer.statements, own), check)
    module.tidy()


def _embedded(writer: Writer, name: Name) -> Expr:
    module = writer.module
    assert module.function.weights is not None
    stored = module.constants.stored_tree(
        module.function.parameters[0].tree, module.function.weights
    )
    converted = module.as_own_arrays(stored)
    if converted is not stored:
        writer.add(assign(name, converted))
    return stored if converted is stored else name


def _checked(writer: Writer, check: Check, names: Sequence[Name]) -> Sequence[Expr]:
    """Checks the arguments. Gives their names, with `_` for each of which nothing is read."""
    main = writer.module.main
    uses, function = main.use_counts(), writer.module.function
    types = iter(function.body.param_types[function.weight_count :])
    if writer.module.reads_devices and uses.keys().isdisjoint(main.params):
        uses = dict.fromkeys(main.params[:1], 1)
    targets: list[Expr] = []
    for name, param, parameter in zip(names, main.params[-len(names) :], function.call_parameters):
        fixed = [x.is_fixed for x in islice(types, parameter.tree.leaf_count)]
        if param not in uses and all(fixed):
            targets.append(UNUSED)
        else:  # Later statements assign to `_` too, so a value that is read cannot stay there.
            targets.append(writer.fresh("arg") if name.text == UNUSED.text else name)
    writer.add(assign(packed(targets), check.of_all(names)))
    return targets


def _define(
    module: Module,
    block: Block,
    names: Sequence[Name],
    body: Sequence[Statement],
    check: Check | None,
) -> None:
    """`jax.jit` wraps an integer that does not fit, so a function around it may check first."""
    function, (outer, tracing) = module.function, module.decorators(block)
    parameters, names = function.parameters[module.embeds_weights :], names[module.embeds_weights :]
    name, params = module.main_name, signature_of(module, names)
    docstring = Docstring(documentation(module, block, check.table if check else None))
    if not (tracing and check and check.early) or module.in_memory:
        module.definitions.append(FunctionDef(name, params, [docstring, *body], [*outer, *tracing]))
        return
    if check.early_count > 1:
        module.features.add("many early checks")
    jitted, first = (
        module.global_name(f"_{function.name}"),
        len(names) - len(function.call_parameters),
    )
    values: list[Expr] = list(names)
    for position in check.early:
        values[first + position] = check.of_one(position, names[first + position])
    call = jitted(*map(passed_on, parameters, names, values))
    if len(check.early) == len(names) > 1 and all(x.kind == "positional" for x in parameters):
        call = jitted(starred(check.of_all(names)))
    module.definitions.append(FunctionDef(jitted, params, body, tracing))
    module.definitions.append(FunctionDef(name, params, [docstring, returning(call)], outer))
    if not outer:
        methods, method = module.literal(_JIT_METHODS), Name("x")
        each = tuple_of([method, module.lib("getattr")(jitted, method)])
        copying = module.lib("vars")(name).attr("update")(Comprehension(each, method, methods))
        module.epilogue.append(evaluate(copying))


def passed_on(parameter: Parameter, name: Name, value: Expr) -> Expr:
    if parameter.kind in ("*", "**"):
        return starred(value, double=parameter.kind == "**")
    return keyword(name.text, value) if parameter.kind == "keyword" else value


def signature_of(module: Module, names: Sequence[Name]) -> list[Expr]:
    function = module.function
    params: list[Expr] = []
    positional = True
    declared = list(zip(function.parameters, function.defaults()))[module.embeds_weights :]
    for name, (parameter, default) in zip(names, declared):
        if parameter.kind == "keyword" and positional:
            params.append(KEYWORDS_FOLLOW)
        positional &= parameter.kind == "positional"
        if parameter.kind in ("*", "**"):
            params.append(starred(name, double=parameter.kind == "**"))
        else:
            params.append(name if default is None else keyword(name.text, module.literal(default)))
    return params
