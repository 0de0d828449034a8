"""Operations that reach outside the program: prints, callbacks, foreign calls, errors, tokens."""

import string
from collections.abc import Sequence
from typing import NamedTuple

from unjax.errors import IllTypedError
from unjax.ir import Block, Const, Opaque, Tree, Type, dtypes
from unjax.ops import spec
from unjax.ops.spec import Default, Op, require, require_types


class Arguments(NamedTuple):
    """How the operands of an equation are passed to a Python function."""

    tree: Tree  # A pair: the tuple of positional arguments, and the dictionary of keywords.
    texts: tuple[tuple[int, str], ...] = ()  # The leaves that are not operands, by position.

    @staticmethod
    def flat(count: int) -> "Arguments":
        return Arguments(Tree("tuple", (Tree("tuple", (Tree(),) * count), Tree("dict"))))

    @property
    def operand_count(self) -> int:
        return self.tree.leaf_count - len(self.texts)


class Callback(NamedTuple):
    """A Python function. The output imports it from `module`, or else leaves a hook for it."""

    name: str
    module: str | None = None
    function: Opaque | None = None  # A printed jaxpr has none.


class Mapping(NamedTuple):
    """A dictionary among the attributes of a foreign call."""

    items: tuple[tuple[str, object], ...] = ()


def _passed(operands: Sequence[Type], arguments: Arguments) -> None:
    positions = {position for position, _ in arguments.texts}
    call = [child.kind for child in arguments.tree.children] == ["tuple", "dict"]
    named = call and all(isinstance(key, str) for key in arguments.tree.children[1].keys)
    require(named, "the arguments are not those of a call")
    inside = len(positions.intersection(range(arguments.tree.leaf_count))) == len(arguments.texts)
    require(
        inside and len(operands) == arguments.operand_count, "the operands do not fit the arguments"
    )
    require(not any(x.ref for x in operands), "an operand is a reference")


def _callback(
    *operands: Type, arguments: Arguments, result_avals: Sequence[Type] = (), **_: object
) -> Sequence[Type]:
    _passed(operands, arguments)
    return result_avals


def _check(failed: Type, *operands: Type, arguments: Arguments, **_: object) -> Sequence[Type]:
    require_types([failed], [Type(dtypes.BOOL)], "the condition")
    _passed(operands, arguments)
    return ()


def _raise_error(
    *which: Type, messages: Sequence[str], result_avals: Sequence[Type]
) -> Sequence[Type]:
    require(messages, "there is no message")
    require(len(which) == (len(messages) > 1), "an operand chooses among several messages only")
    require(all(x.dtype.is_integer and not x.shape for x in which), "the choice is not an integer")
    return result_avals


def _set_error(failed: Type, **_: object) -> Sequence[Type]:
    require(failed.dtype is dtypes.BOOL and not failed.ref, "the condition is not boolean")
    return ()


def error_messages(block: Block) -> set[str]:
    """Those that it may set."""
    return {eqn.attrs["message"] for eqn in block.walk() if eqn.op == "set_error"}


def has_error_under_rule(block: Block) -> bool:
    """Whether a function with a `custom_jvp` sets one, which `jax.jit` cannot compile."""
    custom = (x for x in block.walk() if x.op == "custom_jvp_call")
    return any(error_messages(x.attrs["body"]) for x in custom)


def _ffi_call(*_operands: Type, result_avals: Sequence[Type], **_: object) -> Sequence[Type]:
    return result_avals


def _token(*tokens: Type) -> Type:
    require(all(x.dtype is dtypes.TOKEN for x in tokens), "an operand is not a token")
    return Type(dtypes.TOKEN)


def format_string(value: object) -> str:
    """A format string that reaches no private attribute of what it prints."""
    fmt: str = spec.text(value)
    try:
        parts = list(string.Formatter().parse(fmt))
    except ValueError as error:
        raise IllTypedError(f"not a format string ({error})") from None
    fields = [f"{field}{layout}" for _, field, layout, _ in parts if field is not None]
    require(not any("._" in field for field in fields), "it formats a private attribute")
    return fmt


def _ffi_value(value: object) -> object:
    if isinstance(value, Mapping):
        return Mapping(tuple((spec.text(key), _ffi_value(item)) for key, item in value.items))
    require(isinstance(value, int | float | str | Const), "it is no number, text, array or dict")
    return value


_RESULTS = spec.tuple_of(spec.value_type)
_ARGUMENTS = spec.instance(Arguments)
_CALLBACK = {"callback": spec.instance(Callback), "arguments": _ARGUMENTS}
_DEBUG = {"ordered": spec.off, "partitioned": spec.off}
_LAYOUTS = spec.optional(spec.tuple_of(spec.naturals))  # Major to minor; None is row-major.
_VMAP_METHOD = spec.optional(
    spec.choice(
        "sequential", "sequential_unrolled", "expand_dims", "broadcast_all", "legacy_vectorized"
    )
)

OPS = [
    Op(
        "debug_print",
        _callback,
        {"fmt": format_string, "arguments": _ARGUMENTS, **_DEBUG},
        effectful=True,
    ),
    Op("debug_callback", _callback, {**_CALLBACK, **_DEBUG}, effectful=True),
    # JAX may drop a pure callback. It counts as an effect here, so that no pass runs or moves it.
    Op(
        "pure_callback",
        _callback,
        {**_CALLBACK, "result_avals": _RESULTS, "vmap_method": _VMAP_METHOD},
        effectful=True,
    ),
    Op(
        "io_callback",
        _callback,
        {**_CALLBACK, "result_avals": _RESULTS, "ordered": spec.off},
        effectful=True,
    ),
    Op(
        "ffi_call",
        _ffi_call,
        {
            "target_name": spec.text,
            "result_avals": _RESULTS,
            "attributes": Default(_ffi_value, Mapping()),
            "has_side_effect": spec.off,
            "vmap_method": _VMAP_METHOD,
            "input_layouts": _LAYOUTS,
            "output_layouts": _LAYOUTS,
            "input_output_aliases": Default(spec.tuple_of(spec.tuple_of(spec.natural, 2)), ()),
            "custom_call_api_version": Default(spec.natural, 4),
            "legacy_backend_config": spec.optional(spec.text),
        },
        effectful=True,
    ),
    # The object has `flat`, a `jax.export.Exported` of bare arrays, and that as `serialised`.
    Op(
        "call_exported",
        _ffi_call,
        {"exported": spec.opaque, "result_avals": _RESULTS},
        effectful=True,
    ),
    # Fails with the message if its first operand is true.
    Op(
        "check",
        _check,
        {"fmt": format_string, "arguments": _ARGUMENTS, "debug": spec.off},
        effectful=True,
    ),
    # Stops the program when it is reached, so its results are never used.
    Op(
        "raise_error",
        _raise_error,
        {"messages": spec.tuple_of(spec.text), "result_avals": Default(_RESULTS, ())},
        effectful=True,
    ),
    # Notes the message if any element is true and none is noted yet. The program goes on.
    # `module` is where JAX has `set_error_if`.
    Op("set_error", _set_error, {"message": spec.text, "module": spec.text}, effectful=True),
    Op("create_token", _token),
    Op("after_all", _token),
]
