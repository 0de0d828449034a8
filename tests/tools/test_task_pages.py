"""The pages on debugging work as written, and show what the commands really print."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT


@pytest.mark.parametrize("name", ["fix-a-nan", "report-a-jax-bug", "explain"])
def test_a_page_works_as_written(name, tmp_path):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    page = (ROOT / "docs" / f"{name}.md").read_text()
    printed = ""
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", page, re.S | re.M):
        if language == "text":
            assert code in printed.replace(f"{tmp_path}{os.sep}", "")
        elif code.startswith("# "):
            (tmp_path / code.split()[1]).write_text(code)
        else:
            command = [sys.executable, "-c", code] if language == "python" else ["sh", "-c", code]
            options = {"cwd": tmp_path, "env": {**os.environ, "PATH": path}, "text": True}
            ran = subprocess.run(command, capture_output=True, **options)
            assert ran.returncode == ("find-nan" in code), ran.stderr
            printed = ran.stdout
    assert printed
