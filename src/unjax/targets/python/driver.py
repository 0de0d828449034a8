"""`generate` and `load` for a Python target: writes a whole module, or runs one in memory."""

import itertools
import linecache
from collections.abc import Callable, Sequence
from typing import Any

from unjax.errors import UnsupportedPrimitiveError, warn
from unjax.ir import Function, Parameter, Tree
from unjax.read.weights import with_embedded_weights
from unjax.source.names import parameter_names
from unjax.targets.arguments import refusing
from unjax.targets.python.boundary import publish_function
from unjax.targets.python.entry import write_entry
from unjax.targets.python.references import with_held_references
from unjax.targets.python.signature import with_named_arguments
from unjax.targets.python.writer import Module
from unjax.targets.record import Options, Output

_serial_numbers = itertools.count(1)


def generate(
    function: Function,
    options: Options,
    dialect: type[Module],
    publish: Callable[[Module], None] = publish_function,
) -> Output:
    """`publish` writes what a user calls, once the main function is written."""
    function = with_embedded_weights(function) if options.optimize else function
    return _write(dialect(with_named_arguments(function), options), publish)


def _write(module: Module, publish: Callable[[Module], None] | None = None) -> Output:
    write_entry(module, with_held_references(module, module.prepare()))
    if publish:
        publish(module)
    if module.problems:
        raise UnsupportedPrimitiveError(module.problems, module.target)
    page = module.render()
    lines = {}
    if module.tracker:
        found = module.tracker.lines(module.main, page.computes.values(), module.fingerprints)
        lines = dict(zip(page.computes, found))
    companions = module.constants.companions
    return Output("\n".join(page.lines) + "\n", companions, tuple(module.warnings), lines)


def load(
    function: Function, options: Options, dialect: type[Module], nameless: bool = False
) -> Callable[..., Sequence[Any]]:
    """The globals of a `nameless` function do not claim to be those of a module."""
    module = dialect(_flat(function), options, in_memory=True)
    output = _write(module)
    for message in output.warnings:
        warn(message)
    file = f"<unjax {function.name} {next(_serial_numbers)}>"
    # With this, a traceback through the generated code shows its lines.
    linecache.cache[file] = (len(output.text), None, output.text.splitlines(True), file)
    namespace: dict[str, Any] = {"__name__": function.name, **module.constants.preset}
    exec(compile(output.text, file, "exec"), namespace)
    namespace |= module.live
    if nameless:
        del namespace["__name__"]
    for checker in {x.text for x in (module.checker, *module.size_checkers) if x}:
        namespace[checker] = refusing(namespace[checker])
    return namespace[function.name]  # type: ignore[no-any-return]


def _flat(function: Function) -> Function:
    """The same body between bare arrays. Each parameter is called by its path, for messages."""
    named = zip(parameter_names(function), function.parameters)
    paths = [name + label for name, parameter in named for label in parameter.tree.labels()]
    result = Tree("tuple", (Tree(),) * len(function.body.results))
    return Function(function.name, function.body, tuple(map(Parameter, paths)), result)
