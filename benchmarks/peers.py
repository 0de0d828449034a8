"""Other engines that run an application. Each takes `(fn, args)` and gives a function to time."""

import os
from functools import partial
from importlib.util import find_spec

import jax
from jax.extend.core import jaxpr_as_fun

import unjax


def onnx_runtime(fn, args):
    """The weights are constants of the model, so it can fold and pack them beforehand."""
    import onnxruntime
    from jax2onnx import to_onnx

    weights, x = args
    network, shapes = partial(fn, weights), [jax.ShapeDtypeStruct(x.shape, x.dtype)]
    traced = jaxpr_as_fun(jax.make_jaxpr(unjax.trace(network, x).compile("jax"))(x))
    try:
        model = to_onnx(network, shapes)  # Seeing the layers, it writes ONNX's own operators.
    except TypeError:  # Its stand-ins for Flax's layers cannot run `nn.RNN`, nor an unused key.
        model = to_onnx(traced, shapes)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = os.cpu_count()
    options.log_severity_level = 3  # Errors alone.
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return partial(session.run, None, {session.get_inputs()[0].name: x})


def in_torch(name, _, args):
    import torch

    from benchmarks.torch_by_hand import by_hand

    torch.set_grad_enabled(False)
    model, x = by_hand(name, args)
    return lambda: [model(x)]


NETWORKS = ("transformer_forward", "residual_convnet", "lstm_sequence")


def peers_of(name):
    """Those that are installed."""
    if name not in NETWORKS:
        return {}
    found = (
        {"ONNX Runtime": onnx_runtime} if find_spec("onnxruntime") and find_spec("jax2onnx") else {}
    )
    return found | ({"PyTorch": partial(in_torch, name)} if find_spec("torch") else {})
