"""A wheel, installed outside the checkout, has everything that the main job needs."""

import os
import subprocess
import sys

from tests.support import ROOT


def test_the_wheel_runs_the_main_job(tmp_path):
    def run(*command, **environment):
        options = {"cwd": tmp_path, "env": {**os.environ, **environment}, "text": True}
        return subprocess.run(
            [sys.executable, *command], check=True, stdout=subprocess.PIPE, **options
        ).stdout

    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=ROOT,
        check=True,
    )
    (wheel,) = tmp_path.glob("*.whl")
    run(
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-deps",
        "--no-index",
        "--no-compile",
        "--target",
        "site",
        wheel,
    )
    site, example = str(tmp_path / "site"), ROOT / "examples/nbody.jaxpr"
    assert run("-c", "import unjax; print(unjax.__file__)", PYTHONPATH=site).startswith(site)
    assert "result[5]: f64[4000]" in run(
        "site/bin/unjax", "run", example, "-t", "c", PYTHONPATH=site
    )
    for target in ("jax", "numpy"):
        assert "def step(" in run(
            "site/bin/unjax", "decompile", example, "-t", target, PYTHONPATH=site
        )
    run("site/bin/unjax", "explain", example, "-o", "page.html", PYTHONPATH=site)
    assert "<html" in (tmp_path / "page.html").read_text()
