"""Reads what holds a body inside a kernel: `run_scoped`, `run_state` and `parallel_loop`."""

from collections.abc import Sequence

from unjax.errors import CannotExpress
from unjax.ir import Atom, Block, Eqn, Var
from unjax.ops.recipes import Call, Recipe, call
from unjax.read.live.kernels import memory
from unjax.read.live.kernels.equation import Equation, KernelRule
from unjax.read.live.kernels.spelling import Spelled


def _run_scoped(equation: Equation) -> Sequence[Atom]:
    params, spelling = equation.params, equation.spelling
    body = equation.closure(equation.block(params.pop("jaxpr")), "scoped", equation.raw.inputs)
    axes = spelling.of(params.pop("collective_axes") or None)
    equation.require_idle("ref_transforms")
    scratch = memory.scoped(spelling, equation.eqn)
    return equation.emit(call("pl.run_scoped", body, *scratch, collective_axes=axes))


def _run_state(equation: Equation) -> Sequence[Atom]:
    """JAX has made operands of what the body closes over, and references of its arrays."""
    jaxpr, operands = equation.params["jaxpr"], equation.raw.inputs
    if not all(equation.params["is_initialized"]):
        raise CannotExpress("one of its references has no first value", "Pass zeros for it.")
    body = equation.block(jaxpr)
    reads = _only_reads(body)
    is_held = [x.type.ref or param in reads for x, param in zip(operands, body.params)]
    count = is_held.index(False) if False in is_held else len(is_held)
    held, state = operands[:count], operands[count:]
    hoisted = {x: reads[x] for x, y in zip(body.params, held) if not y.type.ref}
    params = tuple(hoisted[x].output if x in hoisted else x for x in body.params)
    eqns = tuple(eqn for eqn in body.eqns if eqn not in hoisted.values())
    closure = equation.closure(Block(params, eqns, ()), "update", held, packs_from=0)
    values: list[Recipe] = [
        call("plgpu.ACC.init", x) if memory.is_accumulator(var.aval) else x
        for x, var in zip(map(equation.spelling.operand, state), jaxpr.invars[count:])
    ]
    recipe = Call(call("pl.run_state", closure), (values[0] if len(state) == 1 else tuple(values),))
    return [*held, *equation.emit(recipe, types=equation.raw.declared[count:])]


def _only_reads(body: Block) -> dict[Var, Eqn]:
    """The references that are read whole at the start, and not used otherwise."""
    uses, reads = body.use_counts(), {}
    for eqn in body.eqns:
        if eqn.op != "get" or eqn.attrs["views"]:
            break
        if isinstance(ref := eqn.inputs[0], Var) and uses[ref] == 1:
            reads[ref] = eqn
    return reads


def _parallel_loop(equation: Equation) -> Sequence[Atom]:
    lower, upper, step, held, carry = equation.unflattened("tree")
    block = equation.block(equation.params.pop("jaxpr"))
    body = equation.closure(block, "step", held, packs_from=1 if carry else None)
    arrays = tuple(Spelled(equation.spelling.operand(x)) for x in carry)
    start = arrays[0] if len(arrays) == 1 else arrays or None
    bounds = {"lower": lower, "upper": upper, "step": step, "carry": start}
    loop = equation.spelling.call("plsc.parallel_loop", **bounds, **equation.params)
    return equation.emit(Call(loop, (body,)))


ORDINARY: dict[str, KernelRule] = {"run_state": _run_state}
PALLAS: dict[str, KernelRule] = {"run_scoped": _run_scoped}
SPARSE_CORE: dict[str, KernelRule] = {"parallel_loop": _parallel_loop}
