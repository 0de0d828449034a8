"""Lets the backward pass make for itself what costs nothing, so that it need not be saved.

m = broadcast(mask); y = where(m, x, 0); dx = where(m, dy, 0)   ->   the same, with a second `m`
"""

from collections.abc import Sequence
from functools import partial

from unjax.analysis.likeness import Likeness
from unjax.ir import Atom, Block, Eqn, Frame, Invocation, Origin, Var
from unjax.ops.builder import Builder
from unjax.ops.elementwise import POINTWISE
from unjax.ops.rewrite import rewrite, substituted
from unjax.ops.spec import Trait
from unjax.ops.table import ARRAY_OPS, having
from unjax.passes.algebra import is_plain
from unjax.passes.fold import fold

_VIEWS = having(Trait.REARRANGES) - {"transpose"} | {"iota"}
_LONGEST_HELPER = 2  # In steps.
_LONGEST_REBUILT = 8


def repeat_views_backward(block: Block) -> Block:
    if not any(eqn.origin.backward for eqn in block.walk()):
        return block
    opened = rewrite(block, partial(_opened, Likeness()))
    return rewrite(opened, _with_own_views)


def _opened(likeness: Likeness, builder: Builder, eqn: Eqn) -> Sequence[Atom] | None:
    """The halves of JAX's own jitted functions hand each other many views and numbers.

    So they are inlined here, with a frame by which `outline` can find them again.
    """
    if eqn.op != "call":
        return None
    if any(frame.call.file for x in eqn.attrs["body"].eqns for frame in x.origin.frames):
        return None
    origin = eqn.origin
    if not (origin.backward or len(eqn.outputs) > 1 or likeness.weight(eqn) <= _LONGEST_HELPER):
        return None
    start, results = len(builder.eqns), builder.inline(eqn.attrs["body"], eqn.inputs)
    call = Invocation(eqn.attrs["name"], "jax", "", backward=origin.backward)
    for at, inner in enumerate(builder.eqns[start:]):
        frame = Frame(call, hash((origin.frames[-1].place if origin.frames else 0, at)))
        inner.origin = inner.origin._replace(frames=(*origin.frames, frame))
    return results


def _with_own_views(builder: Builder, eqn: Eqn) -> Sequence[Atom] | None:
    if eqn.op in ARRAY_OPS and is_plain(eqn) and (numbers := fold(eqn, 1)):
        return numbers
    if not eqn.origin.backward or eqn.origin.tagged:
        return None
    inputs = tuple([_repeated(builder, x) for x in eqn.inputs])
    builder.append(Eqn(eqn.op, inputs, eqn.outputs, eqn.attrs, eqn.origin))
    return eqn.outputs


def _repeated(builder: Builder, atom: Atom) -> Atom:
    if (constant := _rebuilt(builder, atom)) is not None:
        return constant
    chain: list[Eqn] = []
    while (source := builder.producer(atom)) and _is_free(source):
        chain.append(source)
        if not source.inputs:
            break
        atom = source.inputs[0]
    for eqn in reversed(chain):
        operands, atom = (atom,) * len(eqn.inputs), Var(eqn.output.type)
        builder.append(Eqn(eqn.op, operands, (atom,), eqn.attrs, _at_reader(builder, eqn)))
    return atom


def _rebuilt(builder: Builder, atom: Atom) -> Atom | None:
    """A copy of a value that a function of JAX makes from nothing, as `tril` does its mask."""
    site, steps, pending = _site(builder.origin), dict[Eqn, None](), [atom]
    while pending:
        eqn = builder.producer(pending.pop())
        if eqn is None or eqn.origin.backward or len(steps) == _LONGEST_REBUILT:
            return None
        is_cheap = (eqn.op in _VIEWS or eqn.op in POINTWISE) and is_plain(eqn)
        if not is_cheap or eqn.output.chosen or _site(eqn.origin) != site:
            return None
        steps.pop(eqn, None)  # It must come before this reader too.
        steps[eqn] = None
        pending += [x for x in eqn.inputs if type(x) is Var]
    copies = {eqn.output: Var(eqn.output.type) for eqn in steps}
    for eqn in reversed(steps):
        copy = substituted(eqn, copies)
        builder.append(Eqn(eqn.op, copy.inputs, copy.outputs, eqn.attrs, _at_reader(builder, eqn)))
    return copies[next(iter(steps)).output]


def _at_reader(builder: Builder, copied: Eqn) -> Origin:
    return builder.origin.linked(copied.origin.links)


def _site(origin: Origin) -> int | None:
    """The instruction that called JAX."""
    return next((x.place for x in reversed(origin.frames) if x.call.owner != "jax"), None)


def _is_free(eqn: Eqn) -> bool:
    is_view = eqn.op in _VIEWS and len(eqn.inputs) <= 1 and is_plain(eqn)
    return is_view and not eqn.origin.backward and not eqn.output.chosen
