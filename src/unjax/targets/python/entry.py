"""Writes the main function, with the original's signature, a docstring and its containers."""

from collections.abc import Iterable, Sequence
from itertools import groupby, islice

from unjax.ir import Block, Function, Tree, Var
from unjax.source.expr import (
    KEYWORDS_FOLLOW,
    UNUSED,
    Constant,
    Expr,
    Name,
    keyword,
    packed,
    starred,
    tuple_of,
)
from unjax.source.names import parameter_names, path_name
from unjax.source.statements import Docstring, FunctionDef, assign, evaluate, returning
from unjax.targets.python.boundary import accept_original_call, bind_weights, write_check
from unjax.targets.python.results import returned
from unjax.targets.python.writer import Module, Writer

_LONGEST_PATH = 24  # A longer one, such as params["encoder"]["w"], gets a name if it is used twice.
_MOST_DOCUMENTED = 24


def write_entry(module: Module, block: Block) -> None:
    function = module.function
    names = [Name(name) for name in parameter_names(function)]
    writer = Writer(module, module.new_scope([name.text for name in names]))
    writer.add(Docstring(_documentation(function, block)))
    values: list[Expr] = list(names)
    if function.weights is not None:
        bind_weights(module)
    if module.checks_arguments:
        first = len(names) - len(function.call_parameters)
        values[first:] = _checked(writer, block, names[first:])
        module.require_dtypes(block)
    accept_original_call(module)
    unpacker = _Unpacker(writer, block)
    for value, parameter in zip(values, function.parameters):
        unpacker.visit(parameter.tree, value, [value.text])
    paths = [parameter.name for parameter in function.parameters]
    results = writer.block(block, unpacker.leaves, lambda: module.results(writer, block))
    writer.add(returning(returned(module, results, dict(zip(paths, values)))))
    module.definitions.append(
        FunctionDef(
            Name(function.name),
            _signature(module, names),
            writer.statements,
            module.decorators(block),
        )
    )


def _checked(writer: Writer, block: Block, names: Sequence[Name]) -> Sequence[Expr]:
    """Checks the arguments. Gives their names, with `_` for each of which no array is read."""
    function = writer.module.function
    parameters, changed = function.call_parameters, {x.name for x in function.state}
    params = block.params[function.weight_count :]
    if not params and not any(x.tree.has("object", "static") for x in parameters):
        return names
    uses, leaves = block.use_counts(), iter(params)
    targets: list[Expr] = []
    for name, parameter in zip(names, parameters):
        is_unused = uses.keys().isdisjoint(list(islice(leaves, parameter.tree.leaf_count)))
        if is_unused and parameter.name not in changed:
            targets.append(UNUSED)
        else:  # Later statements assign to `_` too, so a value that is read cannot stay there.
            targets.append(writer.fresh("arg") if name.text == UNUSED.text else name)
    check = write_check(writer.module, block, names)
    writer.add(assign(packed(targets), check) if set(targets) != {UNUSED} else evaluate(check))
    return targets


def _signature(module: Module, names: Sequence[Name]) -> list[Expr]:
    function = module.function
    params: list[Expr] = []
    positional = True
    for name, parameter, default in zip(names, function.parameters, function.defaults()):
        if parameter.kind == "keyword" and positional:
            params.append(KEYWORDS_FOLLOW)
        positional &= parameter.kind == "positional"
        if parameter.kind in ("*", "**"):
            params.append(starred(name, double=parameter.kind == "**"))
        else:
            params.append(name if default is None else keyword(name.text, module.literal(default)))
    return params


def _documentation(function: Function, block: Block) -> list[str]:
    labels = function.leaf_labels()[function.weight_count :]
    runs = groupby(
        zip(labels, block.param_types[function.weight_count :]), key=lambda pair: str(pair[1])
    )
    arguments = [f"    {', '.join(label for label, _ in run)}: {type}" for type, run in runs]
    if len(arguments) > _MOST_DOCUMENTED:
        arguments[_MOST_DOCUMENTED:] = [f"    and more, {len(labels)} arrays in all"]
    results = [str(type) for type in block.result_types[: function.result.leaf_count]]
    if len(results) > _MOST_DOCUMENTED:
        results[_MOST_DOCUMENTED:] = [f"and more, {len(results)} arrays in all"]
    if function.weights is not None:
        arguments[:0] = [
            f"    {function.parameters[0].name}: bound at the end of this file, so a call leaves "
            f"them out. {function.name}.load_weights(path) swaps in another checkpoint."
        ]
    if any(parameter.tree.has("object") for parameter in function.parameters):
        arguments += [
            "",
            "A custom container can be given as a dictionary, or as a tuple in this order.",
        ]
    returns = f"Returns {', '.join(results) or 'no arrays'}"
    summary = _state_summary(function, returns) if function.state else [f"{returns}."]
    return [*summary, "", "Args:", *arguments] if arguments else summary


def _state_summary(function: Function, returns: str) -> list[str]:
    names = [x.name for x in function.state]
    pattern = ", ".join(["result"] * (function.result.kind != "none") + names)
    return [
        f"{returns}, and the new state of {' and '.join(names)}.",
        "",
        "The original changes its arguments in place. This function leaves them alone, so pass",
        f"the new state to the next call: {pattern} = {function.name}(...)",
    ]


class _Unpacker:
    """Finds an expression for each leaf of the arguments, such as `params["w"]`."""

    def __init__(self, writer: Writer, block: Block) -> None:
        self.leaves: list[Expr] = []
        self._writer, self._params, self._uses = writer, block.params, block.use_counts()

    def visit(self, tree: Tree, node: Expr, path: list[object]) -> None:
        variables = self._params[len(self.leaves) : len(self.leaves) + tree.leaf_count]
        if not self._reads(variables):
            self.leaves += [UNUSED] * len(variables)
        elif tree.kind == "leaf" or tree.is_box:
            repeated = self._uses[variables[0]] > 1 and len(node.text) > _LONGEST_PATH
            self.leaves.append(self._named(node, path) if repeated else node)
        elif tree.kind == "tuple" and tree.keys:
            leaves = iter(variables)
            # The check has put the fields in the traced order.
            fields = [
                self._writer.fresh(key) if self._reads(islice(leaves, x.leaf_count)) else UNUSED
                for key, x in zip(tree.keys, tree.children)
            ]
            self._writer.add(assign(tuple_of(fields), node))
            for field, child in zip(fields, tree.children):
                self.visit(child, field, [field.text])
        else:
            for key, child in tree.items():
                self.visit(child, node.index(Constant(key)), [*path, key])

    def _reads(self, variables: Iterable[Var]) -> bool:
        return not self._uses.keys().isdisjoint(list(variables))

    def _named(self, node: Expr, path: list[object]) -> Expr:
        name = self._writer.fresh(path_name(path))
        self._writer.add(assign(name, node))
        return name
