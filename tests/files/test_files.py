"""Saving never loses a file of the user's."""

import os
import stat
import subprocess
import sys
import zipfile

import jax.numpy as jnp
import numpy as np
import pytest

import unjax
from tests.cases import normal
from tests.support import assert_same, every_target, import_file

X = normal(20)


def layer(seed):
    weights = np.random.default_rng(seed).normal(size=(20, 20)).astype(np.float32)
    return unjax.trace(lambda x: x @ weights, X), X @ weights


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@every_target
def test_our_own_output_is_replaced(target, tmp_path):
    name = "model.c" if target == "c" else "model.py"
    layer(0)[0].save(name, target)
    first = contents(tmp_path)
    layer(1)[0].save(name, target)
    assert contents(tmp_path) != first
    os.remove(name)
    layer(0)[0].save(name, target)
    assert contents(tmp_path) == first


def save_checkpoint():
    np.savez("model.npz", w=X, step=7)


def swap_the_weights():
    layer(0)[0].save("model.py", "numpy")
    np.savez("model.npz", **{key: x + 1 for key, x in np.load("model.npz").items()})


def add_an_entry():
    layer(0)[0].save("model.py", "numpy")
    with zipfile.ZipFile("model.npz", "a") as archive:
        archive.writestr("notes.txt", "precious")


def write(name):
    def prepare():
        with open(name, "w") as file:
            file.write("precious")

    return prepare


@pytest.mark.parametrize(
    ("prepare", "path", "target"),
    [
        (save_checkpoint, "model.py", "numpy"),
        (save_checkpoint, "model.py", "jax"),
        (swap_the_weights, "model.py", "numpy"),
        (add_an_entry, "model.py", "numpy"),
        (write("model.npz"), "model.py", "numpy"),
        (write("model.h"), "model.c", "c"),
        (write("model.c"), "model.h", "c"),
        (write("model.c"), "model", "c"),
    ],
)
def test_a_file_that_the_user_did_not_name_is_kept(prepare, path, target, tmp_path):
    prepare()
    before = contents(tmp_path)
    with pytest.raises(unjax.UnjaxError, match=r"would replace model\.\w+, .* another name"):
        layer(1)[0].save(path, target)
    assert contents(tmp_path) == before


def test_a_checkpoint_is_no_obstacle_where_no_archive_is_needed():
    save_checkpoint()
    unjax.trace(jnp.sin, X).save("model.py")
    assert set(np.load("model.npz")) == {"w", "step"}


def test_a_minimized_script_keeps_the_arguments_beside_it(tmp_path):
    x = normal(2000)
    np.savez("repro.npz", x=x)
    program = unjax.trace(jnp.sin, x)
    result = unjax.minimize(program, x, failure=lambda _, *args: np.array_equal(args, [x]))
    with pytest.raises(unjax.UnjaxError, match=r"would replace repro\.npz"):
        result.save("repro.py")
    for _ in range(2):
        result.save("other.py")
    assert sorted(contents(tmp_path)) == ["other.npz", "other.py", "repro.npz"]


SOURCE = "def predict(x):\n    return x * 2\n"


@pytest.mark.parametrize("output", ["net.py", "link.py", "./folder/../net.py"])
def test_the_traced_source_is_kept(output, tmp_path):
    (tmp_path / "net.py").write_text(SOURCE)
    os.symlink("net.py", "link.py")
    os.mkdir("folder")
    program = unjax.trace(import_file(tmp_path / "net.py").predict, X)
    for save in (program.save, unjax.explain(program).save):
        with pytest.raises(unjax.UnjaxError, match="one of the program's inputs"):
            save(output)
    assert (tmp_path / "net.py").read_text() == SOURCE


def test_an_imported_module_is_kept_unless_it_is_ours(tmp_path, monkeypatch):
    program = unjax.trace(jnp.sin, X)
    (tmp_path / "net.py").write_text(SOURCE)
    program.save("out.py")
    for name in ("net", "out"):
        monkeypatch.setitem(sys.modules, name, import_file(tmp_path / f"{name}.py"))
    program.save("out.py", "numpy")
    with pytest.raises(unjax.UnjaxError, match="another name"):
        program.save("net.py")


@pytest.mark.parametrize("mode", [0o600, 0o755, 0o444])
def test_a_file_keeps_its_mode(mode, tmp_path):
    (tmp_path / "model.py").write_text("old")
    os.chmod("model.py", mode)
    layer(0)[0].save("model.py")
    assert stat.S_IMODE(os.stat("model.py").st_mode) == mode


def test_a_module_saved_through_a_link_loads_by_either_name(tmp_path):
    os.mkdir("store")
    layer(0)[0].save("store/real.py", "numpy")
    os.symlink("store/real.py", "link.py")
    program, expected = layer(1)
    program.save("link.py", "numpy")
    assert os.path.islink("link.py")
    for name in ("link.py", "store/real.py"):
        assert_same(import_file(tmp_path / name).function(X), expected)


def test_a_link_to_nothing_makes_the_file_and_a_circle_is_refused(tmp_path):
    program = unjax.trace(jnp.sin, X)
    os.symlink("new.py", "link.py")
    program.save("link.py")
    assert (tmp_path / "new.py").read_text() == program.source()
    os.symlink("circle.py", "circle.py")
    with pytest.raises(unjax.UnjaxError, match="cannot write"):
        program.save("circle.py")


@every_target
def test_a_pipe_gets_the_whole_source(target):
    program = layer(0)[0]
    os.mkfifo("pipe")
    with subprocess.Popen(["cat", "pipe"], stdout=subprocess.PIPE, text=True) as reader:
        program.save("pipe", target)
        assert reader.stdout.read() == program.source(target)
    assert os.listdir() == ["pipe"]
    assert stat.S_ISFIFO(os.stat("pipe").st_mode)


def test_an_open_descriptor_is_added_to(tmp_path):
    program = unjax.trace(jnp.sin, X)
    (tmp_path / "log").write_text("earlier\n")
    with open("log", "a") as log:
        program.save(f"/dev/fd/{log.fileno()}")
    assert (tmp_path / "log").read_text() == "earlier\n" + program.source()
