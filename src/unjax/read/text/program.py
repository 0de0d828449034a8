"""`read_text`, which runs the steps from a text to a `Function`: clean, locate, parse and build."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from unjax.errors import ArgumentError
from unjax.ir import Block, Function, Parameter, Tree, Type
from unjax.ir.sizes import Scope, Undecided, is_fixed, scope_of
from unjax.ops import spec
from unjax.read.arrays import DRAWS
from unjax.read.reading import Reading
from unjax.read.text import locate, parser, pasted
from unjax.read.text.build import TextBody
from unjax.read.text.context import Text
from unjax.read.text.dimensions import scope_with
from unjax.read.text.guesses import TextReading
from unjax.read.text.places import TextError, quoted
from unjax.read.text.signature import input_types
from unjax.read.text.survey import Survey, survey
from unjax.read.text.syntax import UNIT, Jaxpr, Literal, SplitType, SymbolicType
from unjax.source.names import Namer, identifier

_DEFAULT_NAME = "f"
_CALLS = ("jit", "pjit", "xla_call")
_VERSION = re.compile(r"v?(\d{1,9})\.(\d{1,9})(?:\.(\d{1,9}))?(?![\d]).*", re.ASCII)
_BEFORE_PARTITIONABLE = (0, 4)
_NAMES_SHOWN = 8
_MOST_CONSTRAINTS = 12  # Each that is found takes one more reading.


def read_text(
    text: str | bytes,
    name: str | None = None,
    inputs: Sequence[Any] | None = None,
    jax_version: str | Sequence[int] | None = None,
    *,
    index: int | None = None,
    axis_sizes: Mapping[str, int] | None = None,
    constraints: Sequence[str] = (),
) -> Function:
    """The function that a text prints. The values that it lacks become leading parameters.

    `inputs` gives the types of an untyped text, `index` picks one of several jaxprs, and
    `axis_sizes` gives the sizes of the named axes that nothing in the text binds.
    `constraints` are those on its symbolic sizes, which JAX does not print.
    """
    sizes_of_axes = {axis: spec.positive(size) for axis, size in (axis_sizes or {}).items()}
    text, start = locate.select(pasted.clean(_as_text(text)), index)
    main, version = parser.parse(text, start), _version(jax_version)
    found, given = survey(text, main), [inputs] if isinstance(inputs, str) else inputs
    stated = scope = scope_with([constraints] if isinstance(constraints, str) else constraints)
    while True:
        reading = TextReading(
            keep_rules=True,
            finds_constraints=True,
            jax_version=version,
            axis_sizes={**sizes_of_axes},
        )
        try:
            function = _read(text, main, found, given, scope, reading)
            break
        except Undecided as doubt:
            scope = _with_constraint(scope, doubt)
    if assumed := [str(x) for x in function.named_sizes().constraints if scope is not stated]:
        reading.warn(
            "JAX does not print the constraints on symbolic sizes. The equations need "
            f"{' and '.join(assumed)}, which each call is held to."
        )
    name = identifier(name or _own_name(main), _DEFAULT_NAME)
    return replace(function, name=name, warnings=reading.summary())


def _with_constraint(scope: Scope, doubt: Undecided) -> Scope:
    """The type rules ask only for what must hold, and JAX has proved that from its constraints."""
    if doubt.wanted is not None and len(scope.constraints) < _MOST_CONSTRAINTS:
        wider = scope_of((*scope.constraints, doubt.wanted.terms))
        if wider.is_satisfiable:
            return wider
    raise TextError(
        f"the text cannot be read for all sizes: {doubt.cause}. Give the constraints that it was "
        "traced with, by `constraints=` or `--constraint`, or fixed types for its inputs."
    ) from None


def _read(
    text: str,
    main: Jaxpr,
    found: Survey,
    inputs: Sequence[Any] | None,
    scope: Scope,
    reading: TextReading,
) -> Function:
    missing = found.missing[main]
    types, sizes = input_types(text, missing, main.params, inputs, scope)
    _guess_random_mode(found, reading)
    whole = Text(text, found, reading, sizes, _uses_x64([*found.types, *types]))
    body = TextBody(whole, main, missing, ())
    block = body.build(types)
    if doubt := next(filter(None, body.doubts), None):
        raise whole.unclear(doubt)
    parameters = _name_parameters(block)
    _warn_of_parameters(main, parameters[: len(missing)], sizes, reading)
    block, result = _without_units(main, block)
    return Function(_DEFAULT_NAME, block, parameters, result)


def _as_text(text: object) -> str:
    if isinstance(text, bytes | bytearray):
        return pasted.decode(bytes(text))
    if not isinstance(text, str):
        raise ArgumentError(
            f"a printed jaxpr is a str or bytes, not a {type(text).__name__}. "
            "For a live jaxpr, use `unjax.from_jaxpr`."
        )
    return text


def _version(stated: str | Sequence[int] | None) -> tuple[int, ...] | None:
    if stated is None:
        return None
    spelled = ".".join(map(str, stated)) if isinstance(stated, tuple | list) else str(stated)
    found = _VERSION.fullmatch(spelled.strip())
    if found is None:
        raise ArgumentError(f"{quoted(spelled)} is not a JAX version. Write one as 0.4.30.")
    return tuple(int(part or 0) for part in found.groups())


def _guess_random_mode(found: Survey, reading: Reading) -> None:
    """Without a stated version, today's mode is assumed, unless the text is clearly older."""
    if reading.jax_version is None and found.has_old_threefry and found.primitives & set(DRAWS):
        reading.jax_version = _BEFORE_PARTITIONABLE
        reading.warn(
            "the text does not say which threefry mode made its random bits; assuming that of JAX "
            "before 0.5, as it is printed in that style. "
            "State the release with `jax_version=` or `--jax-version`."
        )


def _uses_x64(types: Sequence[object]) -> bool:
    arrays = (x.array if isinstance(x, SplitType) else x for x in types)
    return any(isinstance(x, Type | SymbolicType) and x.dtype.needs_x64 for x in arrays)


def _name_parameters(block: Block) -> tuple[Parameter, ...]:
    namer = Namer()
    names = [namer.fresh(param.name or "unused") for param in block.params]
    for param, name in zip(block.params, names):
        param.name = name
    return tuple(map(Parameter, names))


def _warn_of_parameters(
    main: Jaxpr, missing: Sequence[Parameter], sizes: Mapping[str, int], reading: Reading
) -> None:
    if missing:
        names = ", ".join(parameter.name for parameter in missing[:_NAMES_SHOWN])
        names += f" and {len(missing) - _NAMES_SHOWN} more" * (len(missing) > _NAMES_SHOWN)
        reading.warn(
            f"the text does not hold the values of its constants ({names}), "
            "so they are the function's leading parameters."
        )
    for binder in main.params:
        if binder.name in sizes and is_fixed(sizes[binder.name]):
            reading.warn(
                f"the argument {binder.name} is the size of an axis; "
                f"shapes are fixed for {binder.name} = {sizes[binder.name]}."
            )


def _without_units(main: Jaxpr, block: Block) -> tuple[Block, Tree]:
    """An early release's `*` among the results becomes None."""
    units = [isinstance(x, Literal) and x.text == UNIT for x in main.results]
    if not any(units):
        return block, Tree.flat(len(units))
    results = tuple(value for value, unit in zip(block.results, units) if not unit)
    leaves = tuple(Tree("none" if unit else "leaf") for unit in units)
    tree = leaves[0] if len(leaves) == 1 else Tree("tuple", leaves)
    return Block(block.params, block.eqns, results), tree


def _own_name(main: Jaxpr) -> str:
    """The name of the one jitted function that the text consists of."""
    if len(main.equations) != 1 or main.equations[0].primitive not in _CALLS:
        return _DEFAULT_NAME
    name = str(main.equations[0].params.get("name", ""))
    return name if name.isidentifier() else _DEFAULT_NAME
