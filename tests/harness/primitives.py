"""All the primitives of the installed JAX, with those of its TPU, Triton and Mosaic GPU kernels."""

import importlib
from pathlib import Path

import jax
from jax.extend.core import Primitive


def jax_primitives():
    root = Path(jax.__file__).parent
    files = [*root.glob("_src/**/*.py"), *root.glob("experimental/mosaic/**/*.py")]
    paths = [x.relative_to(root).with_suffix("") for x in files if "Primitive(" in x.read_text()]
    names = [".".join(["jax", *x.parts]).removesuffix(".__init__") for x in paths]
    modules = map(importlib.import_module, names)
    return {x for module in modules for x in vars(module).values() if isinstance(x, Primitive)}
