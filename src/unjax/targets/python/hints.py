"""Names for values that the user did not name, by what made them."""

from unjax.ir import Eqn, Var

_BY_OPERATIONS = {
    "total": "add reduce_sum psum",
    "difference": "sub",
    "product": "mul dot_general einsum reduce_prod",
    "ratio": "div",
    "remainder": "rem",
    "negated": "neg",
    "magnitude": "abs",
    "power": "pow integer_pow",
    "squared": "square",
    "root": "sqrt cbrt",
    "inverse_root": "rsqrt",
    "largest": "max reduce_max pmax",
    "smallest": "min reduce_min pmin",
    "best": "argmax argmin top_k",
    "chosen": "select_n cond platform_dependent",
    "converted": "convert_element_type",
    "bits": "bitcast_convert_type random_bits and or xor not shift_left shift_right_logical",
    "key": "random_seed random_wrap random_fold_in",
    "keys": "random_split",
    "key_data": "random_unwrap",
    "positions": "iota",
    "spread": "broadcast_in_dim tile",
    "reshaped": "reshape squeeze",
    "transposed": "transpose",
    "part": "slice dynamic_slice split unstack",
    "picked": "gather index",
    "updated": "scatter index_update dynamic_update_slice",
    "joined": "concatenate stack",
    "padded": "pad",
    "ordered": "sort",
    "convolved": "conv_general_dilated",
    "pooled": "reduce_window reduce_window_max reduce_window_min reduce_window_sum",
    "final": "while",
    "ref": "new_ref",
    "step": "program_id",
    "solution": "custom_linear_solve",
    "out": "pallas_call remat2 pure_callback io_callback ffi_call",
    "fixed": "stop_gradient",
}
_BY_OP = {op: hint for hint, ops in _BY_OPERATIONS.items() for op in ops.split()}


def hint_for(var: Var, eqn: Eqn | None) -> str:
    if var.name or eqn is None:
        return var.name or "x"
    if var.type.dtype.kind == "b":
        return "mask" if var.type.shape else "flag"
    if eqn.op == "scan":
        return "final" if eqn.outputs.index(var) < eqn.attrs["num_carry"] else "stacked"
    if eqn.op in _BY_OP:
        return _BY_OP[eqn.op]
    name = eqn.attrs.get("name")
    return (
        f"{name.strip('_')}_out"
        if isinstance(name, str) and name.isidentifier()
        else eqn.op + "_out"
    )
