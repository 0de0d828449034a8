import os
import pty
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import unjax
from tests.support import import_file
from unjax.cli import main, objects

TEXT = """{ lambda k:f32[3]; a:f32[3]. let
    b:f32[3] = mul a k
    c:f32[] = reduce_sum[axes=(0,)] b
  in (c,) }"""
MODULE = """
import jax.numpy as jnp
import numpy as np

def loss(w, x):
    return jnp.sum(jnp.tanh(x @ w))

def make():
    return np.ones((3, 2), np.float32), np.zeros((4, 3), np.float32)

def broken():
    return 1 / 0
"""


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys, recwarn):
    """Runs a command line in a folder with a text and a module; gives status, output and errors."""
    (tmp_path / "dot.txt").write_text(TEXT)
    (tmp_path / "model.py").write_text(MODULE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    objects._import.cache_clear()  # Each test has a model.py of its own.

    def run(line):
        monkeypatch.setattr(sys, "argv", ["unjax", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


def test_library_gives_each_function_its_own_options(cli, tmp_path):
    line = "loss=model.py:loss --arg f32[3,n] --arg=f32[4,3] --constraint n==2 dot=dot.txt"
    assert cli(f"library robot {line} again=model.py:loss --args model.py:make")[:2] == (0, "")
    header = (tmp_path / "robot/robot.h").read_text()
    assert "int robot_dot(const float k[3], const float a[3], float *out," in header
    assert "w is f32[3,2]." in header and "int robot_again(" in header


def test_library_takes_a_dictionary_of_programs(cli, tmp_path):
    (tmp_path / "export.py").write_text(
        "import numpy as np, unjax\nW = np.arange(3, dtype='f')\n"
        "def programs():\n    return {'scale': unjax.trace(lambda x: W * x, W)}\n"
    )
    assert cli("library --weights w.safetensors robot export.py:programs")[:2] == (0, "")
    assert list(load_file("robot/w.safetensors")) == ["W"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("model.py:loss", "write KEY=model.py:loss"),
        ("dot.txt", "expected KEY=INPUT"),
        ("--arg f32[3] f=dot.txt", "The options of a function come after it"),
        ("f=dot.txt f=dot.txt", "two functions have the key f"),
        ("f=dot.txt --nonsense", "No such option"),
        ("f=dot.txt --arg", "requires an argument"),
        ("f=dot.txt g=model.py:loss", "for g: model.py:loss needs arguments"),
        ("f-1=dot.txt", "the key 'f-1' cannot name a function"),
    ],
)
def test_library_refuses(cli, tmp_path, words, message):
    status, _, err = cli(f"library robot {words}")
    assert (status, message in err, (tmp_path / "robot").exists()) == (2, True, False), err


def test_help_and_version(cli):
    assert cli("--version")[:2] == (0, f"unjax, version {unjax.__version__}\n")
    assert all(command in cli("--help")[1] for command in ("decompile", "run", "check", "bench"))


def test_decompile_prints_or_saves(cli, tmp_path):
    status, out, err = cli("decompile dot.txt --name dot")
    assert (status, "def dot(k, a):" in out, "\x1b" in out) == (0, True, False)
    assert err.startswith("warning:")
    assert cli("decompile model.py:loss --arg f32[3,2] --arg f32[4,3] -o loss.c")[:2] == (0, "")
    assert (tmp_path / "loss.h").exists()
    assert "model.py:6" in cli("decompile model.py:loss --args model.py:make --locations")[1]


@pytest.mark.parametrize("names", [("const0", "arg0"), ("k", "a"), ("arr_0", "arr_1")])
def test_run_takes_and_saves_arrays(cli, names):
    np.savez("args.npz", **dict(zip(names, np.float32([[1, 2, 3], [4, 5, 6]]))))
    assert cli("run dot.txt --args args.npz -t numpy")[:2] == (0, "result: f32[] = 32.\n")
    assert cli("run dot.txt --args args.npz -t c -o out.npz")[0] == 0
    assert np.load("out.npz")["out0"] == 32


def test_check_and_bench_report(cli):
    status, out, _ = cli("check model.py:loss --args model.py:make -t numpy")
    assert (status, "agrees with JAX" in out) == (0, True)
    status, out, _ = cli("bench dot.txt -t numpy")
    assert (status, "numpy" in out) == (0, True)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("decompile missing.txt", "cannot read missing.txt"),
        ("decompile model.py", "model.py:function"),
        ("decompile model.py:lost", "It defines: loss, make, broken"),
        ("decompile nowhere.py:f", "no file nowhere.py"),
        ("decompile no_such_module:f", "No module named"),
        ("decompile model.py:loss", "--arg 'f32[8,5]'"),
        ("decompile model.py:loss --arg f32[3] --arg f32[2]", "cannot trace loss"),
        ("decompile model.py:loss --arg f33[3]", "f33"),
        ("decompile model.py:loss --args model.py:broken", "model.py:12: ZeroDivisionError"),
        ("decompile dot.txt -o missing/out.py", "cannot write"),
        ("run dot.txt --args dot.txt", "not an archive"),
    ],
)
def test_wrong_input_gets_one_message(cli, line, message):
    status, out, err = cli(line)
    assert (status, out, err.count("error:")) == (2, "", 1)
    assert message in err


def test_standard_input_and_colour_on_a_terminal():
    reader, terminal = pty.openpty()
    command = [sys.executable, "-m", "unjax", "decompile", "-", "-t", "numpy"]
    environment = {key: value for key, value in os.environ.items() if key != "NO_COLOR"}
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=terminal, env=environment
    ) as process:
        process.communicate(TEXT.encode())
    assert process.returncode == 0
    assert b"\x1b[" in os.read(reader, 1000)
    os.close(reader), os.close(terminal)


@pytest.mark.parametrize(
    "line",
    [
        "decompile model.py:loss --args model.py:make -o model.py",
        "decompile dot.txt -o dot.txt",
        "decompile dot.txt --args args.npz -o ./args.npz",
        "run dot.txt --args args.npz -o args.npz",
        "explain dot.txt -o dot.txt",
        "minimize model.py:loss --args model.py:make -o model.py",
        "minimize dot.txt --failure predicate:model.py:broken -o model.py",
    ],
)
def test_no_command_replaces_its_input(cli, tmp_path, line):
    np.savez("args.npz", k=np.ones(3, "f"), a=np.ones(3, "f"))
    files = [tmp_path / name for name in ("model.py", "dot.txt", "args.npz")]
    before = [file.read_bytes() for file in files]
    status, _, err = cli(line)
    assert (status, "Choose another name" in err) == (2, True)
    assert [file.read_bytes() for file in files] == before


NESTED = """
def predict(params, x):
    return x @ params["layers"][1]["w"] + params["layers"][0]["w"].sum()
"""
LAYERS = {"layers.0.w": np.ones(2, np.float32), "layers.1.w": np.eye(2, dtype=np.float32)}


@pytest.mark.parametrize("file", ["dots.npz", "slashes.npz", "dots.safetensors"])
def test_nested_keys_are_pytrees(cli, tmp_path, file):
    (tmp_path / "model.py").write_text(NESTED)
    arrays = {"x": np.float32([3, 4])} | {f"params.{key}": x for key, x in LAYERS.items()}
    save_file(arrays, "dots.safetensors")
    np.savez("dots.npz", **arrays)
    np.savez("slashes.npz", **{key.replace(".", "/"): x for key, x in arrays.items()})
    assert cli(f"run model.py:predict --args {file}") == (0, "result: f32[2] = [5. 6.]\n", "")


def test_a_checkpoint_is_the_first_argument(cli, tmp_path):
    (tmp_path / "model.py").write_text(NESTED)
    save_file(LAYERS, "model.safetensors")
    status, out, _ = cli("check model.py:predict --args model.safetensors --arg f32[5,2]")
    assert (status, "agrees" in out) == (0, True)
    (tmp_path / "cut.safetensors").write_bytes((tmp_path / "model.safetensors").read_bytes()[:-1])
    np.savez("clash.npz", **{"params": np.ones(2), "params.w": np.ones(2), "x": np.ones(2)})
    for file, message in [
        ("cut.safetensors", "cannot read cut.safetensors"),
        ("none.safetensors", "cannot read none.safetensors"),
        ("clash.npz", "params.w is both an array and a part of another key"),
    ]:
        status, _, err = cli(f"run model.py:predict --args {file}")
        assert (status, message in err) == (2, True), err


def test_weights_go_to_their_own_file(cli, tmp_path):
    (tmp_path / "model.py").write_text(
        "import numpy as np\nW = np.ones(3, 'f')\nf = lambda x: x @ W"
    )
    assert cli("decompile model.py:f --arg f32[3] -o f.c --weights f.safetensors") == (0, "", "")
    assert list(load_file("f.safetensors")) == ["W"]
    assert (
        "--weights needs -o" in cli("decompile model.py:f --arg f32[3] --weights f.safetensors")[2]
    )


def test_symbolic_sizes(cli, tmp_path):
    loss = "model.py:loss --arg f32[width,2] --arg f32[batch,width] --constraint batch<=16"
    assert cli(f"decompile {loss} -t numpy -o out.py")[0] == 0
    function = import_file(tmp_path / "out.py").loss
    assert function(np.ones((9, 2), np.float32), np.zeros((16, 9), np.float32)) == 0
    assert "width=3, batch=16" in cli(f"check {loss} -t c")[1]
    assert "int64_t width, int64_t batch" in cli(f"decompile {loss} -t c")[1]
    assert cli(f"run {loss}")[1].startswith("result: f32[] = ")
    status, _, errors = cli(f"run {loss} --constraint batch>3")
    assert status == 2 and "is not a constraint on sizes" in errors
