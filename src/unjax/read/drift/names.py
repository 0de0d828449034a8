"""Tables of the primitives and parameters that were only renamed or removed.

xla_call[call_jaxpr=f backend=None] x   ->   jit[jaxpr=f] x
"""

RENAMED = {
    "pjit": "jit",
    "xla_call": "jit",
    "named_call": "call",
    "checkpoint": "remat2",
    "remat_call": "remat2",
    "custom_jvp_call_jaxpr": "custom_jvp_call",
    "custom_vjp_call_jaxpr": "custom_vjp_call",
    "sort_key_val": "sort",
    "id": "copy",
    "remat": "remat2",
    "mutable_array": "new_ref",
    "psum2": "psum",
    "mesh_cast": "reshard",
}
RENAMED_PARAMETERS = {
    "xla_call": {"call_jaxpr": "jaxpr"},
    "remat_call": {"call_jaxpr": "jaxpr"},
    "custom_jvp_call_jaxpr": {"fun_jaxpr": "call_jaxpr"},
    "custom_vjp_call_jaxpr": {"fun_jaxpr": "call_jaxpr"},
    "remat": {"call_jaxpr": "jaxpr"},
    "shard_map": {"manual_axes": "newly_manual_axes"},
    "dot_general": {"out_type": "out_sharding"},
}
# These only repeated what the operands' types say, or chose a device.
DROPPED_PARAMETERS = {
    "xla_call": ("backend", "device", "device_assignment"),
    # The casts that `check_rep` left do not satisfy today's check, and values do not need it.
    "shard_map": ("check_rep", "rewrite"),
    **dict.fromkeys(("remat", "remat_call"), ("concrete", "name")),
    "xmap": ("positional_semantics",),
    "convert_element_type": ("old_dtype",),
    "concatenate": ("operand_shapes",),
    "conv_general_dilated": ("lhs_shape", "rhs_shape"),
    "dynamic_update_slice": ("update_shape",),
    "reshape": ("old_sizes",),
    "tridiagonal_solve": ("m", "n", "ldb", "t"),
    **dict.fromkeys(("slice", "dynamic_slice", "gather"), ("operand_shape",)),
    **dict.fromkeys(("reduce_sum", "reduce_prod", "reduce_window_sum"), ("input_shape",)),
    **dict.fromkeys(("scatter", "scatter-add", "scatter-min", "scatter-max"), ("updates_shape",)),
}
# From Python 3.11 on, an integer enum prints as its number.
NUMBERED = {
    "fft": ("fft_type", ("FFT", "IFFT", "RFFT", "IRFFT")),
    "round": ("rounding_method", ("AWAY_FROM_ZERO", "TO_NEAREST_EVEN")),
    "rng_bit_generator": ("algorithm", ("RNG_DEFAULT", "RNG_THREE_FRY", "RNG_PHILOX")),
}
