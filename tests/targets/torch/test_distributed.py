"""Shards as the processes of `torch.distributed`, with the gloo back end."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P
from safetensors.numpy import load_file, save_file

import unjax
from tests.cases import normal
from tests.support import assert_same

RANK = """
import sys
sys.modules["jax"] = sys.modules["unjax"] = None
import torch
import torch.distributed as dist
from safetensors.torch import load_file, save_file
from job import job

rank, count, folder = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=count)
args = [x.requires_grad_() for _, x in sorted(load_file("args.safetensors").items())]
results = job(*args)
gradients = torch.autograd.grad(sum(x.sin().sum() for x in results), args)
found = {f"{at:02}": x.detach().contiguous() for at, x in enumerate([*results, *gradients])}
save_file(found, f"rank{rank}.safetensors")
dist.destroy_process_group()
"""


def assert_ranks_match_jax(fn, args, count, folder):
    """Each rank has the whole results, and the whole gradients."""
    unjax.trace(fn, *args).save(folder / "job.py", "torch", name="job")
    assert f"Its {count} shards" in (folder / "job.py").read_text()
    save_file({str(at): x for at, x in enumerate(args)}, folder / "args.safetensors")
    commands = ([sys.executable, "-c", RANK, str(x), str(count), folder] for x in range(count))
    ranks = [subprocess.Popen(command, cwd=folder) for command in commands]
    try:
        assert [rank.wait(120) for rank in ranks] == [0] * count
    finally:
        for rank in ranks:
            rank.kill()
    gradient = jax.grad(lambda args: sum(jnp.sin(x).sum() for x in fn(*args)))
    expected = jax.jit(fn)(*args), jax.jit(gradient)(args)
    for rank in range(count):
        assert_same(load_file(folder / f"rank{rank}.safetensors"), expected, 1e-4)


def test_a_data_parallel_step_on_two_processes(tmp_path):
    mesh = Mesh(jax.devices()[:2], ("data",))

    @jax.shard_map(mesh=mesh, in_specs=(P(), P("data"), P("data")), out_specs=P())
    def step(w, x, y):
        def loss(w):
            return lax.pmean(((jnp.tanh(x @ w) - y) ** 2).mean(), "data")

        value, grad = jax.value_and_grad(loss)(w)
        return value, w - 0.1 * grad

    assert_ranks_match_jax(step, (normal(4, 3), normal(8, 4), normal(8, 3)), 2, tmp_path)


def test_every_collective_on_a_mesh_of_two_axes(tmp_path):
    mesh = Mesh(np.reshape(jax.devices()[:4], (2, 2)), ("i", "j"))

    @jax.shard_map(mesh=mesh, in_specs=P("i", "j"), out_specs=P("j", "i"), check_vma=False)
    def exchange(x):
        total = lax.psum(x, "j")
        return (
            lax.all_gather(x, ("j", "i"), axis=1, tiled=True),
            lax.psum_scatter(x, "i", tiled=True),
            lax.all_to_all(x, "j", 0, 1, tiled=True),
            lax.ppermute(x, "i", [(0, 1)]),
            x * lax.pmax(lax.stop_gradient(x), "i") * lax.psum((x > 0).astype(jnp.int8), "j"),
            # Only some ranks have a use for the sum, and the others must still pass its gradient.
            lax.cond(lax.axis_index("j") == 0, lambda: total * x, lambda: jnp.ones_like(x)),
        )

    assert_ranks_match_jax(exchange, (normal(4, 4),), 4, tmp_path)
