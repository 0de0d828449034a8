"""Turns a program into bytes and back, so that it reaches a worker process.

JAX cannot pickle a jaxpr, so what travels is the IR, with the containers of the call.
"""

import contextlib
import dataclasses
import io
import pickle
from typing import Any

import cloudpickle

from unjax.errors import UnjaxError
from unjax.ir import Baked, Const, Function, Opaque
from unjax.read.loaded import Loaded, Readings
from unjax.read.skeleton import Skeleton
from unjax.read.weights import constants_in


class PicklingError(UnjaxError, pickle.PicklingError):
    """A part of a program cannot leave this process."""


def dumps(loaded: Loaded, keeps_rules: tuple[bool, ...], weights: bool) -> bytes:
    """With the IR for targets that keep derivative rules, or for those that do not, or both."""
    plain = {key: loaded.function(key) for key in keeps_rules}
    lifted: dict[bool, Function | UnjaxError] = {}
    for key in keeps_rules if weights else ():
        try:
            lifted[key] = _sharing_arrays(loaded.with_weights(key), plain[key])
        except UnjaxError as error:
            lifted[key] = error  # It is raised when the weights are asked for.
    function = plain[keeps_rules[0]]
    trees = (function.result, *(x.tree for x in function.parameters))
    has_classes = any(x.node or x.baked for tree in trees for _, x in tree.walk())
    # Without JAX's containers, a worker for the other targets need not import JAX.
    is_needed = loaded.containers and (has_classes or loaded.containers.changes)
    containers = loaded.containers if is_needed else None
    readings = Readings(plain, lifted, containers, loaded.text, loaded.doc)
    for each in plain.values():
        _require_importable(each)
    file = io.BytesIO()
    try:
        _Pickler(file).dump(readings)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise PicklingError(
            f"cannot pickle {function.name}: in the static data of its arguments or results, "
            f"{error}. Leave that out of them, or `save` the program and import it in the worker."
        ) from error
    return file.getvalue()


def loads(data: bytes) -> Loaded:
    return Loaded.of_readings(pickle.loads(data))


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """cloudpickle also takes the lambdas that modules have among their static data."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Baked) and value.static and not _can_pickle(value.value, cloudpickle):
            return Baked, (_Lost(), value.static)  # Its fingerprint is enough to check a call.
        if isinstance(value, Skeleton):
            # Libraries take care that their objects pickle, but not that their treedefs do.
            with contextlib.suppress(Exception):  # A class may insist on real arrays.
                example = value.treedef.unflatten(range(len(value.parts)))
                if _skeleton(example, value.parts).treedef == value.treedef:
                    return _skeleton, (example, value.parts)
        return super().reducer_override(value)


def _skeleton(example: Any, parts: Any) -> Skeleton:
    import jax

    return Skeleton(jax.tree.structure(example), parts)


class _Lost:
    """Stands for a static argument that could not be pickled."""


def _can_pickle(value: Any, module: Any) -> bool:
    try:
        module.dumps(value)
    except Exception:
        return False
    return True


def _require_importable(function: Function) -> None:
    """A copy of a callback would have its effects on copies, so it has to go by its name."""

    def live_objects(value: Any) -> list[Opaque]:
        if isinstance(value, tuple):
            return [x for part in value for x in live_objects(part)]
        return [value] * isinstance(value, Opaque)

    for eqn in function.body.walk():
        for opaque in live_objects(tuple(eqn.attrs.values())):
            if not _can_pickle(opaque.value, pickle):
                name = getattr(opaque.value, "__qualname__", None) or repr(opaque.value)
                what = "the callback" if callable(opaque.value) else "the object"
                raise PicklingError(
                    f"cannot pickle {function.name}: its {eqn.op} at "
                    f"{eqn.origin.place or 'an unknown place'} needs {what} {name}, which another "
                    "process cannot import. Define it at the top level of a module."
                )


def _sharing_arrays(lifted: Function, plain: Function) -> Function:
    """The same, with the memory of the constants for its weights, so that each is pickled once."""
    assert lifted.weights is not None
    known = {x: x.value for block in plain.body.nested() for x in constants_in(block)}
    arrays = (Const(known.get(x, x.value), x.type, x.name) for x in lifted.weights.arrays)
    return dataclasses.replace(lifted, weights=lifted.weights._replace(arrays=tuple(arrays)))
