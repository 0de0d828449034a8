"""Writes a schedule as the definition of one C function."""

import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

from unjax.ir import Eqn, Origin, Var, dtypes
from unjax.loops.explain import computed_by, stored_buffers
from unjax.loops.expr import Buffer, Expr
from unjax.loops.memory import padded_bytes
from unjax.loops.statements import (
    Assign,
    Call,
    Copy,
    Fail,
    Leave,
    Let,
    Loop,
    Repeat,
    Statement,
    Store,
    Switch,
    everything,
    read,
    written,
)
from unjax.targets.base import Options
from unjax.targets.c.expressions import Expressions
from unjax.targets.c.interface import WIDTH, Interface, wrapped_items
from unjax.targets.c.naming import commentary
from unjax.targets.c.scalars import c_type, literal

_COMPOUND = {"add": "+=", "sub": "-=", "mul": "*="}
_INDENT = "    "


class Printer:
    def __init__(self, interface: Interface, options: Options) -> None:
        self._interface = interface
        self._schedule = interface.schedule
        self._memory = self._schedule.memory
        self._options = options
        self._names: dict[Expr | Buffer | str, str] = {
            a.buffer: a.name for a in interface.arguments
        }
        self._by_value = {a.buffer for a in interface.arguments if a.by_value}
        self._text = Expressions(self._name, self._is_scalar, self._schedule.wide_indices)
        self._notes = stored_buffers(self._schedule) if options.explain_buffers else {}
        self._lines: list[str] = []
        self._depth = 0
        self._chunk: Expr | None = None
        self._in_time_loop = False
        self._temporaries = 0
        # For a line of the definition, counted from 0, the equations that its loop computes.
        self.sources: dict[int, list[tuple[Origin, Sequence[Var]]]] = {}

    def definition(self, prefix: str = "") -> str:
        homes = list(dict.fromkeys(self._memory.home.values()))
        loops = [s for s in everything(self._schedule.body) if isinstance(s, Loop)]
        local = {buffer for loop in loops for buffer in loop.locals}
        for buffer in homes:
            if buffer.data is not None and buffer not in self._names:
                self._constant(buffer)
        self._lines += self._interface.signature(prefix, "restrict ").split("\n")
        self._lines[-1] += " {"
        self._depth = 1
        unused = [a.name for a in self._interface.arguments if a.buffer not in homes]
        for name in unused + [self._interface.workspace] * (not self._memory.offsets):
            self._line(f"(void){name};")
        self._declare([b for b in homes if b.role == "temporary" and b not in local])
        with self._flushing_subnormals("mode"):
            self._statements(self._schedule.body)
        self._line("return 0;")
        return "\n".join([*self._lines, "}", ""])

    # Names and memory.

    def _name(self, thing: Expr | Buffer) -> str:
        if isinstance(thing, Buffer):
            thing = self._memory.home[thing]
        if thing not in self._names:
            hint = thing.name if isinstance(thing, Buffer) else thing.attr
            if not hint:
                self._temporaries += 1
                hint = f"{'table' if isinstance(thing, Buffer) else 't'}{self._temporaries}"
            self._names[thing] = self._interface.names.fresh(hint)
        return self._names[thing]

    def _shared_name(self, hint: str) -> str:
        """A name for variables that are never in scope together."""
        if hint not in self._names:
            self._names[hint] = self._interface.names.fresh(hint)
        return self._names[hint]

    def _is_scalar(self, buffer: Buffer) -> bool:
        home = self._memory.home[buffer]
        on_stack = home.role == "temporary" and home not in self._memory.offsets
        return home in self._by_value or (on_stack and home.size <= 1)

    def _address(self, buffer: Buffer) -> str:
        return "&" * self._is_scalar(buffer) + self._name(buffer)

    def _constant(self, buffer: Buffer) -> None:
        assert buffer.data is not None
        self._line(f"static const {c_type(buffer.dtype)} {self._name(buffer)}[{buffer.size}] = {{")
        values = (literal(value, buffer.dtype) for value in buffer.data.reshape(-1))
        self._lines += [*wrapped_items(values, _INDENT), "};", ""]

    def _declare(self, buffers: Sequence[Buffer]) -> None:
        for buffer in buffers:
            type, name = c_type(buffer.dtype), self._name(buffer)
            if note := self._notes.get(buffer):
                place = f", from {note.origin.place}" if note.origin.place else ""
                self._comment(f"{note.type}{place}: {note.nbytes} bytes, as {note.reason}.")
            if buffer not in self._memory.offsets:
                self._line(f"{type} {name}{'' if self._is_scalar(buffer) else f'[{buffer.size}]'};")
                continue
            start = f"(char *){self._interface.workspace} + {self._memory.offsets[buffer]}"
            if self._chunk is not None:
                start += f" + (size_t){self._name(self._chunk)} * {padded_bytes(buffer)}"
            fixed = "" if buffer in self._memory.swapped else "const "
            self._line(f"{type} *{fixed}{name} = ({type} *)({start});")

    # Layout.

    def _line(self, text: str) -> None:
        self._lines.append(_INDENT * self._depth + text)

    def _comment(self, text: str) -> None:
        lines = textwrap.wrap(commentary(text), max(WIDTH - len(_INDENT) * self._depth - 6, 40))
        for line in ("/* " + "\n   ".join(lines) + " */").split("\n"):
            self._line(line)

    @contextmanager
    def _braces(self, head: str) -> Iterator[None]:
        if head.startswith("else"):
            self._lines[-1] += f" {head} {{"
        else:
            self._line(f"{head} {{".lstrip())
        self._depth += 1
        yield
        self._depth -= 1
        self._line("}")

    @contextmanager
    def _flushing_subnormals(self, hint: str) -> Iterator[None]:
        self._line(f"const uj_fp_mode {self._shared_name(hint)} = uj_flush_subnormals();")
        yield
        self._line(f"uj_restore_subnormals({self._shared_name(hint)});")

    # Statements.

    def _statements(self, body: Sequence[Statement]) -> None:
        for statement in body:
            if isinstance(statement, Loop) and not self._text.in_loop:
                self._introduce(statement)
            self._statement(statement)

    def _statement(self, s: Statement) -> None:
        text = self._text
        match s:
            case Let(symbol=symbol, value=value):
                name = self._name(symbol) + "[]" * (value.op == "table")
                self._line(f"const {text.type(symbol.dtype)} {name} = {text(value)};")
            case Assign():
                for symbol, value in s.values.items():
                    type = f"{text.type(symbol.dtype)} " * s.declares
                    self._line(f"{type}{self._name(symbol)} = {text(value)};")
            case Store():
                self._store(s)
            case Loop():
                self._loop(s)
            case Repeat():
                outer, self._in_time_loop = self._in_time_loop, True
                with self._braces("for (;;)" if s.counter is None else self._for(s.counter)):
                    self._statements(s.body)
                self._in_time_loop = outer
            case Leave():
                self._line(f"if (!{text.operand(s.unless)}) break;")
            case Switch():
                self._switch(s)
            case Copy():
                self._copy(s)
            case Call():
                self._call(s)
            case Fail():
                self._line(f"uj_restore_subnormals({self._shared_name('mode')});")
                self._line(f"return {text(s.status)};")

    def _store(self, s: Store) -> None:
        text, value, operator = self._text, s.value, "="
        is_real = value.dtype in (dtypes.F32, dtypes.F64)
        if is_real and value.op in _COMPOUND and value.args[0] is s.target:
            value, operator = value.args[1], _COMPOUND[value.op]
        self._line(f"{text.place(s.target)} {operator} {text(value)};")

    def _introduce(self, loop: Loop) -> None:
        eqns = computed_by(self._schedule, loop)
        if self._options.locations and (places := _places(eqns)):
            self._comment(", ".join(places))
        self.sources[len(self._lines)] = [(eqn.origin, eqn.outputs) for eqn in eqns]

    def _for(self, variable: Expr, span: tuple[Expr, Expr] | None = None) -> str:
        name, type = self._name(variable), self._text.index_type
        start, stop = map(self._text, span) if span else (variable.low, variable.high + 1)
        return f"for ({type} {name} = {start}; {name} < {stop}; {name}++)"

    def _loop(self, loop: Loop) -> None:
        variable, outer = loop.variable, (self._text.in_loop, self._chunk)
        if variable.op == "symbol":
            self._names[variable] = self._shared_name(variable.attr)
        if loop.threads:
            # In a loop over time, a thread keeps its chunks, and so their data stays in its cache.
            sharing = "static" if self._in_time_loop else "dynamic"
            self._line(f"UJ_OMP(omp parallel for schedule({sharing}))")
            self._chunk = variable
        elif loop.simd:
            self._line("UJ_OMP(omp simd)")
        self._text.in_loop, self._text.in_simd = True, loop.simd
        used = {leaf for s in everything(loop.body) for leaf in (*read(s), *written(s))}
        with self._braces(self._for(variable, loop.span) if variable.op == "symbol" else ""):
            self._declare([buffer for buffer in loop.locals if buffer in used])
            with self._flushing_subnormals("thread_mode") if loop.threads else nullcontext():
                self._statements(loop.body)
        (self._text.in_loop, self._chunk), self._text.in_simd = outer, False

    def _switch(self, s: Switch) -> None:
        if s.choice.dtype is dtypes.BOOL:
            heads, branches = [f"if ({self._text(s.choice)})"], s.branches[::-1]
        else:
            choice, branches = self._text.operand(s.choice), s.branches
            heads = [f"{'else ' * bool(i)}if ({choice} == {i})" for i in range(len(branches) - 1)]
        for head, branch in zip([*heads, "else"], branches):
            if branch or head != "else":
                with self._braces(head):
                    self._statements(branch)

    def _copy(self, s: Copy) -> None:
        target, source = self._address(s.target), self._address(s.source)
        if s.swap:
            type, spare = c_type(s.target.dtype), self._interface.names.fresh("spare")
            self._line(f"{type} *const {spare} = {target};")
            self._line(f"{target} = {source}, {source} = {spare};")
        else:
            self._line(f"memcpy({target}, {source}, {s.target.nbytes});")

    def _call(self, s: Call) -> None:
        inputs = [
            self._address(buffer)
            if at.known == 0
            else f"({self._address(buffer)} + {self._text.operand(at)})"
            for buffer, at in s.inputs
        ]
        outputs = [self._address(buffer) for buffer in s.outputs]
        scratch = self._address(s.scratch) if s.scratch is not None else "NULL"
        for line in s.kernel.render(inputs, outputs, scratch):
            self._line(line)


def _places(eqns: Sequence[Eqn]) -> list[str]:
    return list(dict.fromkeys(eqn.origin.place for eqn in eqns if eqn.origin.place))
