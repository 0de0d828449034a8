"""Writes `class Model`, which holds the weights, and gives the function its name."""

from collections.abc import Iterator, Sequence
from keyword import iskeyword

from unjax.errors import UnjaxError
from unjax.ir import Const, Weights, dtypes
from unjax.source.expr import Binary, Constant, Expr, Name, dict_of, starred
from unjax.source.names import Namer, parameter_names
from unjax.source.statements import (
    ClassDef,
    FunctionDef,
    Statement,
    assign,
    evaluate,
    returning,
)
from unjax.targets.python.boundary import accept_original_call
from unjax.targets.python.entry import passed_on, signature_of
from unjax.targets.python.layouts import named_layout, spelled_layout
from unjax.targets.python.writer import Module
from unjax.targets.torch.dialect import MODEL

# What a `Weights` has before it gets any, apart from the names that start with an underscore.
_ATTRIBUTES = (
    "T_destination add_module apply bfloat16 buffers call_super_init children compile cpu cuda",
    "double dump_patches eval extra_repr float forward get_buffer get_extra_state get_parameter",
    "get_submodule half ipu attributes load_state_dict load_weights modules mtia parameters",
    "requires_grad_ set_extra_state set_submodule share_memory state_dict to to_empty train",
    "training tree type xpu zero_grad UNUSED_PREFIXES",
)
_RESERVED = frozenset(" ".join(_ATTRIBUTES).split())
_RESERVED_STARTS = ("_", "named_", "register_")


def is_reserved(key: object) -> bool:
    return key in _RESERVED or iskeyword(str(key)) or str(key).startswith(_RESERVED_STARTS)


def unused_prefixes(weights: Weights) -> tuple[str, ...]:
    """Those of the names in a checkpoint that the function never reads."""
    return tuple(f"{name}." for name in weights.unused)


def publish_model(module: Module) -> None:
    function = module.function
    if function.name == MODEL.text:
        raise UnjaxError("the class is called Model, so the function cannot be. Give it a `name=`.")
    name, me = Name(function.name), Name(Namer(parameter_names(function)).fresh("self"))
    if function.weights is None:
        accept_original_call(module, name)
        forward = _forwarding(
            module, Name("forward"), name, [me], [], module.function.original.differs
        )
        module.epilogue.append(ClassDef(MODEL, module.lib("nn.Module"), [forward]))
        return
    members = [*_loading(module, me)]
    members.append(
        _forwarding(module, Name("forward"), module.main_name, [me], [me.attr("tree")()])
    )
    module.epilogue.append(ClassDef(MODEL, module.helper("Weights"), members))
    accept_original_call(module, MODEL.attr("forward"), me.text)
    module.epilogue.append(assign(name, MODEL().attr("requires_grad_")(Constant(False))))


def _forwarding(
    module: Module,
    name: Name,
    callee: Expr,
    leading: Sequence[Expr],
    given: Sequence[Expr],
    takes_any: bool = False,
) -> FunctionDef:
    """A function with the parameters of a call, which hands them on after the `given` ones."""
    function = module.function
    names, skipped = list(map(Name, parameter_names(function))), function.weights is not None
    params = signature_of(module, names)[skipped:]
    args = list(map(passed_on, function.parameters, names, names))[skipped:]
    hides = any(x.text == callee.text for x in names)
    if takes_any or hides:
        params = args = [starred(Name("args")), starred(Name("kwargs"), double=True)]
    return FunctionDef(name, [*leading, *params], [returning(callee(*given, *args))])


def _loading(module: Module, me: Name) -> Iterator[Statement]:
    function, path = module.function, module.options.weights
    weights, tree = function.weights, function.parameters[0].tree
    assert weights is not None
    leaves = (_template(module, x, x.name in weights.buffers) for x in weights.arrays)
    layout = named_layout(module, spelled_layout(module, tree.build(leaves)), "weights")
    if any(is_reserved(key) for steps in tree.paths() for key in steps):
        module.features.add("reserved names")
    if path is None:
        state = dict_of((Constant(x.name), module.constant(x)) for x in weights.arrays)
        load = me.attr("load_state_dict")(state)
    else:
        load = me.attr("load_weights")(
            Binary(module.own_path().attr("parent"), "/", Constant(path))
        )
    if weights.unused:
        module.features.add("unused weights")
        yield assign(Name("UNUSED_PREFIXES"), module.literal(unused_prefixes(weights)))
    start = module.lib("super")().attr("__init__")(layout)
    yield FunctionDef(Name("__init__"), [me], [evaluate(start), evaluate(load)])


def _template(module: Module, weight: Const, is_buffer: bool) -> Expr:
    shape = module.literal(weight.type.shape)
    if weight.type.dtype is dtypes.F32 and not is_buffer:
        return shape
    module.features.add("other tensors")
    empty = module.lib("torch.empty")(shape, dtype=module.dtype(weight.type.dtype))
    return module.lib("nn.Buffer" if is_buffer else "nn.Parameter")(empty)
