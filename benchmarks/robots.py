"""Times a step of MJX's humanoid as C, under `jax.jit` and as MuJoCo's own `mj_step`.

    python -m benchmarks.robots

It also times the Jacobian of a chain of 18 joints, in steps of that chain. It needs mujoco-mjx.
"""

from functools import partial
from importlib import resources

import jax
import mujoco
import numpy as np
from mujoco import mjx

import unjax
from benchmarks import timing
from unjax.tools.bench import duration

JOINTS = 18
_LINK = (
    '<body pos="0 0 .2"><joint axis="{}" range="-90 90" damping=".1"/>'
    '<geom type="capsule" size=".03" fromto="0 0 0 0 0 .2" contype="0" conaffinity="0"/>'
)


def step_of(model):
    on_device = mjx.put_model(model)
    rest = mjx.make_data(on_device)

    def step(position, velocity, force):
        data = mjx.step(on_device, rest.replace(qpos=position, qvel=velocity, qfrc_applied=force))
        return data.qpos, data.qvel

    return step


def compiled(fn, args):
    """Errors count against each result's largest element, as a Jacobian's span many magnitudes."""
    run = partial(unjax.trace(fn, *args).compile("c"), *args)
    for got, expected in zip(*map(jax.tree.leaves, (run(), jax.jit(fn)(*args)))):
        np.testing.assert_allclose(got, expected, atol=1e-9 * np.abs(expected).max())
    return run


def medians(runs):
    return timing.medians({name: partial(timing.sample, run) for name, run in runs.items()}, 1.5)


def humanoid():
    """From one state in which it stands on the floor."""
    path = resources.files(mjx) / "test_data" / "humanoid" / "humanoid.xml"
    model = mujoco.MjModel.from_xml_path(str(path))
    data = mujoco.MjData(model)
    mujoco.mj_step(model, data, 20)
    step, args = step_of(model), (data.qpos.copy(), data.qvel.copy(), np.zeros(model.nv))
    jitted, on_device = jax.jit(step), jax.device_put(args)

    def native():
        data.qpos, data.qvel = args[:2]
        mujoco.mj_step(model, data)

    runs = {"C": compiled(step, args), "XLA": lambda: jitted(*on_device)[0].block_until_ready()}
    times = medians(runs | {"mj_step": native})
    print("Humanoid:", ", ".join(f"{name} {duration(x)}" for name, x in times.items()))


def chain():
    links = "".join(_LINK.format(("0 0 1", "0 1 0")[i % 2]) for i in range(JOINTS))
    xml = f"<mujoco><worldbody>{links}{'</body>' * JOINTS}</worldbody></mujoco>"
    step = step_of(mujoco.MjModel.from_xml_string(xml))
    args = tuple(0.5 * np.random.default_rng(0).normal(size=(3, JOINTS)))
    return step, args


def jacobian():
    step, args = chain()
    runs = {"step": step, "Jacobian": jax.jacfwd(step, (0, 1, 2))}
    times = medians({name: compiled(fn, args) for name, fn in runs.items()})
    steps = times["Jacobian"] / times["step"]
    print(
        f"Chain: a step takes {duration(times['step'])}; its {3 * JOINTS} columns {steps:.0f} steps"
    )


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    humanoid()
    jacobian()
