"""Writes a candidate as a short script: its function, its arguments, and a call that fails."""

import importlib.metadata
import platform
from collections.abc import Callable, Container, Sequence
from pathlib import Path

import numpy as np

from unjax.check.closeness import coarse_tolerance
from unjax.errors import UnsupportedPrimitiveError
from unjax.ir import Atom, Block, Const, Eqn, Origin, Type
from unjax.ops.builder import Builder
from unjax.ops.rewrite import rewrite
from unjax.ops.table import has_effects
from unjax.source.expr import TRUE, Constant, Expr, Name, starred, tuple_of
from unjax.source.layout import Page
from unjax.source.link import Import
from unjax.source.statements import (
    Compound,
    Docstring,
    FunctionDef,
    Statement,
    assign,
    evaluate,
)
from unjax.targets.jax.dialect import JaxModule
from unjax.targets.python.entry import write_entry
from unjax.targets.python.writer import Module
from unjax.targets.record import TARGETS, Options
from unjax.tools.minimize.case import Case, is_numeric

# Writes the end of a script, given the function and the name of its arguments' tuple.
Ending = Callable[[Module, Expr, Expr], list[Statement]]

_MOST_EMBEDDED_BYTES = 1 << 12  # Beyond this, arrays go into an .npz.


class _Script(JaxModule):
    """The script calls the function once, with the right types, so nothing checks them."""

    checks_arguments = False

    def constant(self, constant: Const) -> Expr:
        value, type = constant.value, constant.type
        first = np.asarray(value.flat[0]) if value.size > 1 and is_numeric(constant) else None
        if first is None or value.tobytes() != first.tobytes() * value.size:
            return super().constant(constant)
        element = super().constant(Const(first, Type(type.dtype)))
        return self.lib("jnp.full")(self.literal(type.shape), element)

    def unfinished(self, block: Block) -> Container[int]:
        return ()


def script_files(case: Case, summary: str, ending: Ending, path: Path) -> dict[Path, str | bytes]:
    """The script and, if its arrays are large, the .npz beside it."""
    constants = {x for eqn in case.block.walk() for x in eqn.inputs if isinstance(x, Const)}
    arrays = [*case.args, *(constant.value for constant in constants)]
    stem = path.stem if sum(x.nbytes for x in arrays) > _MOST_EMBEDDED_BYTES else None
    plain = Case(rewrite(case.block, _without_scopes), case.args)
    module = _Script(plain.function(), Options(stem, through_link=path.is_symlink()))
    _define(module)
    args = module.global_name("args")
    given = [Const(value, x.type.plain()) for x, value in case.inputs.items()]
    run = [
        assign(args, tuple_of([module.constant(x) for x in given])),
        *ending(module, Name(module.function.name), args),
    ]
    module.preamble[:0] = _settings(module)
    files: dict[Path, str | bytes] = {path: _text(module, summary, run)}
    if archive := module.constants.companions.get(".npz"):
        real = path.resolve() if module.options.through_link else path
        files[real.with_suffix(".npz")] = archive
    return files


def _without_scopes(builder: Builder, eqn: Eqn) -> Sequence[Atom]:
    """The comments and blocks that name the parts of the original mean nothing here."""
    context = eqn.origin.context if eqn.origin.tagged else None
    origin = Origin(eqn.origin.file, eqn.origin.line, context=context)
    builder.append(Eqn(eqn.op, eqn.inputs, eqn.outputs, eqn.attrs, origin))
    return eqn.outputs


def _define(module: Module) -> None:
    write_entry(module, module.prepare())
    if module.problems:
        raise UnsupportedPrimitiveError(module.problems, module.target)
    entry = module.definitions[-1]
    assert isinstance(entry, FunctionDef)
    entry.body = [x for x in entry.body if not isinstance(x, Docstring)]


def _settings(module: Module) -> list[Statement]:
    meshes = [eqn.attrs["mesh"] for eqn in module.function.body.walk() if eqn.op == "shard_map"]
    devices = max((max(x.devices) + 1 if x.devices else x.size for x in meshes), default=1)
    settings = [("jax_enable_x64", TRUE)] * module.x64
    settings += [("jax_num_cpu_devices", Constant(devices))] * (devices > 1)
    return [evaluate(module.lib("jax.config.update")(Constant(key), x)) for key, x in settings]


def _text(module: Module, summary: str, run: Sequence[Statement]) -> str:
    """A module has its helpers last, but here they must be defined before the function is run."""
    head, tail = Page(), Page()
    head.write([Docstring([summary, _versions()])])
    tail.write(run)
    module.definitions += run
    _, _, code = "\n".join(module.render().lines).split('"""', 2)
    before, _, after = code.rpartition("\n".join(tail.lines))
    parts = (before.rstrip(), after.strip(), "\n".join(tail.lines))
    return "\n".join(head.lines) + "\n\n\n".join(filter(None, parts)) + "\n"


def _versions() -> str:
    found = []
    for package in ("jax", "jaxlib", "numpy"):
        try:
            found.append(f"{package} {importlib.metadata.version(package)}")
        except importlib.metadata.PackageNotFoundError:
            continue
    system = f"{platform.system()} {platform.machine()}"
    return f"{', '.join(found)}, Python {platform.python_version()}, {system}"


def printing(module: Module, function: Expr, args: Expr) -> list[Statement]:
    statements: list[Statement] = [evaluate(module.lib("print")(function(starred(args))))]
    if any(map(has_effects, module.function.body.eqns)):
        statements.append(evaluate(module.lib("jax.effects_barrier")()))
    return statements


def printing_eagerly(module: Module, function: Expr, args: Expr) -> list[Statement]:
    return [_eagerly(module, printing(module, function, args))]


def _eagerly(module: Module, statements: list[Statement]) -> Statement:
    return Compound("with", [module.lib("jax.disable_jit")()], statements)


def comparing(sides: Sequence[str], tolerance: float | None) -> Ending:
    """Runs the function in two ways, each "jit", "eager" or a target, and compares."""

    def ending(module: Module, function: Expr, args: Expr) -> list[Statement]:
        names = [module.global_name(f"with_{side}") for side in sides]
        statements = [_computed(module, function, args, *pair) for pair in zip(sides, names)]
        usual = coarse_tolerance(x.dtype for x in module.function.body.result_types)
        limit = Constant(usual if tolerance is None else float(tolerance))
        check = module.lib("np.testing.assert_allclose")
        if len(module.function.body.results) == 1:
            return [*statements, evaluate(check(*names, rtol=limit, atol=limit))]
        check = module.lib("partial")(check, rtol=limit, atol=limit)
        return [*statements, evaluate(module.lib("jax.tree.map")(check, *names))]

    return ending


def _computed(module: Module, function: Expr, args: Expr, side: str, name: Name) -> Statement:
    if side not in ("jit", "eager"):
        program = module.imported(Import("unjax")).attr("trace")(function, starred(args))
        function = program.attr("compile")(Constant(side))
        if TARGETS[side].holds_weights:
            function = function.attr("requires_grad_")(Constant(False))
    statement = assign(name, function(starred(args)))
    return _eagerly(module, [statement]) if side == "eager" else statement
