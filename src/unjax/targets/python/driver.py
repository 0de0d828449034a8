"""Writing a whole module, and running one in memory."""

import itertools
import linecache
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from unjax.errors import UnjaxWarning, UnsupportedPrimitiveError
from unjax.ir import Function, Tree
from unjax.source.names import parameter_names
from unjax.targets.base import Options, Output
from unjax.targets.python.dialect import Dialect
from unjax.targets.python.entry import write_entry
from unjax.targets.python.module import Module

_serial_numbers = itertools.count(1)


def generate(function: Function, options: Options, dialect: Dialect) -> Output:
    return _write(Module(function, options, dialect))


def _write(module: Module) -> Output:
    write_entry(module, module.dialect.prepare(module))
    if module.problems:
        raise UnsupportedPrimitiveError(module.problems, module.dialect.name)
    page = module.render()
    archive = module.constants.archive
    lines = {
        position + 1: [(eqn.origin, eqn.outputs) for eqn in eqns]
        for position, eqns in page.sources.items()
    }
    companions = {} if archive is None else {".npz": archive}
    return Output("\n".join(page.lines) + "\n", companions, tuple(module.warnings), lines)


def load(function: Function, options: Options, dialect: Dialect) -> Callable[..., Sequence[Any]]:
    module = Module(function, options, dialect, in_memory=True)
    output = _write(module)
    for message in output.warnings:
        warnings.warn(message, UnjaxWarning, stacklevel=4)
    file = f"<unjax {function.name} {next(_serial_numbers)}>"
    # With this, a traceback through the generated code shows its lines.
    linecache.cache[file] = (len(output.text), None, output.text.splitlines(True), file)
    namespace: dict[str, Any] = {"__name__": function.name, **module.constants.preset}
    exec(compile(output.text, file, "exec"), namespace)
    namespace |= module.live
    return _flat(function, namespace[function.name])


def _flat(function: Function, entry: Callable[..., Any]) -> Callable[..., Sequence[Any]]:
    names = parameter_names(function)

    def call(*leaves: Any) -> list[Any]:
        remaining = iter(leaves)
        args: list[Any] = []
        keywords: dict[str, Any] = {}
        for name, parameter in zip(names, function.parameters):
            value = parameter.tree.build(remaining)
            if parameter.kind in ("positional", "*"):
                args += value if parameter.kind == "*" else [value]
            else:
                keywords |= value if parameter.kind == "**" else {name: value}
        results: list[Any] = []
        _collect(function.result, entry(*args, **keywords), results)
        return results

    return call


def _collect(tree: Tree, value: Any, leaves: list[Any]) -> None:
    if tree.kind == "leaf":
        leaves.append(value)
    for position, child in enumerate(tree.children):
        _collect(child, value[tree.keys[position] if tree.kind == "dict" else position], leaves)
