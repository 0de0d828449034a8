"""The docstring of the main function. It does not grow with a model's depth."""

from itertools import groupby

from unjax.ir import Block, Function
from unjax.source.expr import Expr
from unjax.targets.python.writer import Module

_MOST_LISTED = 8  # Arrays in containers, among the arguments or the results.
_MOST_LINES = 24


def documentation(module: Module, block: Block, table: Expr | None) -> list[str]:
    """`table` names the table of the arguments' types, if there is one."""
    function = module.function
    results = block.result_types[: function.result.leaf_count]
    listed = ", ".join(map(str, results)) or "no arrays"
    returns = f"Returns {listed if len(results) <= _MOST_LISTED else f'{len(results)} arrays'}"
    summary = _state_summary(function, returns) if function.state else [f"{returns}."]
    arguments = _arguments(function, block)
    if table is not None and (arguments is None or len(arguments) > _MOST_LINES):
        summary[0] += f" {table.text} describes the arguments."
        arguments = []
    notes = ["Args:", *arguments] if arguments else []
    if function.weights and not module.embeds_weights and module.main_name.text == function.name:
        notes += [
            *[""] * bool(notes),
            f"`{function.parameters[0].name}` is bound at the end of this file, so a call leaves "
            f"it out. {function.name}.load_weights(path) swaps in another checkpoint.",
        ]
    if any(parameter.tree.has("object") for parameter in function.parameters):
        notes += [
            *[""] * bool(notes),
            "A custom container can be given as a dictionary, or as a tuple in its order.",
        ]
    return [*summary, "", *notes] if notes else summary


def _arguments(function: Function, block: Block) -> list[str] | None:
    """None for the many arrays of a model."""
    inside = [x.tree.leaf_count for x in function.call_parameters if x.tree.kind != "leaf"]
    if sum(inside) > _MOST_LISTED:
        return None
    first = function.weight_count
    pairs = zip(function.leaf_labels()[first:], map(str, block.param_types[first:]))
    runs = groupby(pairs, key=lambda pair: pair[1])
    return [f"    {', '.join(label for label, _ in run)}: {type}" for type, run in runs]


def _state_summary(function: Function, returns: str) -> list[str]:
    names = [x.name for x in function.state]
    pattern = ", ".join(["result"] * (function.result.kind != "none") + names)
    return [
        f"{returns}, and the new state of {' and '.join(names)}.",
        "",
        "The original changes its arguments in place. This function leaves them alone, so pass",
        f"the new state to the next call: {pattern} = {function.name}(...)",
    ]
