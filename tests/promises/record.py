"""Records what a release promises: its interface, and files as its users have stored them.

With the release's `src` on PYTHONPATH:  python -m tests.promises.record tests/promises/COMMIT
"""

import inspect
import json
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import unjax
from unjax.cli import cli

WEIGHTS = np.arange(400, dtype=np.float32).reshape(20, 20) / 400
X = np.linspace(-1, 1, 20, dtype=np.float32)


def layer(x, gain):
    return jnp.tanh(x @ WEIGHTS) * gain


def step(state, goal, key):
    moved = state["position"] + state["speeds"][0] * goal
    return {"position": moved, "noise": jax.random.bits(key)}, moved.sum()


def step_program():
    state = {"position": X[:3], "speeds": (X[:3], np.zeros((2, 2), np.int8))}
    return unjax.trace(step, state, np.float32(2), jax.random.key(0))


def _parameters(function):
    return [
        [x.name, x.kind.name, None if x.default is x.empty else repr(x.default)]
        for x in inspect.signature(function).parameters.values()
    ]


def _public(value):
    return sorted(name for name in dir(value) if not name.startswith("_"))


def interface():
    exported = {name: getattr(unjax, name) for name in unjax.__all__}
    logarithm = unjax.trace(jnp.log, X)
    results = {
        "Program": logarithm,
        "check": logarithm.check(),
        "explain": unjax.explain(logarithm),
        "find_nan": unjax.find_nan(logarithm, X),
        "minimize": unjax.minimize(logarithm, X),
    }
    members = {
        f"{owner}.{name}": getattr(result, name)
        for owner, result in results.items()
        for name in _public(result)
    }
    named = exported | members
    return {
        "names": sorted(named),
        "parameters": {name: _parameters(x) for name, x in named.items() if inspect.isroutine(x)},
        "flags": sorted(
            f"{name} {flag}"
            for name, command in cli.commands.items()
            for option in command.params
            for flag in (*option.opts, *option.secondary_opts)
        ),
    }


def record(folder):
    folder.mkdir()
    (folder / "interface.json").write_text(json.dumps(interface()) + "\n")
    for target in ("jax", "numpy"):
        module = folder / f"layer_{target}.py"
        unjax.trace(layer, X, X).save(module, target)
        module.rename(module.with_suffix(".py.txt"))  # So that no formatter touches it.
    np.savez(folder / "by_name.npz", gain=X + 2, x=X)
    np.savez(folder / "by_position.npz", arg1=X + 2, arg0=X, out0=X)
    np.savez(folder / "for_a_text.npz", arg1=X + 2, arg0=X, const0=WEIGHTS)
    step_program().save(folder / "step.c", "c")
    (folder / "step.c").unlink()


if __name__ == "__main__":
    record(Path(sys.argv[1]))
