"""The JAX primitives that unjax does not support, each with the reason and a remedy."""

from unjax.errors import CannotExpress

_REGISTER = "Give its meaning in JAX with `unjax.register({name!r}, function)`."
_TRACE = "Use `unjax.trace` on the function instead."
ASYNCHRONOUS = """
    all_gather_start all_gather_reduced_start all_gather_done all_to_all_start all_to_all_done
    pbroadcast_start pbroadcast_done ppermute_start ppermute_done psum_start psum_invariant_start
    unreduced_psum_start psum_done reduce_scatter_start unreduced_reduce_scatter_start
    reduce_scatter_done
"""

_GROUPS = {
    ("it is a cuDNN kernel, which needs a GPU", "Trace with `implementation='xla'`."): """
        cudnn_fusion scaled_matmul scaled_matmul_wrapper
        dot_product_attention_fwd dot_product_attention_fwd_wrapper
        dot_product_attention_bwd dot_product_attention_bwd_wrapper
        dot_product_attention_fp8_fwd dot_product_attention_fp8_fwd_wrapper
        dot_product_attention_fp8_bwd dot_product_attention_fp8_bwd_wrapper
    """,
    ("`jax.export` adds it around a function", "Trace the function that was exported."): """
        dimension_size shape_assertion
    """,
    ("it is a host callback, whose function is not in the text", "Leave the call out."): """
        id_tap infeed outfeed outside_call
    """,
    ("in a text, it is only the name of an exported function", _TRACE): "call_exported",
    ("JAX makes it only while it lowers another primitive", "Trace the public call instead."): """
        geqp3 philox2x32 philox4x32 raw_bits select_and_scatter threefry4x32
    """,
    ("it works on an extended dtype that is not a PRNG key", "Trace on the stored array."): """
        from_edtype to_edtype
    """,
    ("in a text, it is one half of an asynchronous collective", _TRACE): ASYNCHRONOUS,
    ("it is one half of an asynchronous TPU operation", "Use the ordinary call."): """
        compute_on_done dynamic_update_slice_async_start dynamic_update_slice_async_done
    """,
    ("it is a scaled or sparse product, which XLA lacks on a CPU", "Use `lax.dot_general`."): """
        dot_general_ext
    """,
    ("it is a rare collective that is not supported", "Use `lax.all_gather` and select."): """
        pbroadcast_dynamic pmax_scatter pmin_scatter pxor ragged_all_to_all
    """,
    ("in a text, it lacks its partitioning rule", _TRACE): "custom_partitioning",
    ("it belongs to Pallas's fuser for device kernels", "Call the plain function."): """
        custom_fusion fusible pack_dtype unpack_dtype
    """,
    ("it is a compiled TPU kernel", "Trace the same computation in plain JAX."): "tpu_custom_call",
    ("it is a command for a GPU's runtime", "Trace the same computation in plain JAX."): """
        thunky.all_gather thunky.all_reduce thunky.all_to_all thunky.async_done thunky.async_start
        thunky.call_jax thunky.call_thunky_nested thunky.collective_group thunky.collective_permute
        thunky.cond thunky.copy thunky.custom_call thunky.inline_constant thunky.memset
        thunky.memzero thunky.ptx_kernel thunky.reduce_scatter thunky.while
    """,
    ("its callback writes to XLA's own buffers", "Use `jax.pure_callback`."): "buffer_callback",
    ("it works on a private container of JAX's", "Use `jax.new_ref`, or return the value."): """
        box_get box_set log_extend log_read new_box new_log
    """,
    ("it fixes a device's memory layout", "Leave out the call; values do not need it."): "relayout",
}
REFUSED = {name: reason for reason, names in _GROUPS.items() for name in names.split()}


def refusal(primitive: str) -> CannotExpress:
    unknown = ("unjax does not know this primitive", _REGISTER.format(name=primitive))
    return CannotExpress(*REFUSED.get(primitive, unknown))
