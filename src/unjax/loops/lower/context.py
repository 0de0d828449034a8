"""Lowers a block one equation at a time, and decides which values are stored.

A value stays an expression, to be inlined into its users, unless that would repeat real work. Then
it gets a buffer and a loop nest, and fusion later merges the nests and shrinks the buffers.

    a = exp(x); y = a + 1           ->   for i: y[i] = exp(x[i]) + 1
    a = exp(x); y = a + a[::-1]     ->   for i: a[i] = exp(x[i]); for i: y[i] = a[i] + a[n - 1 - i]
"""

import math
from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from unjax.errors import CannotExpress, Problem
from unjax.ir import Atom, Block, Const, DType, Eqn, Shape, Type, Var
from unjax.ir.sizes import likely
from unjax.loops import tuning
from unjax.loops.ir import index, scalar
from unjax.loops.ir.cost import Cost, GrowingCosts, cost_of, cost_of_node
from unjax.loops.ir.expr import Buffer, Expr, Pool, strides_of, walk
from unjax.loops.ir.nest import nest, preferred_strides
from unjax.loops.ir.product import Product
from unjax.loops.ir.statements import Copy, Let, Order, Pointer, Routine, Statement, Store
from unjax.loops.lower.invariants import OpenLoop, outermost_unchanging
from unjax.loops.lower.labels import describe
from unjax.loops.lower.layout import steps_of, strides_like
from unjax.loops.lower.links import Tagger
from unjax.loops.lower.sharing import Sharing, find_sharing
from unjax.loops.lower.view import View, constant_view, is_tiny, points
from unjax.ops.table import has_effects

Rule = Callable[["Context", Eqn], Sequence[View]]

ROUTINE_READS = "a library routine reads it"
ROUTINE_WRITES = "a library routine writes it"
_TOO_LONG = "its expression is very long"
_EXACT_COST = 4  # A costlier operation is an approximation, whose bits may differ between loops.


class Transform(NamedTuple):
    """A Fourier transform's routine, which takes the operand and its tables."""

    run: Routine
    fill_tables: Routine
    table_size: int  # In complex numbers.


class Backend(NamedTuple):
    """What the lowering needs to know of the target."""

    name: str
    is_elementwise: Callable[[Eqn], bool]
    cost: Cost
    routine: Callable[[Eqn], Routine | None]
    product: Callable[[Product], Routine]
    packing: Callable[[Product], Routine]  # Lays out the right factor for many products.
    transform: Callable[[Eqn, int, int], Transform]  # Given the sizes outside and inside its axis.


class Context:
    def __init__(
        self, backend: Backend, rules: Callable[[Eqn], Rule], recompute: bool, tiny: int
    ) -> None:
        self.backend = backend
        self.pool = Pool()
        self.tagger: Tagger | None = None  # Only for a program with links.
        self.body: list[Statement] = []
        self.messages: list[str] = []  # For each status of failure, counted from 1.
        self.expanded: set[Buffer] = set()  # Buffers that `recompute` would do without.
        self.narrow_sizes: dict[int, None] = {}  # Those that must fit in 32 bits.
        self.problems: list[Problem] = []
        self.stored: set[Var] = set()
        self.eqn: Eqn | None = None
        self.is_tiny = partial(is_tiny, limit=tiny)
        self._rules = rules
        self._recompute = recompute
        self._views: dict[Var, View] = {}
        self._work: dict[Atom, int] = {}
        self._growing = GrowingCosts(backend.cost)
        self._constants: dict[Const, View] = {}
        self.producers: dict[Var, Eqn] = {}
        self._pinned: ChainMap[Expr, Expr] | None = ChainMap()
        self._copies: ChainMap[tuple[Shape, Expr], View] = ChainMap()
        self._loops: list[OpenLoop] = []

    def run(self, block: Block, args: Sequence[View], is_tile: bool = False) -> list[View]:
        """Adds the statements of a block, and gives its results.

        The arguments of a tile are yet to be computed, and its results may be compared later.
        """
        outer = self._views, self.eqn
        self._views = dict(zip(block.params, args, strict=True))
        sharing = find_sharing(block, self.backend.is_elementwise)
        if is_tile:
            sharing.tested.update(x for x in block.results if isinstance(x, Var))
            for param in block.params:
                self._share(param, sharing)
        for eqn in block.eqns:
            self.eqn = eqn
            self.producers.update(dict.fromkeys(eqn.outputs, eqn))
            start, views = len(self.body), self._lowered(eqn)
            if self.tagger:
                given, is_plain = list(map(self.view, eqn.inputs)), self.backend.is_elementwise(eqn)
                self.tagger.lowered(eqn, given, views, self.body[start:], is_plain)
            self._views.update(zip(eqn.outputs, views, strict=True))
            for var in eqn.outputs:
                self._limit_work(var, eqn)
                self._share(var, sharing)
                if eqn.inputs and eqn.inputs[0] in sharing.overwritten:
                    self._detach(var, eqn.inputs[0])
        results = [self.view(result) for result in block.results]
        self._views, self.eqn = outer
        return results

    def _share(self, var: Var, sharing: Sharing) -> None:
        if var in sharing.shared:
            if var in sharing.tested or var in sharing.ranked:
                self._settle(var, var in sharing.tested)
            self.precomputed(var, "it has several users")

    def _lowered(self, eqn: Eqn) -> Sequence[View]:
        if all(var.type.size == 0 for var in eqn.outputs) and not has_effects(eqn):
            return [self.zeros(var.type) for var in eqn.outputs]
        try:
            return self._rules(eqn)(self, eqn)
        except CannotExpress as error:
            self.problems.append(
                Problem(eqn.primitive, eqn.origin.place, error.cause, error.remedy)
            )
            return [self.zeros(var.type) for var in eqn.outputs]

    @contextmanager
    def nested(self) -> Iterator[list[Statement]]:
        """Collects the statements of a loop's body or of a branch."""
        outer = self.body, self._pinned, self._copies
        self._copies = self._copies.new_child()
        self.body, self._pinned = [], None if self._pinned is None else self._pinned.new_child()
        yield self.body
        self.body, self._pinned, self._copies = outer

    @contextmanager
    def repeated(self, consts: Sequence[View], in_time: bool = True) -> Iterator[list[Statement]]:
        """`nested`, for a loop that is to be added next, and in which `consts` do not change."""
        unchanging = {leaf for x in consts for leaf in x.element.needs.difference(x.axes)}
        self._loops.append(OpenLoop(self.body, unchanging, in_time, {}))
        with self.nested() as statements:
            yield statements
        self._loops.pop()

    def loops_around(self, element: Expr, variables: Sequence[Expr]) -> list[OpenLoop]:
        """The open loops in which an array stays the same, the outermost first."""
        return outermost_unchanging(self._loops, element.needs.difference(variables))

    def made_once(
        self, element: Expr, variables: Sequence[Expr], how: Hashable, make: Callable[[], Buffer]
    ) -> Buffer:
        """The buffer that `make` fills from an array, before all loops that do not change that."""
        loops = self.loops_around(element, variables)
        if not loops:
            return make()
        if (element, how) not in loops[0].made:
            inner, self.body = self.body, loops[0].outside
            loops[0].made[element, how] = make()
            self.body = inner
        for loop in loops:
            loop.unchanging.add(loops[0].made[element, how])
        return loops[0].made[element, how]

    def inline(self, block: Block, args: Sequence[Expr]) -> tuple[Expr, ...]:
        """The results of a function of scalars, as plain expressions."""
        with self.nested() as statements:
            self._pinned = None
            results = self.run(block, [View((), arg) for arg in args])
        if statements:
            raise CannotExpress(
                "its combining function holds loops, branches or large arrays",
                "Write that function with elementwise operations, or use the NumPy target.",
            )
        return tuple(result.element for result in results)

    # Reading operands.

    def view(self, atom: Atom) -> View:
        if isinstance(atom, Var):
            return self._views[atom]
        if atom not in self._constants:
            self._constants[atom] = constant_view(self.pool, atom)
        return self._constants[atom]

    def read(self, atom: Atom) -> View:
        """An operand whose elements are each read about once, in a new order."""
        view = self.view(atom)
        if not view.items and sum(1 for _ in walk([view.element], view.axes)) > tuning.MOST_NODES:
            return self.precomputed(atom, _TOO_LONG)
        return view

    def reread(self, atom: Atom, times: int) -> View:
        """An operand whose elements are each read several times."""
        view = self.precomputed(atom, "each element is read several times", reread=True)
        if likely(times) >= tuning.MANY_READS and isinstance(atom, Var) and _is_interleaved(view):
            view = self._store_var(atom, "it is read many times along an axis with gaps")
        return view

    def stretched(self, atom: Atom, result: Type) -> View | None:
        """An operand that is broadcast to the result, unless it is as large already."""
        if atom.type.size == result.size:
            return None
        return self.reread(atom, likely(result.size) // max(likely(atom.type.size), 1))

    def precomputed(self, atom: Atom, reason: str, reread: bool = False) -> View:
        """Stores a value unless it costs little, or is so large that it is better recomputed."""
        view = self.view(atom)
        if isinstance(atom, Const) or view.items or view.size == 0 or self._pinned is None:
            return view
        varying = list(walk([view.element], view.axes))
        if _is_plain(view.element) or not varying:
            return view
        cost = cost_of([view.element], self.backend.cost)
        expanded = self.is_expanded(view)
        cheap = tuning.CHEAP_IF_REREAD if reread and _footprint(view) else tuning.CHEAP
        if cost <= (tuning.CHEAP_IF_EXPANDED if expanded else cheap):
            return view
        huge = likely(math.prod(view.varying_shape)) >= tuning.HUGE_SIZE
        affordable = cost <= tuning.RECOMPUTE_COST or (huge and len(varying) <= tuning.MOST_NODES)
        if expanded and affordable and self._recompute:
            return view
        view = self._store_var(atom, reason)
        if expanded and affordable and view.element.op == "load":
            self.expanded.add(view.element.buffer)
        return view

    def _limit_work(self, var: Var, eqn: Eqn) -> None:
        """Stores a value once its expression is too long to compile quickly."""
        view = self._views[var]
        if view.items or view.element.op == "load":
            return
        # The sum counts shared work again, so the true cost is taken only when that looks high.
        bound = self.backend.cost(eqn.op, view.dtype) + sum(
            self._work.get(x, 1) for x in eqn.inputs
        )
        if bound > tuning.MOST_WORK:
            bound = self._growing(view.element)
        if bound > tuning.MOST_WORK:
            bound = self._growing(self.precomputed(var, _TOO_LONG).element)
        self._work[var] = bound

    def _settle(self, var: Var, tested: bool) -> None:
        """Makes all users of a value see the same bits: stores it, or fixes how it is rounded.

        Otherwise a compiler may fuse `a * b + c` into one rounding in one place and not in another.
        """
        view = self.view(var)
        if view.items or view.size == 0 or self._pinned is None:
            return
        nodes = walk([view.element], view.axes)
        opaque = tested and any(cost_of_node(x, self.backend.cost) > _EXACT_COST for x in nodes)
        fused = scalar.with_explicit_fusing(view.element, view.axes)
        if fused is view.element and not opaque:
            return
        recomputable = self.is_expanded(view) and not opaque
        if recomputable and self._recompute:
            self._views[var] = View(view.shape, fused)
            return
        view = self._store_var(var, "it is compared with itself, so it must be rounded just once")
        if recomputable:
            self.expanded.add(view.element.buffer)

    def is_expanded(self, view: View) -> bool:
        """Whether it is far larger than all that it is computed from, as pairwise values are."""
        size = likely(math.prod(view.varying_shape))
        return size >= max(tuning.EXPANDED_SIZE, tuning.EXPANSION * _footprint(view))

    def _detach(self, var: Var, source: Atom) -> None:
        """Stores a small part of an array now, so that the array can be updated in place later."""
        if 0 < likely(var.type.size) * tuning.EXPANSION <= likely(source.type.size):
            self.apart_from(var, self.view(source))

    def apart_from(self, atom: Atom, other: View) -> View:
        """An operand, stored first if it reads the memory of `other`, which is about to change."""
        view = self.view(atom)
        aliased = other.element.op == "load" and other.element.buffer in view.element.needs
        if aliased and isinstance(atom, Var):
            return self._store_var(atom, "it comes from an array that is then updated in place")
        return view

    def _store_var(self, var: Var, reason: str) -> View:
        self._views[var] = self.store(self._views[var], reason, var)
        return self._views[var]

    def stored_once(self, view: View, reason: str, var: Atom) -> View:
        """`store`, unless the same elements have been stored in this way before."""
        if (view.shape, view.element) not in self._copies:
            self._copies[view.shape, view.element] = self.store(view, reason, var)
        return self._copies[view.shape, view.element]

    def store(self, view: View, reason: str, var: Atom | None = None) -> View:
        """Computes a view's elements at this point of the program, and gives a view of them."""
        shape = view.varying_shape
        if self.is_tiny(shape):
            return View(view.shape, self.tabulate(shape, View(shape, view.element).at).element)
        buffer = self.buffer(view.dtype, shape, reason, var)
        self.fill(buffer, View(shape, view.element), var)
        return View(view.shape, View.of_buffer(self.pool, buffer).element)

    def as_array(self, view: View, reason: str, var: Atom | None = None) -> View:
        """The same elements, evenly spaced in memory. They are stored first, if need be."""
        if steps_of(view.element, view.axes) is not None:
            return view
        strides = strides_like(view.element, view.axes, view.shape)

        def make() -> Buffer:
            buffer = self.buffer(view.dtype, view.shape, reason, var, strides)
            self.fill(buffer, view, var)
            return buffer

        stored = View.of_buffer(
            self.pool, self.made_once(view.element, view.axes, view.shape, make)
        )
        if isinstance(var, Var) and self._views[var] is view and not view.items:
            self._views[var] = stored
        return stored

    def dense(self, view: View, reason: str, var: Atom | None = None) -> Pointer:
        """A pointer to the elements in C order. They are stored first, if need be."""
        if (pointer := view.pointer()) is not None:
            return pointer
        buffer = self.buffer(view.dtype, view.shape, reason, var, strides_of(view.shape))
        self.fill(buffer, view, var)
        if isinstance(var, Var) and self._views[var] is view and not view.items:
            self._views[var] = View.of_buffer(self.pool, buffer)
        return Pointer(buffer, self.pool.index(0))

    # Making results.

    def zeros(self, type: Type) -> View:
        return View(type.shape, self.pool.const(0, type.dtype))

    def tabulate(self, shape: Shape, element: Callable[[index.Index], Expr]) -> View:
        """The array with these elements. Those of a tiny one are computed here and now."""
        if not self.is_tiny(shape):
            return View(shape, element(self.pool.axes(shape)))
        return View.of_items(shape, tuple(self.pin(element(at)) for at in points(self.pool, shape)))

    def pin(self, value: Expr) -> Expr:
        """Puts a scalar in a variable, so that no expression grows with the program's length."""
        if value.op in ("const", "symbol") or self._pinned is None:
            return value
        if value.op == "from_index":
            terms, offset = value.args[0].terms()
            position = self.pool.linear([(1, offset), *((n, self.pin(x)) for n, x in terms)])
            return self.pool.node("from_index", value.dtype, [position])
        if value not in self._pinned:
            named = self.eqn.outputs[0] if self.eqn and self.eqn.outputs else None
            name = (named.name or "") if named and named.chosen else ""
            self._pinned[value] = self.pool.symbol(value.dtype, name, (value.low, value.high))
            self.body.append(Let(self._pinned[value], value))
        return self._pinned[value]

    def buffer(
        self,
        dtype: DType,
        shape: Shape,
        reason: str,
        var: Atom | None = None,
        strides: Shape | None = None,
    ) -> Buffer:
        """Memory for a value; by default, the result of the current equation."""
        if var is None and self.eqn and self.eqn.outputs:
            var = self.eqn.outputs[0]
        name, origin = describe(var, self.producers)
        strides = preferred_strides(shape) if strides is None else strides
        buffer = Buffer(dtype, shape, strides, "temporary", name, reason, origin)
        if self.tagger:
            self.tagger.made(buffer, self.eqn, self._views.get(var) if type(var) is Var else None)
        return buffer

    def dense_buffer(self, var: Var, reason: str) -> Buffer:
        """Memory for a value, in C order."""
        return self.buffer(var.type.dtype, var.type.shape, reason, var, strides_of(var.type.shape))

    def fill(self, buffer: Buffer, view: View, var: Atom | None = None) -> None:
        """Sets all of a buffer."""
        source = view.whole_buffer(buffer.strides)
        if source is not None and not self.is_tiny(view.shape):
            self.body.append(Copy(buffer, source))
            if self.tagger:
                self.tagger.written(buffer, view)
        else:
            self.write(buffer, view.axes, view, var)

    def write(self, buffer: Buffer, at: index.Index, view: View, var: Atom | None = None) -> None:
        """Stores each element of a view at `at`, an index in terms of the view's axes."""
        if 0 in view.shape:
            return
        if self.tagger:
            self.tagger.written(buffer, view)
        target = scalar.load(self.pool, buffer, at)
        if self.is_tiny(view.shape):
            for point in points(self.pool, view.shape):
                self.body.append(Store(View(view.shape, target).at(point), view.at(point)))
        else:
            self.loop(view.axes, [Store(target, view.element)], var)

    def loop(
        self,
        variables: Sequence[Expr],
        body: Sequence[Statement],
        var: Atom | None = None,
        orders: Mapping[Expr, Order] | None = None,
        setup: Sequence[Statement] = (),
    ) -> None:
        """Adds a loop nest that stores `var`; by default, the results of the current equation."""
        values = (var,) if isinstance(var, Var) else self.eqn.outputs if self.eqn else ()
        self.stored.update(values)
        self.body += nest(variables, body, values, orders, setup)


def _footprint(view: View) -> int:
    return sum(likely(leaf.size) for leaf in view.element.needs if isinstance(leaf, Buffer))


def _is_plain(element: Expr) -> bool:
    """Whether an element is just read from memory, at an index that costs nothing."""
    free = ("const", "symbol", "affine")
    return (
        element.op == "load"
        and index.offset_of(element).op in free
        and not any(node.op == "load" for node in walk(element.args))
    )


def _is_interleaved(view: View) -> bool:
    """Whether it is stored as `[N, 3]` is: with short axes inside the long one."""
    long = [v for v in view.axes if v.likely_extent >= tuning.LONG_LOOP and v in view.element.needs]
    if view.element.op != "load" or not long or long[-1].likely_extent < tuning.MANY_READS:
        return False
    slope = index.likely_slope(index.offset_of(view.element), long[-1])
    return 1 < (slope or 0) <= tuning.TINY_AXIS**2
