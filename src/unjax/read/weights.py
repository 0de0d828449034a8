"""Makes the arrays that a program holds its first parameter, for a file of weights."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from unjax.errors import UnjaxError
from unjax.ir import (
    Atom,
    Block,
    Const,
    Eqn,
    Function,
    Parameter,
    Path,
    Tree,
    Type,
    Var,
    Weights,
    dotted,
    dtypes,
)
from unjax.read.buffers import buffer_names
from unjax.source.names import Namer, path_name

# The types that safetensors reads with NumPy, and its names for them.
_CODES = "BOOL I8 I16 I32 I64 U8 U16 U32 U64 F16 BF16 F32 F64 C64"
STORED_AS = {dtypes.named(code.lower()): code for code in _CODES.split()}
MOST_EMBEDDED_BYTES = 4_000_000
_LEAST_NAMELESS = 256  # Elements.
_FEWEST_LAYERS = 3
_MOST_LISTED = 4


class Lifted(NamedTuple):
    """The weights that were found by their paths."""

    arrays: Mapping[Path, Const]
    unused: tuple[str, ...] = ()  # See `Weights`.
    warnings: Sequence[str] = ()
    is_searched: bool = True  # False for a jaxpr or a text, which has no paths.
    tables: frozenset[Path] = frozenset()  # Arrays that lie apart from a model's parameters.


class NoWeightsError(UnjaxError):
    pass


def stored_type(type: Type) -> str:
    """Such as F32[8,5]."""
    return f"{STORED_AS[type.dtype]}[{','.join(map(str, type.shape))}]"


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_LISTED} more" * (len(names) > _MOST_LISTED)
    return ", ".join(names[:_MOST_LISTED]) + more


def weights_parameter(
    paths: Sequence[Path], others: Sequence[Parameter]
) -> tuple[Parameter, list[int]]:
    """Nested dictionaries with these paths, and which path each of their leaves has."""
    order: list[int] = []

    def tree(members: Sequence[int], depth: int) -> Tree:
        if any(len(paths[at]) == depth for at in members):
            order.append(members[0])
            return Tree()
        groups: dict[Any, list[int]] = {}
        is_mixed = len({type(paths[at][depth]) for at in members}) > 1  # JAX could not sort those.
        for at in members:
            groups.setdefault(str(paths[at][depth]) if is_mixed else paths[at][depth], []).append(
                at
            )
        return Tree("dict", tuple(tree(x, depth + 1) for x in groups.values()), tuple(groups))

    name = Namer(x.name for x in others).fresh("weights")
    parameter = Parameter(name, tree(range(len(paths)), 0))
    if len(set(map(dotted, parameter.tree.paths()))) < len(paths):
        raise UnjaxError(
            "two weights would have one name in the file. Rename a key or a variable of one."
        )
    return parameter, order


def with_weights(function: Function, lifted: Lifted) -> Function:
    """The function has a parameter for the `lifted` arrays already, if there are any."""
    # What a search has not found is mostly a table, and no weight, unless it is large.
    least = _LEAST_NAMELESS if lifted.is_searched else 2
    arrays, nameless = dict(lifted.arrays), _array_constants(function.body, least)
    if not arrays or sum(x.type.nbytes for x in nameless) > MOST_EMBEDDED_BYTES:
        function, arrays = _with_constants(function, arrays, nameless)
    if not arrays:
        raise NoWeightsError(
            f"{function.name} holds no weights to write. If they are an argument, bind them first, "
            "as in `functools.partial(fn, params)`."
            + "".join(f" Note: {x}" for x in lifted.warnings)
        )
    named = (Const(x.value, x.type, dotted(path)) for path, x in arrays.items())
    tables = {*lifted.tables, *(arrays.keys() - lifted.arrays.keys() if lifted.is_searched else ())}
    weights = Weights(tuple(named), lifted.unused, buffer_names(function.body, arrays, tables))
    notes = (*function.warnings, *lifted.warnings, *_copies(function, weights))
    return dataclasses.replace(function, weights=weights, warnings=notes)


def with_embedded_weights(function: Function) -> Function:
    """The same for the layers of a model that stay in the code, so that loops can go over them."""
    held = {id(x): x for x in constants_in(function.body) if x.path and x.type.dtype.is_inexact}
    steps = {at: dotted(x.path).split(".") for at, x in held.items()}
    paths = {at: tuple(int(x) if x.isdecimal() else x for x in y) for at, y in steps.items()}
    endings = Counter(x[-1] if type(x[-1]) is str else int for x in paths.values() if len(x) > 1)
    narrow = {x.type.dtype for x in held.values() if not x.type.dtype.is_native}
    if function.weights or max(endings.values(), default=0) < _FEWEST_LAYERS or len(narrow) > 1:
        return function
    distinct = list(dict.fromkeys(paths.values()))
    try:
        parameter, order = weights_parameter(distinct, function.parameters)
    except UnjaxError:
        return function
    constants = {paths[at]: x for at, x in held.items()}
    if list(parameter.tree.paths()) != [distinct[at] for at in order] or any(
        constants[paths[at]] != x for at, x in held.items() if constants[paths[at]] is not x
    ):
        return function
    variables = {
        path: Var(constants[path].type, path_name(path)) for path in parameter.tree.paths()
    }
    body = _replaced(function.body, lambda x: variables[paths[id(x)]] if id(x) in paths else x)
    arrays = tuple(Const(constants[x].value, constants[x].type, dotted(x)) for x in variables)
    lifted = Block((*variables.values(), *body.params), body.eqns, body.results)
    return dataclasses.replace(
        function,
        body=lifted,
        parameters=(parameter, *function.parameters),
        weights=Weights(arrays, buffers=buffer_names(lifted, {x: constants[x] for x in variables})),
    )


def with_plain_keys(function: Function) -> Function:
    """The weights with a level of dictionaries for each dot in a key. Their names stay."""
    if function.weights is None:
        return function
    first, *others = function.parameters
    paths = [
        tuple(y for x in path for y in (x.split(".") if isinstance(x, str) else [x]))
        for path in first.tree.paths()
    ]
    if paths == list(first.tree.paths()):
        return function
    (parameter, order), body = weights_parameter(paths, others), function.body
    params = (*(body.params[at] for at in order), *body.params[len(order) :])
    arrays = tuple(function.weights.arrays[at] for at in order)
    return dataclasses.replace(
        function,
        body=Block(params, body.eqns, body.results),
        parameters=(parameter, *others),
        weights=function.weights._replace(arrays=arrays),
    )


def _replaced(body: Block, change: Callable[[Atom], Atom]) -> Block:
    eqns = (
        Eqn(x.op, tuple(map(change, x.inputs)), x.outputs, x.attrs, x.origin) for x in body.eqns
    )
    return Block(body.params, tuple(eqns), tuple(map(change, body.results)))


def constants_in(block: Block) -> Iterator[Const]:
    """Those of its own equations and results."""
    atoms = itertools.chain(*(eqn.inputs for eqn in block.eqns), block.results)
    return (x for x in atoms if type(x) is Const)


def _array_constants(block: Block, least: int) -> list[Const]:
    found = (x for x in constants_in(block) if x.type.size >= least and x.type.dtype in STORED_AS)
    return list(dict.fromkeys(found))


def _with_constants(
    function: Function, arrays: dict[Path, Const], constants: Sequence[Const]
) -> tuple[Function, dict[Path, Const]]:
    """Arrays that have no path become constants.0, constants.1, and so on."""
    key = Namer(str(path[0]) for path in arrays).fresh("constants")
    variables: dict[Any, Var] = {x: Var(x.type, x.name) for x in constants}
    body, count = _replaced(function.body, lambda x: variables.get(x, x)), len(arrays)
    params = (*body.params[:count], *variables.values(), *body.params[count:])
    others = function.parameters[bool(arrays) :]
    arrays = arrays | {(key, at): x for at, x in enumerate(constants)}
    parameters = (weights_parameter(list(arrays), others)[0], *others)
    block = Block(params, body.eqns, body.results)
    return dataclasses.replace(function, body=block, parameters=parameters), arrays


def _copies(function: Function, weights: Weights) -> Iterator[str]:
    """A weight may also be reached in a way that was not found, and would then not be swapped."""
    shapes = {x.type.shape for x in weights.arrays}
    constants = (x for block in function.body.nested() for x in constants_in(block))
    alike = {x for x in constants if x.type.size > 1 and x.type.shape in shapes}
    varied = {x for x in alike if (x.value != x.value.flat[0]).any()}
    if names := [x.name or "" for x in weights.arrays if varied and x in varied]:
        yield (
            f"the code also holds a constant that equals {listed(names)}, and another checkpoint "
            "will not change that. If it is that weight, pass it in from the same pytree."
        )
