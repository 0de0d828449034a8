"""Programs and files of every release keep working. Each folder here is from `record.py`."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import unjax
from tests.promises.record import X, interface, layer, step_program
from tests.support import ROOT, assert_same, import_file

RELEASES = sorted(file.parent for file in Path(__file__).parent.glob("*/interface.json"))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


def test_names_parameters_and_flags_stay(release):
    old, new = json.loads((release / "interface.json").read_text()), interface()
    assert set(old["names"]) <= set(new["names"])
    assert set(old["flags"]) <= set(new["flags"])
    for name, before in old["parameters"].items():
        now = new["parameters"][name]
        if name == "Program.save":  # No target still means JAX, but for a .c or a .h file.
            before = [[*x[:2], "None"] if x[0] == "target" else x for x in before]
        added = [parameter for parameter in now if parameter not in before]
        assert [parameter for parameter in now if parameter in before] == before, name
        assert all(kind == "KEYWORD_ONLY" and default for _, kind, default in added), name


def test_the_c_signature_and_macros_stay(release, tmp_path):
    def declared(header):
        text = re.sub(r"/\*.*?\*/", "", header.read_text(), flags=re.S)
        text = re.sub(r"(_WORKSPACE_SIZE) \d+", r"\1", text)
        found = re.findall(r"#define STEP_.*|int step\([^)]*\)", text)
        return {re.sub(r"\s", "", declaration) for declaration in found}

    step_program().save(tmp_path / "step.c", "c")
    assert len(declared(release / "step.h")) > 10
    assert declared(release / "step.h") <= declared(tmp_path / "step.h")


@pytest.mark.parametrize("target", ["jax", "numpy"])
def test_a_saved_module_runs_and_can_be_saved_again(release, target, tmp_path):
    module = tmp_path / "layer.py"
    shutil.copy(release / f"layer_{target}.py.txt", module)
    shutil.copy(release / f"layer_{target}.npz", tmp_path / "layer.npz")
    assert_same(import_file(module).layer(X, X), layer(X, X))
    unjax.trace(layer, X, X).save(module, target)
    assert_same(import_file(module).layer(X, X), layer(X, X))


def test_a_saved_header_can_be_saved_again(release, tmp_path):
    shutil.copy(release / "step.h", tmp_path)
    unjax.trace(layer, X, X).save(tmp_path / "step.c", "c")
    assert "int layer(" in (tmp_path / "step.h").read_text()


@pytest.mark.parametrize("archive", ["by_name", "by_position", "for_a_text"])
def test_stored_arguments_are_read(release, archive, tmp_path):
    source, output = "tests.promises.record:layer", tmp_path / "out.npz"
    if archive == "for_a_text":
        source = tmp_path / "layer.jaxpr"
        source.write_text(str(jax.make_jaxpr(layer)(X, X)))
    options = ["--args", release / f"{archive}.npz", "-t", "numpy", "-o", output]
    subprocess.run([sys.executable, "-m", "unjax", "run", source, *options], cwd=ROOT, check=True)
    assert_same(np.load(output)["out0"], layer(X, X + 2))
