"""Reads a kernel for each core of a mesh: `pl.kernel`, `pl.core_map` and `plgpu.kernel`."""

from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

from unjax.errors import CannotExpress
from unjax.ir import Atom, Block, Var
from unjax.ops.recipes import Call, Closure, Recipe, call
from unjax.read.live.kernels import memory
from unjax.read.live.kernels.equation import Equation, KernelRule
from unjax.read.live.kernels.grids import SETTINGS
from unjax.read.live.kernels.spelling import fields_of, kind
from unjax.read.live.values import read_type
from unjax.read.raw import RawEqn
from unjax.read.reading import REPORT


class _Kernel(NamedTuple):
    name: str
    body: Block  # It takes a parameter for each operand first.
    avals: Sequence[Any]  # Of its parameters.
    axes: Sequence[str]


def _kernel(equation: Equation, mesh: Any, jaxpr: Any) -> _Kernel:
    with equation.along(mesh.shape) as axes:
        return _Kernel(jaxpr.debug_info.func_name, equation.block(jaxpr), _avals(jaxpr), axes)


def _avals(jaxpr: Any) -> list[Any]:
    return [var.aval for var in (*jaxpr.constvars, *jaxpr.invars)]


def _closure(equation: Equation, mesh: Any, kernel: _Kernel, captured: Sequence[bool]) -> Closure:
    body, raw = kernel.body, equation.raw
    memory.name_references(body.params, kernel.avals, memory.roles(raw.inputs, raw.declared))
    first = list(compress(body.params, captured))
    params = (*first, *(x for x in body.params if x not in first))
    return equation.closure(
        Block(params, body.eqns, body.results),
        kernel.name,
        compress(raw.inputs, captured),
        axes=tuple(zip(kernel.axes, mesh.shape.values())),
        together=_together(mesh),
    )


def _call(equation: Equation, function: Recipe, captured: Sequence[bool]) -> Sequence[Atom]:
    passed = (x for x, is_held in zip(equation.raw.inputs, captured) if not is_held)
    return equation.emit(Call(function, tuple(map(equation.spelling.operand, passed))))


def _together(mesh: Any) -> str:
    if kind(mesh) == "WarpMesh":
        return "warps"
    if (getattr(mesh, "num_threads", None) or 1) > 1:
        return "threads"
    return "blocks of a cluster" if any(x > 1 for x in getattr(mesh, "cluster", ())) else ""


def _settings(equation: Equation) -> dict[str, Any]:
    return {key: equation.params.pop(key, None) for key in SETTINGS}


def _outputs(equation: Equation) -> Recipe:
    outputs = tuple(memory.output(equation.spelling, x) for x in equation.params.pop("out_avals"))
    return outputs[0] if len(outputs) == 1 else outputs or None


def _mpmd_map(equation: Equation) -> Sequence[Atom]:
    params, spelling, operands = equation.params, equation.spelling, equation.raw.inputs
    meshes, jaxprs = params.pop("meshes"), params.pop("jaxprs")
    if params.pop("input_output_aliases"):
        raise CannotExpress("its outputs share memory with its inputs", "Pass references instead.")
    taken = [var.aval for var in jaxprs[0].invars]
    # An array that is passed becomes a reference. The others come as they are.
    captured = [x.type.ref or not hasattr(y, "inner_aval") for x, y in zip(operands, taken)]
    bodies = [
        _closure(equation, mesh, _kernel(equation, mesh, jaxpr), captured)
        for mesh, jaxpr in zip(meshes, jaxprs)
    ]
    scratch = taken[len(operands) + len(equation.raw.declared) :]
    with equation.along(axis for mesh in meshes for axis in mesh.shape):
        layout = {
            "out_type": _outputs(equation),
            "mesh": spelling.of(meshes if len(meshes) > 1 else meshes[0]),
            "scratch_types": tuple(memory.scratch(spelling, x) for x in scratch) or None,
        }
    settings = dict(spelling.keywords(_settings(equation)))
    equation.require_idle("external_meshes")
    kernel = call("pl.kernel", tuple(bodies) if meshes[1:] else bodies[0], **layout, **settings)
    return _call(equation, kernel, captured)


def _core_map(equation: Equation) -> Sequence[Atom]:
    params, spelling, operands = equation.params, equation.spelling, equation.raw.inputs
    mesh, jaxpr = params.pop("mesh"), params.pop("jaxpr")
    body = _closure(equation, mesh, _kernel(equation, mesh, jaxpr), [True] * len(operands))
    scratch = tuple(memory.scratch(spelling, var.aval) for var in jaxpr.invars)
    settings = dict(spelling.keywords(_settings(equation)))
    equation.require_idle("debug_info")
    with equation.along(mesh.shape):
        mapping = call("pl.core_map", spelling.of(mesh), scratch_shapes=scratch or None, **settings)
    return equation.emit(Call(mapping, (body,)))


def _gpu_kernel(outer: Equation) -> Sequence[Atom]:
    """`plgpu.kernel` is a `pl.kernel` with a batching rule, which the output gets from it again."""
    jaxpr = outer.params["call"].jaxpr
    given = dict(zip(jaxpr.invars, outer.raw.inputs, strict=True))
    mapping = jaxpr.eqns[-1]
    if len(jaxpr.eqns) > 1 or not all(x in given for x in mapping.invars):
        raise CannotExpress("its kernel closes over an array", "Pass it as an operand.")
    operands = [given[x] for x in mapping.invars]
    raw = RawEqn(mapping.primitive.name, operands, {}, outer.raw.declared, outer.raw.origin)
    equation = Equation(outer.reader, outer.builder, mapping, raw)
    (mesh,), (body,) = mapping.params["meshes"], mapping.params["jaxprs"]
    settings = _settings(equation)
    with equation.along(mesh.shape) as axes:
        kernel, scratch = _with_scratch(equation, settings.pop("name"), body, axes)
        settings = dict(equation.spelling.keywords({**fields_of(mesh), **settings}))
    captured = [not x.type.ref for x in kernel.body.params[: len(operands)]]
    closure = _closure(equation, mesh, kernel, captured)
    layout = {"out_type": _outputs(equation), "scratch_types": scratch or None}
    return _call(equation, call("plgpu.kernel", closure, **layout, **settings), captured)


def _with_scratch(
    equation: Equation, name: str, jaxpr: Any, axes: Sequence[str]
) -> tuple[_Kernel, tuple[Recipe, ...]]:
    """The kernel without the `run_scoped` that is all of it. It takes the scratch space last."""
    if not jaxpr.eqns:
        return _Kernel(name, equation.block(jaxpr), _avals(jaxpr), axes), ()
    if [eqn.primitive.name for eqn in jaxpr.eqns] != ["run_scoped"]:
        raise CannotExpress("`plgpu.kernel` has made a form that is not known", REPORT)
    (scoped,) = jaxpr.eqns
    inner, count = equation.block(scoped.params["jaxpr"]), len(scoped.invars)
    params = dict(zip(scoped.invars, inner.params))
    refs = [params.get(x) or Var(read_type(x.aval)) for x in jaxpr.invars]
    body = Block((*refs, *inner.params[count:]), inner.eqns, ())
    avals = [*_avals(jaxpr), *_avals(scoped.params["jaxpr"])[count:]]
    return _Kernel(name, body, avals, axes), memory.scoped(equation.spelling, scoped)


ORDINARY: dict[str, KernelRule] = {"custom_vmap_call": _gpu_kernel}
PALLAS: dict[str, KernelRule] = {"mpmd_map": _mpmd_map, "core_map": _core_map}
