"""What the linker takes for granted about the helpers."""

import ast
import collections
from importlib import resources


def test_helper_names_are_unique():
    folders = map(resources.files, ("unjax.runtime", "unjax.runtime.numpy"))
    files = [x for folder in folders for x in folder.iterdir() if x.name.endswith(".py")]
    names = collections.Counter(
        node.name
        for file in files
        for node in ast.parse(file.read_text()).body
        if isinstance(node, ast.FunctionDef | ast.ClassDef)
    )
    assert names.total() > 50
    assert [name for name, count in names.items() if count > 1] == []
