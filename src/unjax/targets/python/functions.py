"""Writes a block as a lambda, a local function or a function at the top of the module."""

from collections.abc import Callable, Mapping, Sequence

from unjax.ir import Atom, Block, Var
from unjax.source.expr import NONE, UNUSED, Expr, Name, lambda_of, packed, starred, tuple_of
from unjax.source.parts import flattened
from unjax.source.statements import Computing, FunctionDef, Statement, assign, returning
from unjax.source.template import Template
from unjax.targets.python.writer import Module, Writer

# A Python parameter: a hint for its name, and how many of the block's parameters it holds. One
# comes bare, and any other number as a tuple.
Group = tuple[str, int]
Results = Callable[[Sequence[Expr]], Expr]

NAMELESS = Name("function")  # Until `add_function` has named it.
_LONGEST_LAMBDA = 50
_SPARE = "_unused"
# CPython allows 20 loops and 100 levels of indentation in a function; people read far fewer.
_DEEPEST = 10


def local_function(
    writer: Writer,
    block: Block,
    hint: str,
    captured: Sequence[Atom | Expr] = (),
    groups: Sequence[Group] | None = None,
    results: Results = packed,
    decorators: Sequence[Expr] = (),
    hints: Mapping[Var, str] | None = None,
    casts: Mapping[Var, Expr] | None = None,
    is_kernel: bool = False,
) -> Expr:
    """Defines a function here, or gives a lambda. It closes over its first parameters' values.

    `hints` are for the parameters that have no name, and `casts` convert some on entry. A kernel
    keeps its name, which profiles show. A block without results gives None.
    """
    outer = [x if isinstance(x, Expr) else writer.variable(x) for x in captured]
    writer.open_section()
    with writer.indented() as body, writer.namer.inner_scope() as own:
        params, args = _receive(writer, block.params[len(outer) :], block, groups, hints or {})
        params = _with_star(params, args)
        for param, name in zip(block.params[len(outer) :], args):
            if casts and param in casts and name is not UNUSED:
                writer.add(assign(name, casts[param](name)))
        value = results(write_block(writer, block, [*outer, *args], hint))
        value = NONE if results is packed and not block.results else value
        if not body and not decorators and not is_kernel and len(value.text) <= _LONGEST_LAMBDA:
            return lambda_of(params, value)
        if value is not NONE or not body:
            writer.add(returning(value))
    if is_kernel and hint not in writer.frame.kernels:
        writer.frame.kernels[hint] = writer.fresh(hint)
    name = (
        writer.frame.kernels[hint] if is_kernel else UNUSED if hint == "_" else writer.fresh(hint)
    )
    writer.add(FunctionDef(name, params, writer.tidied(body, own), decorators))
    return name


def _with_star(params: list[Expr], args: Sequence[Expr]) -> list[Expr]:
    """`*_` in place of several unused parameters at the end."""
    unused = [x is UNUSED or (x.text.startswith(_SPARE) and x not in args) for x in params]
    count = len(params) - [*unused[::-1], False].index(False)
    if len(params) - count < 3:
        return params
    return [*params[:count], starred(params[count])]


def write_block(writer: Writer, block: Block, args: Sequence[Expr], hint: str) -> list[Expr]:
    """Like `Writer.block`, but a block that lies too deep moves to the top of the module."""
    if writer.depth <= _DEEPEST or not block.children():
        return writer.block(block, args)
    call = shared_function(writer, block, hint)(*args)
    if len(block.results) == 1:
        return [call]
    names: list[Expr] = [writer.fresh("out") for _ in block.results]
    writer.add(assign(tuple_of(names) if names else UNUSED, call))
    return names


def shared_function(caller: Writer, block: Block, hint: str) -> Expr:
    """A function at the top of the module. Blocks that are alike share one."""
    module = caller.module

    def define() -> tuple[Expr, list[int]]:
        writer = Writer(module, module.new_scope(), asks=True)
        definition = written_function(writer, NAMELESS, block)
        definition.params = [*writer.asked_sizes.values(), *definition.params]
        return add_function(writer, hint, definition), list(writer.asked_sizes)

    name, sizes = module.once(("function", module.fingerprints.of(block)), define)
    return caller.call("partial", name, *sizes) if sizes else name


def add_function(writer: Writer, hint: str, definition: FunctionDef) -> Name:
    """Names a function and adds it to the module, unless one has the same text already."""
    module, template = writer.module, Template([definition], writer.namer.stems)

    def add() -> tuple[Name, FunctionDef]:
        name = module.function_name(hint.strip("_<>"))
        body = writer.tidied(definition.body, writer.namer.stems)
        module.definitions.append(FunctionDef(name, definition.params, body))
        return name, definition

    name, first = module.once((template.key, *(hole.literal.text for hole in template.holes)), add)
    if module.tracker and first is not definition:
        for kept, twin in zip(flattened([first]), flattened([definition])):
            if isinstance(kept, Computing) and isinstance(twin, Computing):
                kept.computes += twin.computes
    return name


def define_function(
    module: Module,
    name: Name,
    block: Block,
    groups: Sequence[Group] | None = None,
    results: Results = packed,
    decorators: Sequence[Expr] = (),
) -> None:
    """Adds a function to the top of the module, under a name from `Module.global_name`."""
    writer = Writer(module, module.new_scope())
    definition = written_function(writer, name, block, groups, results)
    body = writer.tidied(definition.body, writer.namer.stems)
    module.definitions.append(FunctionDef(name, definition.params, body, decorators))


def written_function(
    writer: Writer,
    name: Name,
    block: Block,
    groups: Sequence[Group] | None = None,
    results: Results = packed,
) -> FunctionDef:
    params, args = _receive(writer, block.params, block, groups, {})
    writer.add(returning(results(writer.block(block, args))))
    writer.namer.keep(writer.namer.stems)
    return FunctionDef(name, params, writer.statements)


def with_sizes(params: Sequence[Var]) -> set[Var]:
    """A top-level function may read their shapes, though it does not use their values."""
    return {x for x in params if not x.type.is_fixed}


def _receive(
    writer: Writer,
    variables: Sequence[Var],
    block: Block,
    groups: Sequence[Group] | None,
    hints: Mapping[Var, str],
) -> tuple[list[Expr], list[Expr]]:
    """The Python parameters, and an expression for each variable. Tuples are unpacked first."""
    uses = block.use_counts().keys() | (with_sizes(variables) if writer.sizes is None else ())
    if writer.module.reads_devices and uses.isdisjoint(variables):
        uses.update(variables[:1])
    params: list[Expr] = []
    args: list[Expr] = []
    for hint, count in [("x", 1)] * len(variables) if groups is None else groups:
        members = variables[len(args) : len(args) + count]
        defaults = [f"{hint}_{at}" for at in range(count)] if count > 1 else [hint]
        names = [
            writer.fresh(x.name or hints.get(x, default)) if x in uses else UNUSED
            for x, default in zip(members, defaults)
        ]
        args += names
        if all(name is UNUSED for name in names):
            params.append(UNUSED if UNUSED not in params else writer.fresh(_SPARE))
        elif count == 1:
            params += names
        else:
            params.append(writer.fresh(hint))
            unpacking: Statement = assign(tuple_of(names), params[-1])
            writer.statements.append(unpacking)
    return params, args
