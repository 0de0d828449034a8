"""Counts the instructions of generated and of hand-written C on an emulated Cortex-M4F, at -O2.

python -m benchmarks.microcontroller
"""

import tempfile
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

import unjax
from tests.harness.boards import CORTEX_M4, measure

LAYERS = 48, 64, 64, 12
COUNT = 256

_DENSE = """
static void dense(int inputs, int outputs, const float *w, const float *b, const float *x,
                  float *y) {
    for (int j = 0; j < outputs; j++) {
        float sum = b[j];
        for (int i = 0; i < inputs; i++) sum += x[i] * w[j * inputs + i];
        y[j] = sum;
    }
}

static void activate(int count, float *values) {
    for (int i = 0; i < count; i++) {
        const float x = values[i];
        values[i] = ACTIVATION;
    }
}

void by_hand(const float *x, float *y) {
    float first[64], second[64];
    dense(48, 64, w0, b0, x, first);
    activate(64, first);
    dense(64, 64, w1, b1, first, second);
    activate(64, second);
    dense(64, 12, w2, b2, second, y);
}
"""
_ELEMENTWISE = """
void by_hand(const float *values, float *y) {{
    for (int i = 0; i < {count}; i++) {{
        const float x = values[i];
        y[i] = {formula};
    }}
}}
"""
# Each in JAX, and in C as a function of `x`.
ACTIVATIONS = {"relu": (jax.nn.relu, "x > 0 ? x : 0"), "tanh": (jax.numpy.tanh, "tanhf(x)")}
FUNCTIONS = {
    "abs(x)**1.5": (lambda x: abs(x) ** 1.5, "powf(fabsf(x), 1.5f)"),
    "GELU": (lambda x: jax.nn.gelu(x, False), "0.5f * x * erfcf(-0.70710678f * x)"),
    "GELU by tanh": (
        jax.nn.gelu,
        "0.5f * x * (1 + tanhf(0.79788456f * (x + 0.044715f * x * x * x)))",
    ),
    "softplus": (jax.nn.softplus, "(x > 0 ? x : 0) + log1pf(expf(-fabsf(x)))"),
    "exp": (jax.numpy.exp, "expf(x)"),
    "log": (lambda x: jax.numpy.log(abs(x)), "logf(fabsf(x))"),
    "sin": (jax.numpy.sin, "sinf(x)"),
}


class Counts(NamedTuple):
    generated: int
    by_hand: int


def network(activation: str, embedded: bool) -> Counts:
    """The hand-written version has its weights transposed, so that each sum reads one row."""
    rng, (function, formula) = np.random.default_rng(0), ACTIVATIONS[activation]
    layers = [
        (rng.normal(0, 0.1, (m, n)).astype("f"), rng.normal(0, 0.1, n).astype("f"))
        for m, n in pairwise(LAYERS)
    ]

    def generated(layers, x):
        for w, b in layers[:-1]:
            x = function(x @ w + b)
        return x @ layers[-1][0] + layers[-1][1]

    weights = "".join(_array(f"w{n}", w.T) + _array(f"b{n}", b) for n, (w, b) in enumerate(layers))
    by_hand, x = weights + _DENSE.replace("ACTIVATION", formula), rng.normal(size=48).astype("f")
    if embedded:
        return _compare(lambda x: generated(layers, x), [x], by_hand)
    return _compare(generated, [layers, x], by_hand)


def elementwise(name: str) -> Counts:
    function, formula = FUNCTIONS[name]
    x = np.random.default_rng(0).normal(0, 2, COUNT).astype("f")
    return _compare(function, [x], _ELEMENTWISE.format(count=COUNT, formula=formula))


def _array(name: str, values: np.ndarray) -> str:
    return f"static const float {name}[] = {{{', '.join(f'{x:.9e}f' for x in values.flat)}}};\n"


def _compare(function: Callable, args: list, by_hand: str) -> Counts:
    """Both must give JAX's result. The hand-written function takes only the last argument."""

    def generated(*args):
        return function(*args)

    leaves, expected = jax.tree.leaves(args), np.asarray(function(*args))
    names = [f"in{n}" for n in range(len(leaves))]
    definitions = '#include "generated.h"\nvoid by_hand(const float *, float *);\n'
    definitions += "".join(map(_array, names, leaves))
    definitions += f"float y[{expected.size}], workspace[GENERATED_WORKSPACE_SIZE / 4 + 1];\n"
    show = f'for (int i = 0; i < {expected.size}; i++) printf("%.9g ", y[i]);'
    counts = []
    with tempfile.TemporaryDirectory() as name:
        sources = [Path(name, "generated.c"), Path(name, "by_hand.c")]
        unjax.trace(generated, *args).save(sources[0], "c")
        sources[1].write_text(f"#include <math.h>\n{by_hand}")
        for call in (f"generated({', '.join(names)}, y, workspace);", f"by_hand({names[-1]}, y);"):
            cost = measure(call, definitions, sources, Path(name), after=show)
            np.testing.assert_allclose(np.array(cost.output.split(), "f"), expected, 1e-4, 1e-5)
            counts.append(cost.instructions)
    return Counts(*counts)


def main() -> None:
    if reason := CORTEX_M4.unavailable():
        raise SystemExit(reason)
    rows = {
        f"Network, {x}, weights {'embedded' if embedded else 'by pointer'}": network(x, embedded)
        for x in ACTIVATIONS
        for embedded in (True, False)
    }
    rows |= {f"{x} of {COUNT} values": elementwise(x) for x in FUNCTIONS}
    print("| Program | Generated | By hand | Ratio |\n|---|---|---|---|")
    for name, (generated, by_hand) in rows.items():
        print(f"| {name} | {generated:,} | {by_hand:,} | {generated / by_hand:.2f} |")


if __name__ == "__main__":
    main()
