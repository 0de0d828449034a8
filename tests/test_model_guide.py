"""The guide to shipping a model works as written. It runs with each JAX, for Flax NNX's sake."""

import re
import shlex
import sys

import pytest

from tests.calling.ways import import_nnx
from tests.support import ROOT, run_shell

PAGE = (ROOT / "docs/ship-a-model.md").read_text()
SECTIONS = {part.partition("\n")[0]: part for part in PAGE.split("\n## ")[1:] if "```" in part}


@pytest.mark.parametrize("title", SECTIONS)
def test_a_section_works_as_written(title, tmp_path):
    if "nnx" in SECTIONS[title]:
        import_nnx()
    printed = ""
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", SECTIONS[title], re.S | re.M):
        if language == "c":
            (tmp_path / code.split()[1]).write_text(code)
            continue
        python = shlex.join([sys.executable, "-W", "error::UserWarning", "-c", code])
        printed += run_shell(python if language == "python" else code, tmp_path)
    assert "agrees with JAX" in printed
    # Each section prints the original's result, and then that of what it has shipped.
    first, *others = (list(map(float, x.split())) for x in re.findall(r"^\[(.*)\]$", printed, re.M))
    assert others and others == [pytest.approx(first, abs=1e-4)] * len(others)
