"""Generated modules under real MPI, and under jax.distributed."""

import importlib.util
import pickle
import shutil
import socket
import sysconfig

import jax
import pytest

import unjax
from tests.cases.sharding import COLLECTIVES, expected_of
from tests.harness.processes import example, finish, start
from tests.support import assert_same

MPIEXEC = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or shutil.which("mpiexec")
needs_mpi = pytest.mark.skipif(
    MPIEXEC is None or importlib.util.find_spec("mpi4py") is None,
    reason="mpiexec or mpi4py is absent",
)


def mpi(folder, ranks, script):
    return finish(start(folder, script, launcher=[MPIEXEC, "-n", str(ranks)]))[0]


def training_step(monkeypatch):
    module = example("data_parallel", monkeypatch)
    return module.train_step, (module.initial_params(), *module.batch(0))


WITHOUT_AMBIENT = [name for name, case in COLLECTIVES.items() if case.ambient is None]


def every_collective(x):
    return {name: COLLECTIVES[name].fn(x) for name in WITHOUT_AMBIENT}


RUN_ALL = """
import pickle, sys
import collectives, training
from mpi4py import MPI

x, args = pickle.load(open("args.pickle", "rb"))
results = collectives.every_collective(x), training.train_step(*args)
assert "jax" not in sys.modules and "unjax" not in sys.modules
pickle.dump(results, open(f"rank{MPI.COMM_WORLD.rank}.pickle", "wb"))
"""


@needs_mpi
def test_every_collective_and_a_training_step_on_four_ranks(tmp_path, monkeypatch):
    step, args = training_step(monkeypatch)
    x = COLLECTIVES["shard_map"].argument()
    unjax.trace(every_collective, x).save(tmp_path / "collectives.py", "numpy")
    unjax.trace(step, *args).save(tmp_path / "training.py", "numpy")
    (tmp_path / "args.pickle").write_bytes(pickle.dumps((x, args)))
    # With no threads to fall back on, the shards can only be ranks.
    no_threads = "import threading; threading.Thread.start = None\n"
    status, output = mpi(tmp_path, 4, no_threads + RUN_ALL)
    assert (status, output) == (0, ""), output
    expected = {name: expected_of(name) for name in WITHOUT_AMBIENT}, jax.jit(step)(*args)
    for rank in range(4):
        assert_same(pickle.loads((tmp_path / f"rank{rank}.pickle").read_bytes()), expected)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, case = tmp_path_factory.mktemp("mpi"), COLLECTIVES["extremes"]
    unjax.trace(lambda x: case.fn(x), case.argument()).save(folder / "job.py", "numpy")
    return folder


CALL = """
import os, sys
import numpy as np
import job

x = np.ones((8, 4), np.float32)
if os.environ.get("PMI_RANK", os.environ.get("PMIX_RANK")) == "2":
    {trouble}
job.function(x)
"""


@needs_mpi
def test_wrong_rank_count_says_which_is_right(folder):
    status, output = mpi(folder, 2, CALL.format(trouble="pass"))
    assert status != 0
    assert "needs 4 MPI ranks, but there are 2. Use `mpiexec -n 4`" in output


@needs_mpi
@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        ("raise OSError('no data')", "no data"),
        ("sys.exit(0)", "rank 2 has exited"),
        ("job.pmin = None", "'NoneType' object is not callable"),
    ],
    ids=["before the call", "silent exit", "between collectives"],
)
def test_trouble_on_one_rank_ends_the_job(folder, trouble, message):
    status, output = mpi(folder, 4, CALL.format(trouble=trouble))
    assert status != 0
    assert message in output


TWO_PROCESSES = """
import pickle, sys
import jax
from jax.sharding import NamedSharding, PartitionSpec as P

address, index = sys.argv[1], int(sys.argv[2])
jax.distributed.initialize(
    address, 2, index, coordinator_bind_address=address, cluster_detection_method="deactivate"
)
import training

assert (jax.local_device_count(), jax.device_count()) == (2, 4)
params, *batch = pickle.load(open("args.pickle", "rb"))
rows = NamedSharding(training.mesh, P("batch"))
# Each process sees only its own half of the batch.
halves = [x[index * len(x) // 2 :][: len(x) // 2] for x in batch]
batch = [jax.make_array_from_process_local_data(rows, half) for half in halves]
for _ in range(2):
    params, loss = training.train_step(params, *batch)
pickle.dump(jax.device_get((params, loss)), open(f"process{index}.pickle", "wb"))
jax.distributed.shutdown()
"""


def test_training_step_in_two_jax_processes(tmp_path, monkeypatch):
    step, (params, *batch) = training_step(monkeypatch)
    unjax.trace(step, params, *batch).save(tmp_path / "training.py")
    (tmp_path / "args.pickle").write_bytes(pickle.dumps((params, *batch)))
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    devices = {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    workers = [start(tmp_path, TWO_PROCESSES, address, index, **devices) for index in range(2)]
    for status, output in finish(*workers):
        assert status == 0, output
    for _ in range(2):
        params, loss = jax.jit(step)(params, *batch)
    for index in range(2):
        got = pickle.loads((tmp_path / f"process{index}.pickle").read_bytes())
        assert_same(got, (params, loss))
