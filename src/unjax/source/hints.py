"""Suggests a name for a value that the user did not name, from the operation that made it."""

from collections.abc import Sequence

from unjax.ir import Atom, Const, Eqn, Var
from unjax.ops.idioms import Span

_LONGEST = 28
_STACKED = "all_"
_PLURALS = ("layers", "blocks", "rows", "keys", "stages", "heads", "experts", "caches", "xs", "ws")

_BY_OPERATIONS = {
    "total": "add reduce_sum psum",
    "difference": "sub",
    "product": "mul dot_general einsum reduce_prod",
    "ratio": "div",
    "remainder": "rem %",
    "quotient": "//",
    "negated": "neg",
    "magnitude": "abs",
    "power": "pow integer_pow",
    "squared": "square",
    "root": "sqrt cbrt",
    "inverse_root": "rsqrt",
    "exponential": "exp",
    "logarithm": "log",
    "sine": "sin",
    "cosine": "cos",
    "gate": "logistic",
    "real": "real",
    "imag": "imag",
    "slope": "one_minus_square",
    "hidden": "relu gelu silu elu selu leaky_relu softplus",
    "normalized": "normalize layer_norm rms_norm batch_norm group_norm standardize",
    "mean": "mean pmean",
    "largest": "max reduce_max pmax",
    "smallest": "min reduce_min pmin",
    "best": "argmax argmin",
    "chosen": "select_n cond platform_dependent",
    "clipped": "clamp clip",
    "converted": "convert_element_type",
    "bits": "bitcast_convert_type random_bits and or xor not shift_left shift_right_logical",
    "shifted_bits": "shift_right_arithmetic",
    "key": "random_seed random_wrap random_fold_in",
    "keys": "random_split",
    "key_data": "random_unwrap",
    "noise": "normal truncated_normal gumbel",
    "draws": "uniform randint categorical",
    "indices": "iota searchsorted",
    "order": "argsort permutation",
    "identity": "eye",
    "spread": "broadcast_in_dim tile",
    "reshaped": "reshape squeeze",
    "transposed": "transpose",
    "flipped": "rev",
    "part": "slice dynamic_slice wrapping_slice split unstack",
    "picked": "gather index take take_along_axis",
    "updated": "scatter index_update dynamic_update_slice wrapping_update_slice",
    "joined": "concatenate stack",
    "padded": "pad",
    "ordered": "sort",
    "convolved": "conv_general_dilated convolution",
    "attended": "attention",
    "projected": "linear",
    "pooled": "pool reduce_window reduce_window_max reduce_window_min reduce_window_sum",
    "spectrum": "fft",
    "probabilities": "softmax",
    "log_probabilities": "log_softmax",
    "factor": "cholesky cholesky_factor",
    "triangle": "triangle tril triu",
    "inverse": "inv",
    "solution": "custom_linear_solve solve cho_solve solve_triangular lu_solve",
    "ref": "new_ref",
    "step": "program_id",
    "loaded": "masked_load load async_load get",
    "accumulated": "wgmma_accumulator_deref wgmma_accumulator_deref_p run_state",
    "semaphore": "get_barrier_semaphore get_global",
    "out": "pallas_call mpmd_map remat2 pure_callback io_callback ffi_call",
    "result": "shard_map named_map jit compute_on xla_metadata_call",
    "fixed": "stop_gradient",
    "varying": "pcast",
    "placed": "reshard sharding_constraint layout_constraint device_put",
    "tagged": "xla_metadata_value",
    "shifted": "ppermute",
    "gathered": "all_gather",
    "exchanged": "all_to_all",
    "share": "psum_scatter",
    "index": "axis_index",
}
# With the name of the first operand in the place of the braces.
_FROM_OPERAND = {
    **{f"{op}_{{}}": op for op in ("exp", "log", "sin", "cos", "tanh", "sqrt", "rsqrt", "abs")},
    **{f"{{}}_{op}": f"reduce_{op}" for op in ("sum", "max", "min")},
    **{f"{{}}_{op}": op for op in ("mean", "var", "std", "norm", "inv")},
    "{}_squared": "square",
    "{}_t": "transpose",
    "{}_part": "slice dynamic_slice wrapping_slice",
    "{}_padded": "pad",
    "{}_reshaped": "reshape squeeze",
    "{}_spread": "broadcast_in_dim",
    "new_{}": "scatter index_update dynamic_update_slice wrapping_update_slice",
}
_LINEAR = frozenset(
    (
        *("add", "sub", "mul", "div", "select_n", "dot_general", "conv_general_dilated"),
        *("reduce_sum", "index_update", "select_and_scatter_add"),
    )
)
_SEVERAL = {
    "top_k": "top_values top_indices",
    "lu": "lu pivots permutation",
    "lu_factor": "lu pivots",
    "qr": "q r",
    "lstm": "all_h h c",
    "slogdet": "sign log_det",
    "divmod": "quotient remainder",
}


def _by_op(table: dict[str, str]) -> dict[str, str]:
    return {op: hint for hint, ops in table.items() for op in ops.split()}


_BY_OP, _TEMPLATES = _by_op(_BY_OPERATIONS), _by_op(_FROM_OPERAND)


def hint_for(var: Var, eqn: Eqn | None) -> str:
    if var.name or eqn is None:
        return var.name or "x"
    if eqn.op == "finish":
        return "result"
    if eqn.op in ("scan", "while", "call") and var in eqn.outputs:
        return _from_body(eqn, eqn.outputs.index(var))
    kind = eqn.attrs["call"].name if eqn.op == "jax_call" else eqn.primitive
    kind = eqn.attrs["kind"] if eqn.op == "reduction" else kind
    if eqn.op == "threefry":
        return {"bits": "bits", "bits64": "bits", "split": "keys"}.get(eqn.attrs["kind"], "key")
    if var.type.dtype.kind == "k":
        return "keys" if var.type.shape else "key"
    if var.type.dtype.kind == "b":
        return "mask" if var.type.shape else "flag"
    if len(several := _SEVERAL.get(kind, "").split()) == len(eqn.outputs) and var in eqn.outputs:
        return several[eqn.outputs.index(var)]
    is_gradient = eqn.origin.backward and var.type.dtype.is_inexact and kind in _LINEAR
    if kind == "triangular_solve":
        goes_down = eqn.attrs["lower"] != eqn.attrs["transpose_a"]
        way = "forward" if goes_down == eqn.attrs["left_side"] else "back"
        return f"{way}_{'grad' if eqn.origin.backward else 'solved'}"
    return _from_operand(kind, eqn) or ("grad" if is_gradient else _by_kind(kind, eqn))


def body_hint(eqn: Eqn, position: int, default: str) -> str:
    """The name for one of the blocks of a loop or a branch."""
    return "".join(eqn.origin.bodies[position : position + 1]) or default


def item_hint(stack: str) -> str:
    """The name for one element of the variable that a loop runs over."""
    if stack.startswith(_STACKED):
        return stack.removeprefix(_STACKED)
    if stack.endswith("saved"):
        return "residuals"
    return stack[:-1] if stack in _PLURALS else f"{stack}_i"


def carry_hints(params: Sequence[Var], results: Sequence[Atom]) -> dict[Var, str]:
    """What a loop carries is named after the value that replaces it."""
    pairs = ((x, y.name) for x, y in zip(params, results) if isinstance(y, Var) and y.chosen)
    hints = {x: f"old_{name}" for x, name in pairs}
    renewed = ((x, y.name) for x, y in zip(params, results) if (y.name or "").startswith("new_"))
    return hints | {x: str(name).removeprefix("new_") for x, name in renewed}


def _from_body(eqn: Eqn, position: int) -> str:
    body = eqn.attrs["body"]
    value = body.results[position]
    result = value.name
    if eqn.op == "call":
        name = eqn.attrs["name"].removesuffix("_forward")
        if name.endswith("_backward"):
            return result or "grad"
        part = eqn.inputs[0].name if eqn.inputs else None
        # `query = dense(params["query"], x)`
        if part and part.endswith("_params") and len(part) <= len("longest_params"):
            result = result or (None if part.startswith(name) else part.removesuffix("_params"))
        return result or _BY_OP.get(name) or _called(name)
    carried = eqn.attrs.get("num_carry", len(eqn.outputs))
    if position >= carried:
        if isinstance(value, Var) and (source := body.producers().get(value)):
            result = hint_for(value, source)
        return f"{_STACKED}{result or 'carried'}"
    first = eqn.attrs["num_consts" if eqn.op == "scan" else "body_nconsts"]
    name = body.params[first + position].name or result
    return f"final_{name}" if name else "final"


def _from_operand(kind: str, eqn: Eqn) -> str | None:
    operand = eqn.inputs[0] if eqn.inputs else None
    if isinstance(operand, Const) and kind == "broadcast_in_dim" and not operand.value.shape:
        return {0: "zeros", 1: "ones"}.get(operand.value.item(), "filled")
    if operand is None or operand.name is None:
        is_counter = kind == "broadcast_in_dim" and eqn.outputs[0].type.dtype.is_integer
        return "indices" if is_counter else None
    template = _TEMPLATES.get("square" if kind == "integer_pow" and eqn.attrs["y"] == 2 else kind)
    if kind == "convert_element_type":
        template = "{}_" + eqn.outputs[0].type.dtype.short
    elif kind == "broadcast_in_dim" and eqn.outputs[0].type.shape == (*operand.type.shape, 1):
        template = "{}_column"
    elif kind == "index" and (positions := _positions(eqn.attrs["key"], operand.type.shape)):
        template = "_".join(["{}", *map(str, positions)])
    name = template and template.format(operand.name)
    return name if name and len(name) <= _LONGEST else None


def _positions(key: Sequence[object], shape: Sequence[int]) -> list[int]:
    """The numbers of a key such as `[:, 1, 2]`, whose other entries take whole axes."""
    numbers = [entry for entry in key if type(entry) is int]
    whole = sum(entry == Span(0, size) for entry, size in zip(key, shape))
    return numbers if len(numbers) + whole == len(key) else []


def _by_kind(kind: str, eqn: Eqn) -> str:
    if kind in _BY_OP:
        return _BY_OP[kind]
    name = eqn.attrs.get("name")
    return _called(name if isinstance(name, str) else kind)


def _called(name: str) -> str:
    return f"{name.strip('_')}_out" if name.isidentifier() else "out"
