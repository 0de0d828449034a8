"""Three of the applications as a user of PyTorch would write them, with Flax's weights in them."""

import jax
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn


def holding(module, **tensors):
    with torch.no_grad():
        for name, x in tensors.items():
            getattr(module, name).copy_(x)
    return module


def linear(p):
    bias = p["bias"].flatten()
    weight = p["kernel"].reshape(-1, len(bias)).T
    return holding(nn.Linear(*weight.T.shape), weight=weight, bias=bias)


def layer_norm(p):
    return holding(nn.LayerNorm(len(p["scale"]), 1e-6), weight=p["scale"], bias=p["bias"])


def conv(p, **settings):
    layer = nn.Conv2d(*p["kernel"].shape[2:], 3, **settings)
    return holding(layer, weight=p["kernel"].permute(3, 2, 0, 1), bias=p["bias"])


class Block(nn.Module):
    def __init__(self, p):
        super().__init__()
        attention = p["MultiHeadDotProductAttention_0"]
        self.heads = attention["query"]["bias"].shape
        self.projections = nn.ModuleList(linear(attention[x]) for x in ("query", "key", "value"))
        self.out, self.up, self.down = map(linear, (attention["out"], p["Dense_1"], p["Dense_0"]))
        self.first, self.second = layer_norm(p["LayerNorm_0"]), layer_norm(p["LayerNorm_1"])

    def forward(self, x):
        h = self.first(x)
        q, k, v = (f(h).unflatten(-1, self.heads).transpose(1, 2) for f in self.projections)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.down(F.gelu(self.up(self.second(x)), approximate="tanh"))


def transformer(variables):
    p = variables["params"]
    return nn.Sequential(
        nn.Embedding.from_pretrained(p["Embed_0"]["embedding"], freeze=False),
        *(Block(x) for name, x in sorted(p.items()) if name.startswith("Block")),
        layer_norm(p["LayerNorm_0"]),
        linear(p["Dense_0"]),
    )


class Stage(nn.Module):
    def __init__(self, variables, i):
        super().__init__()
        p, stats = variables["params"], variables["batch_stats"][f"BatchNorm_{i}"]
        self.down = conv(p[f"Conv_{3 * i}"], stride=2)
        self.first, self.second = (conv(p[f"Conv_{3 * i + n}"], padding=1) for n in (1, 2))
        self.norm = holding(
            nn.BatchNorm2d(len(stats["mean"])).eval(),
            weight=p[f"BatchNorm_{i}"]["scale"],
            bias=p[f"BatchNorm_{i}"]["bias"],
            running_mean=stats["mean"],
            running_var=stats["var"],
        )

    def forward(self, x):
        x = self.down(F.pad(x, (0, 1, 0, 1))).relu_()
        return (x + self.second(self.norm(self.first(x)).relu_())).relu_()


class ConvNet(nn.Module):
    def __init__(self, variables):
        super().__init__()
        stages = nn.Sequential(*(Stage(variables, i) for i in range(3)))
        self.stages = stages.to(memory_format=torch.channels_last)
        self.head = linear(variables["params"]["Dense_0"])

    def forward(self, images):
        return self.head(self.stages(images.permute(0, 3, 1, 2)).mean((2, 3)))


class Recurrent(nn.Module):
    def __init__(self, variables):
        super().__init__()
        cell = variables["params"]["cell"]
        self.lstm = holding(
            nn.LSTM(*cell["ii"]["kernel"].shape, batch_first=True),
            weight_ih_l0=torch.cat([cell[f"i{gate}"]["kernel"].T for gate in "ifgo"]),
            weight_hh_l0=torch.cat([cell[f"h{gate}"]["kernel"].T for gate in "ifgo"]),
            bias_hh_l0=torch.cat([cell[f"h{gate}"]["bias"] for gate in "ifgo"]),
            bias_ih_l0=torch.zeros(()),
        )

    def forward(self, inputs):
        return self.lstm(inputs)[0]


NETWORKS = {
    "transformer_forward": transformer,
    "residual_convnet": ConvNet,
    "lstm_sequence": Recurrent,
}


def by_hand(name, args):
    """The module for an application, and its input as a tensor."""
    variables, x = jax.tree.map(lambda x: torch.tensor(np.asarray(x)), args)
    return NETWORKS[name](variables), x
