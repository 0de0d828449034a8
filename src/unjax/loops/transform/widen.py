"""Moves the loads and stores of masks and bytes out of a long vector loop, into short loops.

    for i: y[i] = f(x[i], mask[i])   ->   for i: t[i] = mask[i]; for i: y[i] = f(x[i], t[i])

A compiler repeats a loop's code until its narrowest array fills a vector, which is 8 times for a
mask among doubles. With `t` as wide as the rest, the build is that much shorter.
"""

from dataclasses import replace

from unjax.ir import DType, dtypes
from unjax.loops import tuning
from unjax.loops.ir import scalar
from unjax.loops.ir.cost import Cost, work
from unjax.loops.ir.expr import Buffer, Expr, walk
from unjax.loops.ir.statements import Accumulate, Loop, Statement, Store
from unjax.loops.ir.uses import accesses, all_written, expressions, read, substituted, targets


def widen_loops(body: list[Statement], cost: Cost, parent: Loop | None = None) -> list[Statement]:
    result: list[Statement] = []
    for s in body:
        if isinstance(s, Loop) and not s.is_innermost:
            s.body = widen_loops(s.body, cost, s)
        if isinstance(s, Loop) and _is_legal(s) and (bits := _width_that_pays(s, cost)):
            widening = _Widening(s, dtypes.signed(bits))
            result += widening.statements()
            if parent is not None:
                parent.locals += tuple(widening.buffers)
        else:
            result.append(s)
    return result


def _is_narrow(access: Expr, loop: Loop) -> bool:
    dtype = access.dtype
    is_small = dtype is dtypes.BOOL or (dtype.is_integer and dtype.bits in (8, 16))
    return is_small and access.buffer not in loop.locals


def _is_legal(loop: Loop) -> bool:
    """Each narrow array is only read, only summed into, or stored just once."""
    if not loop.is_innermost or loop.order == "fixed" or loop.variable.op != "symbol":
        return False
    leaves = set().union(*map(read, loop.body))
    stored = {x for s in loop.body if isinstance(s, Store) for x in targets(s)}
    changed = all_written(loop.body)
    for s in loop.body:
        narrow = [x for x in targets(s) if _is_narrow(x, loop)]
        if narrow and isinstance(s, Accumulate):
            is_plain = len(s.targets) == len(s.values) == 1 and not s.trace
            if not is_plain or narrow[0].buffer in leaves or not s.reducer.merge:
                return False
        if any(x.buffer.rewritten and isinstance(s, Store) for x in narrow):
            return False
    narrow = [x for x in accesses(loop.body) if _is_narrow(x, loop)]
    if any(not changed.union(loop.locals).isdisjoint(i.needs) for x in narrow for i in x.args):
        return False
    loads = (x for x in walk(expressions(loop.body)) if x.op == "load" and _is_narrow(x, loop))
    return all(x in stored or x.buffer not in changed for x in loads)


def _width_that_pays(loop: Loop, cost: Cost) -> int:
    """The bits of its widest array; 0 if the loop is short, or has no narrow one."""
    moving = [x for x in accesses(loop.body) if loop.variable in x.needs]
    sums = [s.targets[0] for s in loop.body if isinstance(s, Accumulate)]
    bits = min(max((x.dtype.bits for x in moving), default=0), 64)
    if bits < 32 or not any(_is_narrow(x, loop) for x in (*moving, *sums)):
        return 0
    is_long = loop.variable.likely_extent >= tuning.LONG_COLUMN
    # The lanes of a narrow sum would fill only a short vector, and hold all the rest to its size.
    copies = tuning.LANES * 2 if any(_is_narrow(x, loop) for x in sums) else bits // 8
    return bits if is_long and work(loop.body, cost) * copies >= tuning.MOST_REPEATED_WORK else 0


class _Widening:
    def __init__(self, loop: Loop, wide: DType) -> None:
        self._loop = loop
        self._wide = wide
        self.buffers: list[Buffer] = []

    def statements(self) -> list[Statement]:
        loop, change = self._loop, scalar.Substitution({})
        changed, before, after = all_written(loop.body), list[Statement](), list[Statement]()
        for x in walk(expressions(loop.body), [loop.variable]):
            if x.op == "load" and _is_narrow(x, loop) and x.buffer not in changed:
                before.append(Store(copy := self._copy(x.buffer), self._widened(x)))
                change.replace(x, self._narrowed(copy, x.dtype))
        body: list[Statement] = []
        for s in loop.body:
            assert isinstance(s, Store | Accumulate)
            target = targets(s)[0]
            if not _is_narrow(target, loop):
                body += substituted([s], change)
                continue
            value = change(s.value if isinstance(s, Store) else s.values[0])
            body.append(Store(copy := self._copy(target.buffer), self._widened(value)))
            narrowed = self._narrowed(copy, value.dtype)
            if isinstance(s, Store):
                after.append(Store(target, narrowed))
                change.replace(target, value)
            else:
                after.append(replace(s, values=(narrowed,)))
        order = loop.order if any(isinstance(s, Accumulate) for s in body) else "any"
        parts = [
            replace(loop, body=before, order="any", locals=()),
            replace(loop, body=body, order=order),
        ]
        return [x for x in (*parts, replace(loop, body=after, locals=())) if x.body]

    def _copy(self, narrow: Buffer) -> Expr:
        v, reason = self._loop.variable, "a long loop takes it in a wider type"
        name = f"{narrow.name}_wide".lstrip("_")
        self.buffers.append(
            Buffer(self._wide, (v.extent,), (1,), "temporary", name, reason, narrow.origin)
        )
        return scalar.load(v.pool, self.buffers[-1], [v - v.low])

    def _widened(self, x: Expr) -> Expr:
        if x.dtype is not dtypes.BOOL:
            return scalar.convert(x, self._wide)
        return scalar.select(x, x.pool.const(1, self._wide), x.pool.const(0, self._wide))

    def _narrowed(self, x: Expr, dtype: DType) -> Expr:
        if dtype is not dtypes.BOOL:
            return scalar.convert(x, dtype)
        return scalar.compare("ne", x, x.pool.const(0, self._wide))
