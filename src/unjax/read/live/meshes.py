"""Finds the device mesh that a program was traced under, and sets it again to read or run it."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

import jax
from jax.sharding import NamedSharding

from unjax.read.live.sharding import ambient_mesh


def mesh_around(jaxpr: Any, remembered: Any) -> AbstractContextManager[Any]:
    """Sets the mesh that the equations saw, with the devices of `remembered` if it is that mesh."""
    abstract = _outermost_mesh(jaxpr)
    try:
        return jax.set_mesh(None if abstract.empty else _with_devices(abstract, remembered))
    except ValueError:  # JAX is tracing, or has too few devices.
        return jax.sharding.use_abstract_mesh(abstract)


def as_typed(values: Sequence[Any], variables: Sequence[Any], remembered: Any) -> list[Any]:
    """Gives each value the explicit sharding that the type of its variable states."""

    def place(value: Any, stated: Any) -> Any:
        if stated is None or not stated.mesh.explicit_axes or jax.typeof(value).sharding == stated:
            return value
        mesh = _with_devices(stated.mesh, ambient_mesh() or remembered)
        return jax.sharding.reshard(value, NamedSharding(mesh, stated.spec))

    return [place(x, getattr(var.aval, "sharding", None)) for x, var in zip(values, variables)]


def _outermost_mesh(jaxpr: Any) -> Any:
    found = []
    for context in dict.fromkeys(eqn.ctx for eqn in jaxpr.eqns):
        with context.manager:
            found.append(jax.sharding.get_abstract_mesh())
    # Where regions differ, the arguments and results tell which of them is outside.
    avals = [var.aval for var in (*jaxpr.invars, *jaxpr.outvars)]
    outside = [aval.sharding.mesh for aval in avals if hasattr(aval, "sharding")]
    likely = [mesh for mesh in outside if mesh in found and not mesh.empty]
    return next(iter(likely + found[-1:]), jax.sharding.get_abstract_mesh())


def _with_devices(abstract: Any, remembered: Any) -> Any:
    if remembered is not None and remembered.abstract_mesh == abstract:
        return remembered
    return jax.make_mesh(abstract.axis_sizes, abstract.axis_names, abstract.axis_types)
