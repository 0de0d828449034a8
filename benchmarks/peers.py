"""Other engines that run an application. Each takes `(fn, args)` and gives a function to time."""

import os
from functools import partial
from importlib.util import find_spec

import jax
import numpy as np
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


def in_torch(build):
    """From a function of the parameters and the input, as tensors, that gives one to time."""

    def peer(_, args):
        import torch

        torch.set_grad_enabled(False)
        return build(torch, *jax.tree.map(lambda x: torch.tensor(np.asarray(x)), args))

    return peer


@in_torch
def torch_transformer(torch, variables, tokens):
    F, params = torch.nn.functional, variables["params"]

    def linear(layer):
        bias = layer["bias"].flatten()
        return partial(
            F.linear, weight=layer["kernel"].reshape(-1, len(bias)).T.contiguous(), bias=bias
        )

    def norm(layer):
        return lambda x: F.layer_norm(x, x.shape[-1:], layer["scale"], layer["bias"], 1e-6)

    def block(p):
        attention = p["MultiHeadDotProductAttention_0"]
        heads = attention["query"]["bias"].shape
        projections = [linear(attention[name]) for name in ("query", "key", "value")]
        out, down, up = linear(attention["out"]), linear(p["Dense_0"]), linear(p["Dense_1"])
        first, second = norm(p["LayerNorm_0"]), norm(p["LayerNorm_1"])

        def apply(x):
            h = first(x)
            q, k, v = (f(h).unflatten(-1, heads).transpose(1, 2) for f in projections)
            mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
            x = x + out(mixed.transpose(1, 2).flatten(2))
            return x + down(F.gelu(up(second(x)), approximate="tanh"))

        return apply

    layers = [block(p) for name, p in sorted(params.items()) if name.startswith("Block")]
    layers += [norm(params["LayerNorm_0"]), linear(params["Dense_0"])]

    def run():
        x = F.embedding(tokens, params["Embed_0"]["embedding"])
        for layer in layers:
            x = layer(x)
        return [x]

    return run


@in_torch
def torch_convnet(torch, variables, images):
    F, params = torch.nn.functional, variables["params"]

    def conv(number, **settings):
        layer = params[f"Conv_{number}"]
        weight = layer["kernel"].permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last)
        return partial(F.conv2d, weight=weight, bias=layer["bias"], **settings)

    stages = [
        (
            conv(3 * i, stride=2),
            conv(3 * i + 1, padding=1),
            conv(3 * i + 2, padding=1),
            f"BatchNorm_{i}",
        )
        for i in range(3)
    ]

    def run():
        x = images.permute(0, 3, 1, 2)
        for down, first, second, name in stages:
            x = down(F.pad(x, (0, 1, 0, 1))).relu_()
            stats, norm = variables["batch_stats"][name], params[name]
            y = F.batch_norm(first(x), stats["mean"], stats["var"], norm["scale"], norm["bias"])
            x = (x + second(y.relu_())).relu_()
        return [x.mean((2, 3)) @ params["Dense_0"]["kernel"] + params["Dense_0"]["bias"]]

    return run


@in_torch
def torch_lstm(torch, variables, inputs):
    cell = variables["params"]["cell"]
    lstm = torch.nn.LSTM(*cell["ii"]["kernel"].shape, batch_first=True)
    lstm.weight_ih_l0.copy_(torch.cat([cell[f"i{gate}"]["kernel"].T for gate in "ifgo"]))
    lstm.weight_hh_l0.copy_(torch.cat([cell[f"h{gate}"]["kernel"].T for gate in "ifgo"]))
    lstm.bias_hh_l0.copy_(torch.cat([cell[f"h{gate}"]["bias"] for gate in "ifgo"]))
    lstm.bias_ih_l0.zero_()
    return lambda: lstm(inputs)[:1]


NETWORKS = {
    "transformer_forward": torch_transformer,
    "residual_convnet": torch_convnet,
    "lstm_sequence": torch_lstm,
}


def peers_of(name):
    """Those that are installed."""
    if name not in NETWORKS:
        return {}
    found = (
        {"ONNX Runtime": onnx_runtime} if find_spec("onnxruntime") and find_spec("jax2onnx") else {}
    )
    return found | ({"PyTorch": NETWORKS[name]} if find_spec("torch") else {})
