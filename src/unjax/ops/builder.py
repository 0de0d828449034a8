"""Building blocks, with every new equation type-checked."""

from collections.abc import Callable, Sequence
from typing import Any

from unjax.errors import IllTypedError
from unjax.ir import (
    NO_ORIGIN,
    Atom,
    Attrs,
    Block,
    Const,
    Context,
    DType,
    Eqn,
    Origin,
    Type,
    Var,
    dtypes,
)
from unjax.ir.links import within
from unjax.ir.sizes import Size
from unjax.ops.shape import SIZE_TYPES
from unjax.ops.table import OPS, result_types

_NO_ATTRS: Attrs = {}


class Builder:
    """Collects the equations of one block. New ones get the current `origin`."""

    def __init__(self, origin: Origin = NO_ORIGIN) -> None:
        self.eqns: list[Eqn] = []
        self.origin = origin
        self._producers: dict[Var, Eqn] = {}

    def emit(self, op: str, /, *inputs: Atom, **attrs: Any) -> Atom:
        """Adds an equation with one result."""
        (output,) = self.emit_all(op, inputs, attrs)
        return output

    def number(self, value: int, dtype: DType) -> Atom:
        """A scalar, which is a constant unless it depends on named sizes."""
        if not isinstance(value, Size):
            return Const.of(value, dtype)
        if dtype in SIZE_TYPES:
            return self.emit("dim_as_value", dim=value, dtype=dtype)
        return self.emit("convert_element_type", self.number(value, dtypes.I64), new_dtype=dtype)

    def emit_all(
        self,
        op: str,
        inputs: Sequence[Atom],
        attrs: Attrs = _NO_ATTRS,
        declared: Sequence[Type | None] | None = None,
    ) -> tuple[Var, ...]:
        """Adds an equation. `declared` result types are checked, and give their notes."""
        spec = OPS[op]
        attrs = spec.normalize(attrs) if attrs or spec.attrs else _NO_ATTRS
        types = result_types(spec, tuple([atom.type for atom in inputs]), attrs)
        if declared is not None:
            types = _reconcile(op, types, declared)
        outputs = tuple([Var(type) for type in types])
        self.append(Eqn(op, tuple(inputs), outputs, attrs, self.origin))
        return outputs

    def append(self, eqn: Eqn) -> None:
        """Adds an equation that is already known to be well typed."""
        self.eqns.append(eqn)
        for output in eqn.outputs:
            self._producers[output] = eqn

    def producer(self, atom: Atom, op: str | None = None) -> Eqn | None:
        """The equation of this block that made `atom`, if there is one (and it is an `op`)."""
        eqn = self._producers.get(atom) if type(atom) is Var else None
        return eqn if eqn is not None and (op is None or eqn.op == op) else None

    def inline(
        self, block: Block, args: Sequence[Atom], add: Callable[[Eqn], Sequence[Atom]] | None = None
    ) -> list[Atom]:
        """Copies a block's equations here. `add` takes each copy in place of `append`."""
        site = self.origin
        values: dict[Var, Atom] = dict(zip(block.params, args, strict=True))
        for eqn in block.eqns:
            inputs = tuple([values[atom] if type(atom) is Var else atom for atom in eqn.inputs])
            outputs = tuple([Var(var.type, var.name, var.chosen) for var in eqn.outputs])
            copy = Eqn(eqn.op, inputs, outputs, eqn.attrs, _seen_from(site, eqn.origin))
            if add is None:
                self.append(copy)
            values.update(zip(eqn.outputs, outputs if add is None else add(copy)))
        self.origin = site
        return [atom if isinstance(atom, Const) else values[atom] for atom in block.results]

    def finish(self, params: Sequence[Var], results: Sequence[Atom]) -> Block:
        return Block(tuple(params), tuple(self.eqns), tuple(results))


def build_block(
    types: Sequence[Type], body: Callable[..., Sequence[Atom]], origin: Origin = NO_ORIGIN
) -> Block:
    """The block that `body(builder, *params)` builds."""
    builder, params = Builder(origin), [Var(type) for type in types]
    return builder.finish(params, body(builder, *params))


def _reconcile(
    op: str, inferred: tuple[Type, ...], declared: Sequence[Type | None]
) -> tuple[Type, ...]:
    if inferred == tuple(declared):
        return inferred
    if len(inferred) != len(declared):
        raise IllTypedError(f"{op} gives {len(inferred)} results, not {len(declared)}")
    for actual, stated in zip(inferred, declared):
        if stated is not None and not stated.matches(actual):
            raise IllTypedError(f"{op} gives {actual} here, not {stated}")
    return tuple(stated or actual for actual, stated in zip(inferred, declared))


def _seen_from(site: Origin, inner: Origin) -> Origin:
    """The origin of an equation once it is inlined at the call `site`."""
    if site is NO_ORIGIN:
        return inner
    if inner is NO_ORIGIN:
        return site
    place = site if inner.line is None else inner
    context = inner.context or site.context
    if site.context and inner.context:
        context = Context(
            tuple({**dict(site.context.metadata), **dict(inner.context.metadata)}.items()),
            inner.context.compute_on or site.context.compute_on,
            site.context.scopes + inner.context.scopes,
            inner.context.mesh or site.context.mesh,
            inner.context.tag + site.context.tag,
            inner.context.pinned,
        )
    return Origin(
        place.file,
        place.line,
        site.scope + inner.scope,
        site.backward or inner.backward,
        context,
        inner.bodies,
        inner.frames or site.frames,
        inner.subscripts,
        within(inner.links, site.links),
        site.stack + inner.stack,
    )
