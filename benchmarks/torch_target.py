"""The saved PyTorch output against hand-written modules, in eager mode.

Run it from the repository's root: `python -m benchmarks.torch_target`.
"""

import runpy
import tempfile
from functools import partial
from pathlib import Path

import torch

import unjax
from benchmarks.applications import APPLICATIONS
from benchmarks.timing import medians, sample
from benchmarks.torch_by_hand import NETWORKS, by_hand

SECONDS = 4


def inference(model, x):
    return torch.no_grad()(partial(model, x))


def training(model, x):
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)

    def step():
        optimizer.zero_grad()
        model(x).square().mean().backward()
        optimizer.step()

    return step


def generated(fn, args):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.py")
        unjax.trace(partial(fn, args[0]), args[1]).save(path, "torch")
        return runpy.run_path(str(path))["Model"]()


def main():
    print("| Network | Work | Generated | By hand | Ratio |\n|---|---|--:|--:|--:|")
    for name in NETWORKS:
        fn, args = APPLICATIONS[name]()
        ours, (theirs, x) = generated(fn, args), by_hand(name, args)
        torch.testing.assert_close(ours(x), theirs(x), rtol=1e-4, atol=1e-4)
        for work in (inference, training):
            runs = {"ours": work(ours, x), "theirs": work(theirs, x)}
            a, b = medians(
                {key: partial(sample, run) for key, run in runs.items()}, SECONDS
            ).values()
            print(
                f"| {name} | {work.__name__} | {a * 1e3:.2f} ms | {b * 1e3:.2f} ms | {a / b:.2f} |"
            )


if __name__ == "__main__":
    main()
