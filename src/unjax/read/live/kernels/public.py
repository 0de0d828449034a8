"""Between Pallas's objects and the paths by which the installed release exports them."""

import enum
import functools
import importlib
import importlib.util
from typing import Any

import jax

from unjax.errors import CannotExpress
from unjax.ops.recipes import MODULES
from unjax.read.reading import REPORT

# The first of these in the name of one of JAX's own modules says who exports its contents.
_DIALECTS = {
    "triton": "pltriton",
    "mosaic_gpu": "plgpu",
    "mosaic.gpu": "plgpu",
    "mosaic.sc_": "plsc",
    "mosaic": "pltpu",
}


def dialect_of(module: str) -> str:
    return next((dialect for part, dialect in _DIALECTS.items() if part in module), "pl")


def resolve(path: str) -> Any:
    root, *names = path.split(".")
    try:
        module = importlib.import_module(MODULES[root]) if root in MODULES else jax
        return functools.reduce(getattr, names, module)
    except (ImportError, AttributeError):
        raise CannotExpress(f"this release of JAX has no `{path}`", REPORT) from None


def exists(path: str) -> bool:
    """Whether the module is there, or its member, and not only with a warning."""
    root, _, name = path.partition(".")
    return name in vars(resolve(root)) if name else bool(importlib.util.find_spec(MODULES[root]))


def path_of(value: Any) -> str | None:
    """For a class or a member of an enum, the shortest one."""
    cls = value if isinstance(value, type) else type(value)
    for dialect in dict.fromkeys((dialect_of(cls.__module__), "pl")):
        exported = vars(resolve(dialect)).items()
        if names := [name for name, x in exported if x is value and name[0] != "_"]:
            return f"{dialect}.{min(names, key=len)}"
    if isinstance(value, enum.Enum) and value.name[0] != "_" and (owner := path_of(cls)):
        return f"{owner}.{value.name}"
    return None
