"""Calls the saved modules of a folder on their pickled arguments, and pickles what they return."""

import importlib
import importlib.util
import pickle
import sys
from pathlib import Path

assert not any(map(importlib.util.find_spec, ("jax", "jaxlib", "unjax")))
sys.path.insert(0, sys.argv[1])
for path in sorted(Path(sys.argv[1]).glob("*.args")):
    name, args = pickle.loads(path.read_bytes())
    results = getattr(importlib.import_module(path.stem), name)(*args)
    path.with_suffix(".results").write_bytes(pickle.dumps(results))
