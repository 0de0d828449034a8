"""Calls saved modules on their pickled arguments, and pickles what they return."""

import importlib
import importlib.util
import pickle
import sys
from pathlib import Path

assert not any(map(importlib.util.find_spec, ("jax", "jaxlib", "unjax")))
_, folder, *modules = sys.argv
sys.path.insert(0, folder)
for module in modules:
    path = Path(folder, f"{module}.args")
    name, args = pickle.loads(path.read_bytes())
    results = getattr(importlib.import_module(module), name)(*args)
    path.with_suffix(".results").write_bytes(pickle.dumps(results))
