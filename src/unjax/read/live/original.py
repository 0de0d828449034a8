"""Binds the traced call to parameters, and records the arguments that became constants.

Those are its static arguments and unused defaults. The output has no parameters for them.
"""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from unjax.ir import Baked, Original, Parameter, Path
from unjax.read.live.trees import open_node
from unjax.read.static import baked
from unjax.source.names import Namer

_Kind = inspect.Parameter
Given = list[tuple[Parameter, Any]]  # The parameters have no trees yet.


class Binding(NamedTuple):
    given: Given
    original: Original
    call: Callable[[Sequence[Any]], Any]  # Calls the function with other values for `given`.
    places: dict[int | str, Path]  # Where each position and keyword of the call is among those.


def bind(
    fn: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    static: Collection[int | str] = (),
) -> Binding:
    """`static` has the positions and the keywords of the arguments that are baked in."""
    if static:
        return _bind_with_static(fn, args, kwargs, static)
    given, keywords = _bind_by_signature(fn, args, kwargs), list(kwargs)
    parameters = [parameter for parameter, _ in given]

    def call(values: Sequence[Any]) -> Any:
        positional, named = _as_call(parameters, values, keywords)
        return fn(*positional, **named)

    return Binding(given, _plain_call(fn, parameters), call, _places(given, keywords))


def by_key(args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[int | str, Any]:
    return dict([*enumerate(args), *kwargs.items()])


def _places(given: Given, keywords: Sequence[str]) -> dict[int | str, Path]:
    def paths(parameter: Parameter, value: Any) -> Any:
        if parameter.kind == "**":
            return {key: (parameter.name, key) for key in value}
        if parameter.kind == "*":
            return [(parameter.name, at) for at in range(len(value))]
        return (parameter.name,)

    args, kwargs = _as_call([x for x, _ in given], [paths(*pair) for pair in given], keywords)
    return by_key(args, kwargs)


def _signature(fn: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(fn).parameters.values())
    except (TypeError, ValueError):
        return []


def _declared(fn: Callable[..., Any]) -> list[inspect.Parameter]:
    """All but `*rest` and `**options`."""
    return [x for x in _signature(fn) if x.kind not in (_Kind.VAR_POSITIONAL, _Kind.VAR_KEYWORD)]


def position_names(fn: Callable[..., Any], count: int) -> list[str]:
    """What the function calls its first arguments. Those that `*rest` takes all get that name."""
    declared = _signature(fn)
    names = [x.name for x in declared if x.kind < _Kind.VAR_POSITIONAL]
    rest = next((x.name for x in declared if x.kind == _Kind.VAR_POSITIONAL), None)
    return [names[at] if at < len(names) else rest or f"arg{at}" for at in range(count)]


def _bind_by_signature(
    fn: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Given:
    try:
        signature = inspect.signature(fn)
        bound = signature.bind(*args, **kwargs)
    except (TypeError, ValueError):
        return bind_unnamed([f"arg{index}" for index in range(len(args))], args, kwargs)
    given = []
    after_gap = False  # Once a parameter is left out, the later ones can only be keywords.
    for name, declared in signature.parameters.items():
        if name not in bound.arguments:
            after_gap = True
            continue
        value, parameter = bound.arguments[name], Parameter(name)
        if declared.kind in (_Kind.VAR_POSITIONAL, _Kind.VAR_KEYWORD):
            parameter = parameter._replace(
                kind="*" if declared.kind == _Kind.VAR_POSITIONAL else "**"
            )
        elif after_gap or declared.kind == _Kind.KEYWORD_ONLY:
            parameter = parameter._replace(kind="keyword")
        if type(declared.default) in (bool, int, float) and open_node(value) is None:
            parameter = parameter._replace(default=declared.default)
        given.append((parameter, value))
    return given


def bind_unnamed(names: Sequence[str], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Given:
    """Parameters for a call whose signature is not known. Keywords come in JAX's leaf order."""
    return [
        *((Parameter(name), arg) for name, arg in zip(names, args, strict=True)),
        *((Parameter(key, kind="keyword"), kwargs[key]) for key in sorted(kwargs)),
    ]


def _as_call(
    parameters: Sequence[Parameter], values: Sequence[Any], keywords: Sequence[str]
) -> tuple[list[Any], dict[str, Any]]:
    """The arguments and keywords of a call that gives each parameter its value."""
    args: list[Any] = []
    kwargs: dict[str, Any] = {}
    for parameter, value in zip(parameters, values, strict=True):
        if parameter.kind == "*":
            args += value
        elif parameter.kind == "**":
            kwargs |= value
        elif parameter.kind == "keyword" or parameter.name in keywords:
            kwargs[parameter.name] = value
        else:
            args.append(value)
    return args, kwargs


def _plain_call(fn: Callable[..., Any], parameters: Sequence[Parameter]) -> Original:
    """The call of a function whose arguments were all traced. The other defaults are baked in."""
    declared, traced = _declared(fn), {parameter.name for parameter in parameters}
    left_out = {x.name: x.default for x in declared if x.name not in traced}
    if any(value is _Kind.empty for value in left_out.values()):
        return Original()  # The signature is not that of the call.
    positions = tuple(x.name for x in declared if x.kind != _Kind.KEYWORD_ONLY)
    required = tuple(x.name for x in declared if x.default is _Kind.empty)
    has_gap = any(x.kind == "keyword" and x.name in positions for x in parameters)
    return Original(positions, required, _all_baked(left_out), has_gap)


def _bind_with_static(
    fn: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    static: Collection[int | str],
) -> Binding:
    declared, namer, count = _declared(fn), Namer(kwargs), len(args)
    names = [x.name for x in declared if x.kind != _Kind.KEYWORD_ONLY]
    positions = [
        f"argument {at + 1}" if at in static and at >= len(names) else namer.fresh(name)
        for at, name in enumerate(position_names(fn, count))
    ]
    fixed = {key: value for key, value in by_key(args, kwargs).items() if key in static}
    traced = [at for at in range(count) if at not in static]
    keywords = {key: kwargs[key] for key in sorted(kwargs) if key not in static}
    given = bind_unnamed([positions[at] for at in traced], [args[at] for at in traced], keywords)
    slots: list[int | str] = [*traced, *keywords]
    order = list(kwargs)

    def call(values: Sequence[Any]) -> Any:
        full = fixed | dict(zip(slots, values, strict=True))
        return fn(*(full[at] for at in range(count)), **{key: full[key] for key in order})

    values = {positions[key] if isinstance(key, int) else key: x for key, x in fixed.items()}
    values |= {x.name: x.default for x in declared if x.name not in {*names[:count], *kwargs}}
    positions += names[count:]
    optional = {x.name for x in declared if x.default is not _Kind.empty}
    required = tuple(x for x in dict.fromkeys([*positions, *kwargs]) if x not in optional)
    original = Original(tuple(positions), required, _all_baked(values), differs=True)
    return Binding(given, original, call, {key: (x.name,) for key, (x, _) in zip(slots, given)})


def _all_baked(values: Mapping[str, Any]) -> tuple[tuple[str, Baked], ...]:
    return tuple((name, baked(value)) for name, value in values.items())
