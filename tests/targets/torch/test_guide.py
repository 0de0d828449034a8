"""The guide to porting a model works as written."""

import re
import shlex
import sys

from tests.support import ROOT, run_shell

PAGE = (ROOT / "docs/port-to-pytorch.md").read_text()
WITHOUT_JAX = "import sys; sys.modules['jax'] = sys.modules['unjax'] = None\n"


def test_the_port_is_tuned_without_jax_and_comes_back(tmp_path):
    def run(code):
        return run_shell(
            shlex.join([sys.executable, "-W", "error::UserWarning", "-c", code]), tmp_path
        )

    port, shown, tune, back = re.findall(r"^```\w+\n(.*?)^```", PAGE, re.S | re.M)
    assert "agrees with JAX" in run(port)
    assert shown in (tmp_path / "classifier.py").read_text()
    assert float(run(WITHOUT_JAX + tune).split()[-1]) > 0.95
    assert run(back) == "(8, 2)\n"
