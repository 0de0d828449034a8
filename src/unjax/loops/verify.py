"""Proves that loop code stays inside its memory, so that a faulty pass cannot give unsafe C.

With `x` of shape [17, 9], this is refused, since `i + 1` reaches 17:

    for i in 0..16, for j in 0..8: y[i, j] = x[i + 1, j]

The bounds of every index are worked out afresh, from the loops and the clamps that the code holds.
Each expression is visited once. With symbolic sizes a bound may be true and not be provable; then
the program is refused. The memory plan, which rests on proofs, is only tested at some sizes.
"""

from collections.abc import Iterable, Sequence

from unjax.errors import InternalError, Problem, UnsupportedPrimitiveError
from unjax.ir import DType
from unjax.ir.sizes import (
    Undecided,
    at_most,
    is_fixed,
    maximum,
    minimum,
    scaled_range,
    seems_at_most,
)
from unjax.ir.sizes.cases import holds_unless_empty
from unjax.loops.ir.expr import INDEX, Bounds, Buffer, Expr, Leaf, walk
from unjax.loops.ir.statements import Accumulate, Call, Copy, Let, Loop, Repeat, Statement, Store
from unjax.loops.ir.uses import operands, read, targets, touched, written
from unjax.loops.ir.walks import bodies, everything, local_buffers
from unjax.loops.memory.plan import Memory, padded_bytes

_EXTREMES = {"least": minimum, "min": minimum, "greatest": maximum, "max": maximum}


class Unproved(UnsupportedPrimitiveError):
    """An access is not proved to be safe for all sizes."""


def verify_accesses(body: list[Statement]) -> None:
    """Each load, store, copy and call is inside its buffer. This needs an index for each axis."""
    _Prover(set(local_buffers(body))).block(body, ())


def verify_memory(body: list[Statement], memory: Memory) -> None:
    """Each buffer fits the place that the plan gives it, and that place is in the workspace."""
    for buffer, home in memory.home.items():
        _verify_layout(buffer)
        fits = buffer.dtype is home.dtype and at_most(buffer.size, home.size)
        _require(fits, buffer, f"is kept in {_label(home)}, which cannot hold it")
    for home, offset in memory.offsets.items():
        if home in memory.owners:
            start, spacing, copies = memory.arenas[memory.owners[home]]
            _require(offset + home.nbytes <= spacing, home, "leaves its thread's memory")
        else:
            start, spacing, copies = 0, padded_bytes(home), memory.copies(home)
        end = start + offset + spacing * (copies - 1) + home.nbytes
        is_inside = seems_at_most(0, offset) and seems_at_most(end, memory.workspace_bytes)
        _require(is_inside, home, "leaves the workspace")
    chosen = {x: s for s in everything(body) if isinstance(s, Repeat) for x in s.choices}
    for s in body if chosen else ():
        for buffer in touched(s) & chosen.keys():
            _require(chosen[buffer] is s, buffer, "is used outside its loop")
    for s in everything(body):
        if isinstance(s, Copy) and s.swap:
            a, b = memory.home[s.target], memory.home[s.source]
            alike = a.nbytes == b.nbytes and {a, b} <= memory.swapped
            _require(alike, a, f"cannot trade places with {_label(b)}")
        elif isinstance(s, Repeat) and s.threads:
            _verify_tiles(s, memory)
        elif isinstance(s, Loop) and s.threads:
            for own in local_buffers([s]):
                enough = own not in memory.offsets or memory.copies(own) >= s.variable.extent
                _require(enough, own, "has fewer copies than there are chunks")


def _verify_tiles(loop: Repeat, memory: Memory) -> None:
    """What the threads share, they either only read, or only store in, element by element."""
    statements, own = list(everything(loop.body)), set(local_buffers([loop]))
    loaded = {memory.home[x] for s in statements for x in read(s) if isinstance(x, Buffer)}
    for s in statements:
        for home in (memory.home[x] for x in written(s) if isinstance(x, Buffer)):
            is_safe = home in own or (isinstance(s, Store) and home not in loaded)
            _require(is_safe, home, "is shared by threads that change it")


def _verify_layout(buffer: Buffer) -> None:
    last = sum((n - 1) * stride for n, stride in zip(buffer.shape, buffer.strides, strict=True))
    dense = all(seems_at_most(0, x) for x in (*buffer.strides, buffer.size - 1 - last))
    _require(dense or buffer.size == 0, buffer, f"has strides {buffer.strides} that lead out of it")
    _require(buffer.data is None or buffer.data.size == buffer.size, buffer, "lacks data")


class _Prover:
    def __init__(self, locals: set[Buffer]) -> None:
        self._locals = locals
        self._bounds: dict[Expr, Bounds] = {}  # Of all that was visited; (0, 0) if no integer.
        self._in_scope: set[Leaf] = set()  # Indices and local buffers.
        self._counters: set[str] = set()  # The names of the loops that are open.
        self._variables: dict[Expr, None] = {}  # Of all loops so far.

    def block(self, body: Sequence[Statement], declared: Iterable[Leaf]) -> None:
        own = [*declared]
        self._in_scope.update(own)
        for s in body:
            self._statement(s)
            if isinstance(s, Let):
                self._bounds[s.symbol] = self._bounds[s.value]
                self._in_scope.add(s.symbol)
                own.append(s.symbol)
        self._in_scope.difference_update(own)

    def _statement(self, s: Statement) -> None:
        self._verify_scope(s)
        steps = s.reducer.step if isinstance(s, Accumulate) else ()
        elements = s.elements if isinstance(s, Call) else ()
        self._variables.update(dict.fromkeys(x for x in walk(elements) if x.op == "symbol"))
        for node in walk([*targets(s), *operands(s), *steps, *elements], skip=self._bounds):
            self._verify_indices(node)
            self._bounds[node] = self._bounds_of(node)
        match s:
            case Loop():
                self._loop(s)
            case Repeat():
                for chosen, options in s.choices.items():
                    fits = all(x.role == "input" and x.nbytes == chosen.nbytes for x in options)
                    is_whole = s.counter is not None and s.counter.extent == len(options)
                    _require(
                        fits and is_whole, chosen, "does not fit the inputs that it stands for"
                    )
                self.block(s.body, [s.counter] if s.counter else [])
            case Copy():
                alike = s.target.dtype is s.source.dtype and s.target.size == s.source.size
                _require(alike, s.target, f"is no place for a copy of {_label(s.source)}")
            case Call():
                self._call(s)
            case _:
                for branch in bodies(s):
                    self.block(branch, ())

    def _verify_scope(self, s: Statement) -> None:
        for leaf in written(s):
            if isinstance(leaf, Buffer):
                _require(leaf.role not in ("input", "constant"), leaf, "is written")
        for leaf in (*read(s), *(target.buffer for target in targets(s))):
            if leaf in self._locals or (isinstance(leaf, Expr) and leaf.dtype is INDEX):
                _require(leaf in self._in_scope, leaf, "is used outside its loop")

    def _loop(self, loop: Loop) -> None:
        v = loop.variable
        if loop.span:
            start, stop = (self._bounds[end] for end in loop.span)
            _require_inside((start[0], stop[1]), (v.low, v.high + 1), v, "runs outside its range")
        # Loop variables of one name are one variable in C, so the inner would hide the outer.
        names = {v.attr} if v.op == "symbol" else set()
        _require(self._counters.isdisjoint(names), v, "hides that of an outer loop")
        self._counters |= names
        self._variables[v] = None
        self.block(loop.body, [v, *loop.locals])
        self._counters -= names

    def _call(self, call: Call) -> None:
        starts = [(buffer, self._bounds[offset]) for buffer, offset in call.inputs]
        starts += [(buffer, (0, 0)) for buffer in call.outputs]
        for (buffer, (low, high)), size in zip(starts, call.sizes, strict=True):
            reach = f"is given to a routine that uses elements {low} to {high + size - 1}"
            if not any(x.buffer is buffer for x in call.elements):
                _require_inside((low, high + size), (0, buffer.size), buffer, reach)
        room, needed = call.scratch.nbytes if call.scratch else 0, call.routine.scratch_bytes
        if not at_most(needed, room):
            raise InternalError(f"a routine has {room} of {needed} bytes to use")

    def _verify_indices(self, node: Expr) -> None:
        if node.op == "load":
            buffer = node.buffer
            _require(len(node.args) == len(buffer.shape), buffer, "has another number of indices")
            for axis, (i, n, stride) in enumerate(zip(node.args, buffer.shape, buffer.strides)):
                low, high = self._bounds[i]
                if n == 0 or (stride != 0 and not self._is_in_range(i, n)):
                    reach = f"is indexed from {low} to {high} along axis {axis}"
                    _require_inside((low, high), (0, n - 1), buffer, reach)
                    raise _fault(buffer, reach)
        elif node.op == "pick":
            (low, high), count = self._bounds[node.args[0]], len(node.args[1].args)
            if not _is_inside((low, high), (0, count - 1)):
                raise InternalError(f"a table of {count} is indexed from {low} to {high}")

    def _is_in_range(self, i: Expr, count: int) -> bool:
        """An index is computed only inside the loops that it reads, so those are not empty."""
        low, high = self._bounds[i]
        if _is_inside((low, high), (0, count - 1)) or is_fixed(low, high, count):
            return _is_inside((low, high), (0, count - 1))
        extents = [x.extent for x in self._variables if x in i.needs]
        return all(holds_unless_empty(x, extents) for x in (low, count - 1 - high))

    def _bounds_of(self, node: Expr) -> Bounds:
        if not node.dtype.is_integer:
            return 0, 0
        args, limits = [self._bounds[arg] for arg in node.args], node.dtype.limits
        match node.op:
            case "const":
                return node.attr, node.attr
            case "symbol" if node.dtype is INDEX:
                return node.low, node.high  # The range of a loop; `block` has those of a `Let`.
            case "affine":
                scales, offset = node.attr
                ends = [scaled_range(n, *bounds) for n, bounds in zip(scales, args)]
                return offset + sum(low for low, _ in ends), offset + sum(high for _, high in ends)
            case "quotient" if at_most(0, args[0][0]):
                return args[0][0] // node.attr, args[0][1] // node.attr
            case "remainder" if at_most(0, args[0][0]):
                return 0, args[0][1] if at_most(args[0][1], node.attr - 1) else node.attr - 1
            case "least" | "greatest" | "min" | "max":
                low, high = map(_EXTREMES[node.op], *args)
                return low, high
            case "to_index" | "from_index" if _is_kept(args[0], node.dtype):
                return args[0]
        return limits


def _is_inside(bounds: Bounds, limits: Bounds) -> bool:
    is_empty = is_fixed(*bounds) and bounds[0] > bounds[1]
    return at_most(limits[0], bounds[0]) and at_most(bounds[1], limits[1]) and not is_empty


def _is_kept(bounds: Bounds, dtype: DType) -> bool:
    """Whether a conversion keeps the values. Symbolic ones are held to 64 bits on entry."""
    (low, high), (least, greatest) = bounds, dtype.limits
    if dtype.bits == 64:
        low, high = (
            low if is_fixed(low) or not least else least,
            high if is_fixed(high) else greatest,
        )
    return _is_inside((low, high), dtype.limits)


def _require_inside(bounds: Bounds, limits: Bounds, subject: Leaf, complaint: str) -> None:
    if _is_inside(bounds, limits) or is_fixed(*bounds, *limits):
        return _require(_is_inside(bounds, limits), subject, complaint)
    place = subject.origin.place if isinstance(subject, Buffer) else ""
    reason = Undecided(f"{_label(subject)} {complaint}, which is not proved safe for all sizes")
    raise Unproved([Problem("an index", place, reason.cause, reason.remedy)], "c")


def _require(holds: bool, subject: Leaf, complaint: str) -> None:
    if not holds:
        raise _fault(subject, complaint)


def _fault(subject: Leaf, complaint: str) -> InternalError:
    place = subject.origin.place if isinstance(subject, Buffer) else ""
    return InternalError(f"{_label(subject)}{f', from {place},' if place else ''} {complaint}")


def _label(leaf: Leaf) -> str:
    if isinstance(leaf, Expr):
        return f"the index {leaf.attr}".rstrip()
    return f"the {leaf.role} {leaf.name or 'array'} of shape {list(leaf.shape)}"
