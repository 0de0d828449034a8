"""What each equation and each line of generated code really gives, seen by running them.

Nothing here reads a link of generated code. A value is known by its least and greatest element,
which no transpose, reshape or broadcast changes.
"""

import ast
import ctypes
import re
import weakref
from collections import defaultdict
from unittest import mock

import numpy as np

import unjax
from tests.support import for_target, import_file
from unjax.analysis.places import call_stack
from unjax.ir import Const, dtypes
from unjax.loops.ir.statements import Assign, Call, Copy, Let, Store
from unjax.program import loaded_of
from unjax.targets import c
from unjax.targets.c.build import build_library
from unjax.targets.c.interface import Interface
from unjax.targets.c.writer import Writer
from unjax.targets.record import TARGETS, Options
from unjax.tools.explain.linking import with_one_link_each
from unjax.tools.explain.listing import Listing
from unjax.tools.nan.arithmetic import with_numpy
from unjax.tools.nan.tracer import Tracer, steppable

MOST_VALUES = 1 << 22  # From one line of C.


def ends_of(value):
    """The least and the greatest finite element of an array of floats."""
    value = value.detach().resolve_conj().numpy() if type(value).__name__ == "Tensor" else value
    if not isinstance(value, np.ndarray | np.generic) or value.dtype.kind not in "fc":
        return ()
    finite = np.asarray(value.real)[np.isfinite(value.real)]
    return (float(finite.min()), float(finite.max())) if finite.size else ()


def run_rows(function, arrays, watch):
    """Runs a program. `watch` gets each equation's rows, and gives the results to go on with."""

    def arithmetic(eqn, operands):
        rows = [link.row for link in eqn.origin.links]
        return watch(eqn, rows, operands, with_numpy(eqn, operands))

    numbered = with_one_link_each(function, Listing(function, is_text=False))
    results = Tracer(arithmetic).follow(steppable(numbered.body), arrays, function.leaf_labels())
    return [x.value for x in results]


class Equations:
    """The first value of each row that gives floats, and the rows that read it."""

    def __init__(self, function, arrays):
        self.ends, self.readers = {}, defaultdict(set)
        self.updates = {}  # What a row writes into an array, which is all that C stores.
        self.arithmetic = set()  # Those that make new numbers from the arguments.
        constants = (x for eqn in function.body.walk() for x in eqn.inputs if type(x) is Const)
        self._made = {id(x.value): (weakref.ref(x.value), (), False) for x in constants}
        self._seen = set()
        self.results = run_rows(function, arrays, self._watch)
        self.noise, self._given = defaultdict(float), (function, arrays)

    def measure_noise(self, seed):
        """How far each value moves if sums round otherwise. An error estimate is all rounding."""
        seen, rng = set(), np.random.default_rng(seed)

        def jittered(eqn, rows, operands, results):
            if eqn.op in ("add", "sub", "dot_general") and results[0].dtype.kind == "f":
                ulps = rng.integers(-1, 2, results[0].shape) * np.finfo(results[0].dtype).eps
                results = [np.asarray(results[0] * (1 + ulps), results[0].dtype)]
            for row in rows if eqn not in seen and results else ():
                pairs = zip(ends_of(np.asarray(results[0])), self.ends.get(row, ()))
                self.noise[row] = max([self.noise[row], *(abs(a - b) for a, b in pairs)])
            seen.add(eqn)
            return results

        run_rows(*self._given, jittered)

    def _maker(self, array):
        held, rows, varies = self._made.get(id(array), (None, (), True))
        return (rows, varies) if held and held() is array else ((), True)

    def _watch(self, eqn, rows, operands, results):
        results = [np.array(x) for x in results]
        given = [self._maker(x) for atom, x in zip(eqn.inputs, operands) if type(atom) is not Const]
        varies = any(varies for _, varies in given)
        self._made.update((id(x), (weakref.ref(x), rows, varies)) for x in results)
        if eqn not in self._seen:
            self._seen.add(eqn)
            for maker in (row for makers, _ in given for row in makers):
                self.readers[maker].update(rows)
            ends = ends_of(results[0]) if results else ()
            self.ends.update(dict.fromkeys(rows, ends))
            if eqn.op == "dynamic_update_slice":
                self.updates.update(dict.fromkeys(rows, ends_of(operands[1])))
            if varies and ends and not _hold(operands, ends):
                self.arithmetic.update(rows)
        return results


def _hold(operands, ends):
    """Whether the numbers were there already, but for their sign or their type."""
    sizes = [np.abs(x.real).astype(np.float32).ravel() for x in operands if x.dtype.kind in "biufc"]
    return all(any(abs(np.float32(end)) in x for x in sizes) for end in ends)


def results_without(function, arrays, removed):
    """The program's results if those rows gave NaN."""

    def poisoned(eqn, rows, operands, results):
        is_hit = not removed.isdisjoint(rows)
        return [np.full_like(x, np.nan) if is_hit and x.dtype.kind in "fc" else x for x in results]

    return run_rows(function, arrays, poisoned)


def eager_lines(text, name, args):
    """For each line, from 1, the ends of every expression that starts there, in every run."""
    seen = defaultdict(list)

    def probe(line, value):
        parts = value if isinstance(value, tuple | list) else [value]
        seen[line] += [end for part in parts for end in ends_of(part)]
        return value

    class Probing(ast.NodeTransformer):
        def visit(self, node):
            self.generic_visit(node)
            is_value = isinstance(
                node, ast.Call | ast.BinOp | ast.UnaryOp | ast.Subscript | ast.Attribute
            )
            if not is_value or isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
                return self.after_update(node)
            return ast.Call(ast.Name("probe", ast.Load()), [ast.Constant(node.lineno), node], [])

        def after_update(self, node):
            """`x[i] = y`, `x += y` and `np.add.at(x, i, y)` give `x`; `a, b = x` its parts."""
            match node:
                case ast.Assign(targets=[ast.Subscript() as target]) | ast.AugAssign(target=target):
                    pass
                case ast.Expr(value=ast.Call(args=[_, ast.Call(args=[ast.Name() as target, *_])])):
                    pass
                case ast.Assign(targets=[ast.Tuple()]):
                    parts = f"probe({node.lineno}, [*({ast.unparse(node.value)})])"
                    node.value = ast.parse(parts).body[0].value
                    return node
                case _:
                    return node
            name = next(x for x in re.findall(r"[A-Za-z_]\w*", ast.unparse(target)) if x != "probe")
            return [node, ast.parse(f"probe({node.lineno}, {name})").body[0]]

    tree = ast.fix_missing_locations(Probing().visit(ast.parse(text)))
    namespace = {"probe": probe, "__name__": "generated"}
    exec(compile(tree, "<generated>", "exec"), namespace)
    with np.errstate(all="ignore"):
        namespace[name](*for_target(args, "numpy"))
    return seen


def jax_lines(program, args, arrays, folder):
    """The same for JAX output, which is traced again: JAX says which line made each equation."""
    path, seen = folder / "generated.py", defaultdict(list)
    path.write_text(program.source("jax"))
    function = loaded_of(unjax.trace(getattr(import_file(path), program.name), *args)).function()
    listed = Listing(function, is_text=False).rows
    stacks = [[x.line for x in call_stack(row.route) if x.file == str(path)] for row in listed]

    def watch(eqn, rows, operands, results):
        ends = [end for x in results for end in ends_of(np.asarray(x))]
        for row in rows:
            seen[listed[row].origin.line] += ends
            for line in stacks[row]:
                seen[line] += ends
        return results

    run_rows(function, arrays, watch)
    return seen


_PROBE = f"""
#include <stdlib.h>
double *probed[100000];
int probed_count[100000];
__attribute__((noinline)) static void probe(int line, double value) {{
    const int count = probed_count[line];
    if (count == {MOST_VALUES}) return;
    if (!(count & (count - 1))) probed[line] = realloc(probed[line], (count + 1) * 16);
    probed[line][probed_count[line]++] = value;
}}
#line 1
"""


def _probing(writer, body):
    """Adds to the last line of each statement, so that all lines keep their numbers."""
    for s in body:
        yield s
        values, arrays = [], []
        if isinstance(s, Let) and s.value.op != "table":
            values = [(s.symbol.dtype, writer.name(s.symbol))]
        elif isinstance(s, Assign):
            values = [(x.dtype, writer.name(x)) for x in s.values]
        elif isinstance(s, Store):
            values = [(s.target.dtype, writer.text.place(s.target))]
        elif isinstance(s, Call | Copy):
            arrays = s.outputs if isinstance(s, Call) else [s.target]
        probes = [(dtype, f" probe(__LINE__, {x});") for dtype, x in values]
        for x in arrays:
            each = f"probe(__LINE__, ({writer.address(x)})[at]);"
            probes.append((x.dtype, f" for (long at = 0; at < {x.size}; at++) {each}"))
        floats = (dtypes.F32, dtypes.F64, dtypes.C64, dtypes.C128)
        writer.lines[-1] += "".join(text for dtype, text in probes if dtype in floats)


def c_lines(program, arrays):
    """For each line of the C output, every number that it stores."""
    function = loaded_of(program).function()
    plan = c.planned(function)
    with mock.patch.object(Writer, "in_turn", _probing):
        text = c.written(function, plan, Options()).text
    interface = Interface(function, plan)
    # The C library has functions called `step` and `advance` too.
    with mock.patch.dict("os.environ", UNJAX_CFLAGS="-O0 -fno-openmp -Wl,-Bsymbolic"):
        library = build_library(_PROBE + text + interface.entry())
    counts = (ctypes.c_int * 100000).in_dll(library, "probed_count")
    values = (ctypes.POINTER(ctypes.c_double) * 100000).in_dll(library, "probed")
    ctypes.memset(counts, 0, ctypes.sizeof(counts))
    run = c.callable_of(function, c.Built(library, text, interface, []))
    run(*map(np.array, TARGETS["c"].arguments(arrays, function.body.param_types)))
    lines = (at for at in range(text.count("\n") + 1) if counts[at])
    return {at: np.ctypeslib.as_array(values[at], (counts[at],)) for at in lines}
