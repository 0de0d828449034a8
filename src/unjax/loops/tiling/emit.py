"""Writes a region as a `tiled` equation, with what is left over after the last tile beside it."""

from collections.abc import Collection, Mapping, Sequence

from unjax.decompose.arrays import where
from unjax.decompose.precision import accumulator_type
from unjax.decompose.value import Value, building
from unjax.ir import Atom, Block, Const, DType, Eqn, Type, Var, dtypes
from unjax.ir.links import NO_LINKS
from unjax.loops.lower.rules import reducers
from unjax.loops.tiling.regions import Members
from unjax.loops.tiling.resize import emit_part, shortened
from unjax.loops.tiling.sizes import Tiling
from unjax.loops.tiling.splits import Split
from unjax.ops.builder import Builder
from unjax.ops.reduce import REDUCTIONS

_Operand = tuple[Atom, int | None]  # With the axis along which it is cut.


class TiledRegion:
    def __init__(self, members: Members, wanted: Collection[Atom], tiling: Tiling) -> None:
        self._members = members
        self._tiling = tiling
        made = {x: (eqn, at) for eqn in members for at, x in enumerate(eqn.outputs)}
        self._results = {
            x: members[eqn].outputs[at] for x, (eqn, at) in made.items() if x in wanted
        }
        self._totals = {x: made[x][0] for x, axis in self._results.items() if axis is None}
        used = (place for member in members.items() for place in _operands(*member))
        self._operands = [
            (x, axis)
            for x, axis in dict.fromkeys(used)
            if x not in made and not (isinstance(x, Const) and axis is None)
        ]

    def emit(self, builder: Builder, values: Mapping[Atom, Atom]) -> dict[Atom, Atom]:
        """Gives what stands for each result. `values` has the same for earlier equations."""
        tiling = self._tiling
        inputs = [values.get(x, x) for x, _ in self._operands]
        types = [
            Type(self._total_dtype(x), (tiling.chunks, *x.type.shape)) if axis is None else x.type
            for x, axis in self._results.items()
        ]
        attrs = {
            "body": self._body(tiling.length),
            "tiles": tiling.tiles,
            "is_paced": tiling.is_paced,
            "input_axes": tuple(axis for _, axis in self._operands),
            "output_axes": tuple(self._results.values()),
            "combines": tuple(self._combine(x) for x in self._totals),
            "types": tuple(types),
        }
        origin = builder.origin = next(iter(self._members)).origin.linked(NO_LINKS)
        results: list[Atom] = []
        for x, y in zip(self._results, builder.emit_all("tiled", inputs, attrs)):
            y.name, y.chosen = x.name, x.chosen
            combine = self._members[self._totals[x]].combine if x in self._totals else None
            builder.origin = origin.linked(self._totals[x].origin.links) if combine else origin
            results.append(builder.emit(combine, y, axes=(0,)) if combine else y)
        builder.origin = origin
        if tiling.units % tiling.length:
            results = self._with_rest(builder, inputs, results)
        return {x: self._finished(builder, x, y, values) for x, y in zip(self._results, results)}

    def _combine(self, total: Var) -> str:
        """The elementwise operation of its reduction."""
        op = REDUCTIONS[self._members[self._totals[total]].combine][0]
        return reducers.on(op, total.type.dtype)

    def _total_dtype(self, total: Var) -> DType:
        eqn = self._totals[total]
        if eqn.op == "scatter":
            return total.type.dtype
        count = (
            eqn.inputs[0].type.size // total.type.size
            if eqn.op in REDUCTIONS
            else self._tiling.tiles
        )
        return accumulator_type(self._combine(total), total.type.dtype, count)

    def _body(self, length: int) -> Block:
        """It takes the operands and then the totals so far, and gives the results in order."""

        def shorten(extent: int) -> int:
            return extent // self._tiling.units * length

        params: dict[_Operand, Atom] = {
            (x, axis): Var(Type(x.type.dtype, shortened(x.type.shape, axis, shorten)))
            for x, axis in self._operands
        }
        totals = {x: Var(Type(self._total_dtype(x), x.type.shape), x.name) for x in self._totals}
        builder, values = Builder(), dict[Atom, Atom]()
        for eqn, split in self._members.items():
            inputs = [
                values.get(x) or params.get((x, axis), x)
                for x, axis in zip(eqn.inputs, split.inputs)
            ]
            if split.combine and eqn.output not in totals:
                continue
            if split.combine and eqn.op == "scatter":
                inputs[0] = totals[eqn.output]
            elif split.combine and eqn.op in REDUCTIONS:
                inputs[0] = _converted(builder, inputs[0], self._inner_dtype(eqn, inputs[0]))
            values.update(zip(eqn.outputs, emit_part(builder, eqn, split, inputs, shorten)))
            if split.combine and eqn.op != "scatter":
                old = totals[eqn.output]
                new = _converted(builder, values[eqn.output], old.type.dtype)
                values[eqn.output] = builder.emit(self._combine(eqn.output), old, new)
        given = [x for x in (*params.values(), *totals.values()) if isinstance(x, Var)]
        return builder.finish(given, [values[x] for x in self._results])

    def _inner_dtype(self, eqn: Eqn, part: Atom) -> DType:
        """A product of one tile may leave the range of its type although the whole does not."""
        return self._total_dtype(eqn.output) if eqn.op == "reduce_prod" else part.type.dtype

    def _with_rest(
        self, builder: Builder, inputs: Sequence[Atom], results: Sequence[Atom]
    ) -> list[Atom]:
        tiling = self._tiling

        def start(x: Atom, axis: int) -> list[int]:
            done = x.type.shape[axis] // tiling.units * tiling.tiles * tiling.length
            return [done * (at == axis) for at in range(x.type.ndim)]

        def tail(x: Atom, axis: int | None) -> Atom:
            if axis is None:
                return x
            ends = {"start_indices": start(x, axis), "limit_indices": x.type.shape}
            return builder.emit("slice", x, **ends, strides=(1,) * x.type.ndim)

        def completed(x: Atom, part: Atom, axis: int | None) -> Atom:
            if axis is None:
                return part
            corner = (Const.of(at, dtypes.I64) for at in start(x, axis))
            return builder.emit("dynamic_update_slice", x, part, *corner)

        axes = list(self._results.values())
        tails = [tail(x, axis) for x, (_, axis) in zip(inputs, self._operands)]
        totals = [x for x, axis in zip(results, axes) if axis is None]
        parts = builder.inline(self._body(tiling.units % tiling.length), [*tails, *totals])
        return list(map(completed, results, parts, axes))

    def _finished(
        self, builder: Builder, var: Var, result: Atom, values: Mapping[Atom, Atom]
    ) -> Atom:
        result = _converted(builder, result, var.type.dtype)
        if var in self._totals and self._totals[var].op == "scatter":
            start = self._totals[var].inputs[0]
            with building(builder):  # Adding a total of 0 would lose the sign of an untouched -0.
                before, total = Value(values.get(start, start)), Value(result)
                return where(total == 0, before, before + total).atom
        return result


def _operands(eqn: Eqn, split: Split) -> list[_Operand]:
    """The tiles scatter into zeros, and the array itself is added afterwards."""
    return list(zip(eqn.inputs, split.inputs))[bool(split.combine) and eqn.op == "scatter" :]


def _converted(builder: Builder, x: Atom, dtype: DType) -> Atom:
    return x if x.type.dtype is dtype else builder.emit("convert_element_type", x, new_dtype=dtype)
