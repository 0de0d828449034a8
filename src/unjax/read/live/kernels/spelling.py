"""Makes recipes of what an equation's parameters and operands hold: settings, values and views."""

import dataclasses
import enum
import inspect
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from unjax.errors import CannotExpress
from unjax.ir import Atom, Const, dtypes
from unjax.ops.recipes import (
    Call,
    Dictionary,
    Input,
    Keywords,
    Member,
    Private,
    Public,
    Recipe,
    Subscript,
    Untiled,
    Window,
    call,
)
from unjax.read.live import internals
from unjax.read.live.kernels.public import path_of, resolve
from unjax.read.live.sizes import is_size, read_size
from unjax.read.live.values import read_dtype
from unjax.read.reading import REPORT

# Releases before 0.11 put these on every use of a reference that was allocated with their inverses.
IMPLIED = ("UntilingTransform", "UnswizzleRef", "ExpandLeadingBatchDimensionsTransform")
# A view, the method or function that makes it, and the field that is its argument.
_METHODS = {
    "ReshapeTransform": ("reshape", "shape"),
    "TransposeTransform": ("transpose", "permutation"),
    "BitcastTransform": ("bitcast", "dtype"),
    "MemorySpaceCastTransform": ("memory_space_cast", "memory_space"),
}
_FUNCTIONS = {
    "PadTransform": "pl.pad_ref",
    "PeerMemRef": "plgpu.remote_ref",
    "MulticastRef": "plgpu.multicast_ref",
    "Im2ColTransform": "plgpu.im2col_ref",
    "SharedMemRefSliceTransform": "plsc.slice_subcore_vmem_from_shared",
}
# Parameters for which a Python number does not do what an array does.
_ARRAYS = frozenset(("x", "val", "init_val", "cmp", "other", "src", "source"))
_REQUIRED = inspect.Parameter.empty


class Viewed(NamedTuple):
    ref: Any
    transforms: Sequence[Any]


@dataclasses.dataclass(frozen=True)
class Spelled:
    """A recipe among values that still need one."""

    recipe: Recipe


def kind(value: Any) -> str:
    return type(value).__name__


def is_view(value: Any) -> bool:
    return kind(value) == "TransformedRef" or isinstance(value, Viewed)


def fields_of(value: Any) -> dict[str, Any]:
    """What a dataclass was made with, less its defaults."""
    return {
        field.name: getattr(value, field.name)
        for field in dataclasses.fields(value)
        if field.init and not _is_same(getattr(value, field.name), field.default)
    }


def _is_same(value: Any, default: Any) -> bool:
    if isinstance(value, Const) and not value.type.shape and value.type.dtype.kind in "bi":
        value = value.value.item()
    return value is default or (type(value) is type(default) and value == default)


class Spelling:
    """Collects the operands that its recipes use."""

    def __init__(self, avals: Mapping[Atom, Any], axes: Mapping[Any, str]) -> None:
        self.operands: list[Atom] = []
        self.drops_whole_views = True
        self._avals, self._axes = avals, axes

    def operand(self, atom: Atom) -> Input:
        self.operands.append(atom)
        return Input(len(self.operands) - 1)

    def call(self, path: str, /, **given: Any) -> Call:
        return Call(Public(path), *self.arguments(resolve(path), given))

    def arguments(
        self, function: Any, given: Mapping[str, Any]
    ) -> tuple[tuple[Recipe, ...], Keywords]:
        """As the installed function takes them, less its defaults."""
        args: list[Recipe] = []
        keywords: list[tuple[str, Recipe]] = []
        left = dict(given)
        for name, parameter in inspect.signature(function).parameters.items():
            if name not in left:
                continue
            value = left.pop(name)
            if name in _ARRAYS and isinstance(value, Const):
                value = Spelled(self.operand(value))
            if parameter.kind is parameter.VAR_POSITIONAL:
                args += map(self.of, value)
            elif parameter.kind is parameter.VAR_KEYWORD:
                keywords += self.keywords(dict(value))
            elif parameter.default is _REQUIRED and parameter.kind is not parameter.KEYWORD_ONLY:
                args.append(self.of(value))
            elif not _is_same(value, parameter.default):
                keywords.append((name, self.of(value)))
        for name, value in left.items():
            if not any(_is_same(value, idle) for idle in (None, False, ())):
                raise CannotExpress(f"its parameter {name!r} is not known", REPORT)
        return tuple(args), tuple(keywords)

    def keywords(self, given: Mapping[str, Any]) -> Keywords:
        """Those that are set."""
        return tuple((k, self.of(x)) for k, x in given.items() if x is not None and x is not False)

    def of(self, value: Any) -> Recipe:
        if isinstance(value, Spelled):
            return value.recipe
        if isinstance(value, Atom):
            return self._atom(value)
        if is_view(value):
            return self.view(value.ref, value.transforms)
        if isinstance(value, enum.Enum):
            return _member(value)
        if value is None or value is ... or isinstance(value, bool | float | str):
            return value
        if is_size(value):
            return read_size(value)
        if isinstance(value, tuple | list):
            return tuple(map(self.of, value))
        if isinstance(value, Mapping):
            return Dictionary(tuple((self.of(key), self.of(x)) for key, x in value.items()))
        if isinstance(value, np.dtype | type):
            return read_dtype(np.dtype(value))
        if type(value) is object and value in self._axes:
            return self._axes[value]
        return self._object(value)

    def _atom(self, atom: Atom) -> Recipe:
        is_number = isinstance(atom, Const) and not atom.type.shape
        # In 64-bit mode a Python integer would be wider.
        plain = (dtypes.BOOL, dtypes.I64 if jax.enable_x64.value else dtypes.I32)
        if is_number and atom.type.dtype in plain:
            assert isinstance(atom, Const)
            return atom.value.item()
        return self.operand(atom)

    def _object(self, value: Any) -> Recipe:
        name = kind(value)
        if name == "ParameterizedLayout":
            named = tuple((key, self.of(x)) for key, x in value.kwargs.items())
            return Call(self.of(value.layout_cls), self.of(value.args), named)
        if name == "ReducedLayout":
            return Call(Member(self.of(value.layout), "reduce"), (self.of(value.axes),))
        if name == "CoreMemorySpace":
            return Call(Member(self.of(value.memory_space), "__matmul__"), (self.of(value.mesh),))
        if name == "_Partitioned":
            return call("plgpu.CopyPartition.PARTITIONED", value.axis)
        if name == "_Replicated":
            return Public("plgpu.CopyPartition.REPLICATED")
        if name == "AccMemorySpace":
            return call("pltpu.ACC", value.mxu_id)
        if isinstance(value, jax.ShapeDtypeStruct):
            return call("jax.ShapeDtypeStruct", self.of(value.shape), self.of(value.dtype))
        path = path_of(type(value))
        if name == "TensorCoreMesh" and path is None:
            ((axis, count),) = value.shape.items()
            return call("pltpu.create_tensorcore_mesh", axis, num_cores=count)
        if path and dataclasses.is_dataclass(value):
            named = tuple((key, self.of(x)) for key, x in fields_of(value).items())
            is_bare = len(dataclasses.fields(value)) == 1 and "Transform" in name
            return call(path, named[0][1]) if is_bare else Call(Public(path), (), named)
        return call(path, self.of(value.tiles)) if path == "plgpu.Tiling" else Private(name)

    def view(self, ref: Any, transforms: Iterable[Any]) -> Recipe:
        if isinstance(ref, tuple | list):
            choice, *transforms = transforms
            recipe: Recipe = call("pl.select_ref", self.of(choice.idx), *map(self.of, ref))
        else:
            recipe = self.of(ref)
        aval = self._avals.get(ref) if isinstance(ref, Atom) else None
        for transform in transforms:
            if kind(transform) == "ExtractAliasedRef":
                recipe, aval = _member_of_union(recipe, aval, transform)
            elif kind(transform) in IMPLIED:
                aval = transform.transform_type(aval)
                recipe = Untiled(recipe, aval.shape)
            else:
                recipe = self._step(recipe, transform)
        return recipe

    def _step(self, ref: Recipe, transform: Any) -> Recipe:
        name = kind(transform)
        if name == "NDIndexer":
            items = self.items(transform)
            is_idle = self.drops_whole_views and all(map(_is_whole, items))
            return ref if is_idle else Subscript(Member(ref, "at"), items)
        if name in _METHODS:
            method, field = _METHODS[name]
            return Call(Member(ref, method), (self.of(getattr(transform, field)),))
        if name == "ClusterRefTransform":
            position = dict(zip(transform.dims, transform.idxs))
            return call("plgpu.cluster_ref", ref, self.of(position))
        if name == "AccessAssumptionTransform":
            return self.call("pltpu.annotate", ref=Spelled(ref), **fields_of(transform.assumption))
        if name in _FUNCTIONS:
            fields = without_usual_id_type(fields_of(transform))
            return self.call(_FUNCTIONS[name], ref=Spelled(ref), **fields)
        return Private(f"the view {name}", is_view=True)

    def items(self, indexer: Any) -> tuple[Recipe, ...]:
        return tuple(map(self._item, indexer.indices, indexer.shape))

    def _item(self, index: Any, extent: Any) -> Recipe:
        if kind(index) != "Slice":
            return self.of(index)
        known = read_size(extent) if is_size(extent) else None
        return Window(self.of(index.start), self.of(index.size), index.stride, known)


def _is_whole(item: Recipe) -> bool:
    return isinstance(item, Window) and item == Window(0, item.extent, 1, item.extent)


def _member(value: enum.Enum) -> Recipe:
    if kind(value) == "DeviceIdType":  # Newer releases export it only with a warning.
        return Public(f"pl.DeviceIdType.{value.name}")
    if isinstance(value, jax.memory.Space):
        return Public(f"jax.memory.Space.{value.name}")
    path = path_of(value)
    return Public(path) if path else Private(str(value))


def without_usual_id_type(settings: dict[str, Any]) -> dict[str, Any]:
    """Newer releases warn if it is given, even as the default."""
    is_usual = getattr(settings.get("device_id_type"), "name", None) == "MESH"
    return {key: x for key, x in settings.items() if key != "device_id_type" or not is_usual}


def leaves(tree: Any) -> list[Any]:
    return jax.tree.leaves(tree, is_leaf=is_view)


def _member_of_union(union: Recipe, aval: Any, transform: Any) -> tuple[Recipe, Any]:
    """`memory.py` writes each group of a union as a flat tuple, or as its one member."""
    group = transform.alias_group_idx
    members = leaves(list(internals.union_members(aval))[group])
    member = Subscript(union, (group,))
    if len(members) > 1:
        member = Subscript(member, ([x.transforms[0] for x in members].index(transform),))
    return member, transform.transform_type(aval)
