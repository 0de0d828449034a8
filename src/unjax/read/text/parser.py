"""Parses a printed jaxpr into the tree of `syntax.py`.

Variables can be called `in`, `let`, `inf` or `nan`, and line breaks may be lost, so the parser
keeps the names in scope: an equation's operands end at the first word that is not one of them.
"""

import re
from typing import Any

from unjax.errors import IllTypedError
from unjax.ir import Origin, Type
from unjax.read.text import references
from unjax.read.text.limits import MAX_NESTING
from unjax.read.text.places import ELIDED_REMEDY, TextError, printable, quoted
from unjax.read.text.scanner import (
    ELISION,
    GAP,
    NAME,
    NUMBER,
    SHARED_LET,
    SPACE,
    TYPE,
    Scanner,
    pattern,
)
from unjax.read.text.syntax import (
    DROPPED,
    ELIDED_ARRAY,
    LIKE_LITERALS,
    UNIT,
    Binder,
    Equation,
    Jaxpr,
    Literal,
    Nested,
    Operand,
    PrintedType,
)
from unjax.read.text.tuples import without_tuples
from unjax.read.text.types import printed_type
from unjax.read.text.values import JAXPR_START, Parameters

_COLON = r"\s*+:\s*+"  # Before a type.
_LET = pattern(rf"{SHARED_LET}(?=\{{)")
_LAMBDA = pattern(r"\{\s*+lambda\b")
_LET_KEYWORD = pattern(r"let\b")
_IN_KEYWORD = pattern(r"in\b")
_BINDER = pattern(rf"{GAP}({NAME}|\*)(?:{_COLON}({TYPE}))?+(?![\[(-])")
_ONE_BINDER = pattern(rf"({NAME}):({TYPE}) = (?=\w)")  # Most equations, in one step.
_TUPLE = pattern(rf"\((?=(?:\s*+(?:{NAME}|\*))*+\s*+\)\s*+=)")
_PARAMETERS = pattern(r"\[|\s++\[(?=\s*+(?:\w++\s*+=|\]))")
_EQUALS = pattern(rf"{GAP}={GAP}")
_NEXT_LINE = pattern(r"\n *+\w")
_PRIMITIVE = pattern(r"[A-Za-z_][\w.-]*+")
_OPERAND = pattern(
    rf"({GAP})(?:({NUMBER}|True\b|False\b|\[\.\.\.\](?=:)|\*|\(b'',\))(?:{_COLON}({TYPE}))?+"
    rf"|({NAME})(?![\[(.-]|\s*+(?:=|:(?!\s*+\{{))))"
)
_ASSIGNMENT = pattern(  # On one line.
    rf"(?:(?:{NAME}{SPACE})++|(?:{NAME}{_COLON}{TYPE}{SPACE})++)(?:=|<-)"
)
_TYPED_ASSIGNMENT = pattern(rf"(?:{NAME}{_COLON}{TYPE}{GAP}){{1,200}}+(?:=|<-|,)")
_WITHOUT_RESULTS = pattern(
    rf"[A-Za-z_][\w-]*+(?:(?=\(|\s*+\[|[ \t]++{NUMBER})|[ \t]++({NAME})(?!{_COLON}))"
)
_LISTED = r"\((?:[^()]|\([^()]*+\))*+\)|\[[^\[\]]*+\]"
_RESULTS = pattern(rf"in\b\s*+(?:{_LISTED}|[\w.*+-]++){GAP}(?:\}}|{_COLON}\{{)")
_RESULTS_START = pattern(rf"in(?![\w\[]|{_COLON})")
_EFFECTS = pattern(r":\s*+\{(?:[^{}]|\{[^{}]*+\})*+\}")
_SOURCE = pattern(r"[^#\r\n]{0,400}+#\s?([^\r\n]{1,500}?):(\d{1,9})(?::\d{1,9})? \(")
_ELISION = pattern(ELISION)
_SEPARATORS = pattern(r"(?:[\s;]++|#[^\r\n]*+)*+")
_UNIT_TYPE = pattern(r":\s*+\*")
_BREAK = re.compile(r"[\r\n]")
# Names are handed out in alphabetical order, so these come just before the ambiguous ones.
_NAME_BEFORE = {name: name[:-1] + chr(ord(name[-1]) - 1) for name in LIKE_LITERALS}


def parse(text: str, start: int) -> Jaxpr:
    parser = _Parser(Scanner(text, start))
    main = parser.document()
    return without_tuples(text, main) if parser.has_tuples else main


def _starts_statement(text: str, position: int) -> bool:
    return _ASSIGNMENT.match(text, position) is not None or references.is_write(text, position)


class _Parser:
    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner
        self._parameters = Parameters(scanner, self._inline, self._shared)
        self._has_comments = "#" in scanner.text
        self._has_units = _UNIT_TYPE.search(scanner.text) is not None
        self.has_tuples = False
        self._depth = 0
        self._nested: list[Nested] = []  # In the parameters that are being read.
        self._unresolved: list[Nested] = []

    def document(self) -> Jaxpr:
        """A jaxpr, after the shared ones that it may use."""
        scanner, first_use = self._scanner, len(self._unresolved)
        shared: dict[str, Jaxpr] = {}
        while let := scanner.take(_LET):
            if let[1] in shared:
                cause = f"two shared jaxprs are called {quoted(let[1])}"
                raise scanner.error(cause, "Rename one of the functions", let.start(1))
            shared[let[1]] = self._jaxpr()
            scanner.expect(_IN_KEYWORD, "`in`")
            scanner.skip()
        main = self._jaxpr()
        if shared or self._depth == 0:
            self._resolve(shared, first_use)
        return main

    def _resolve(self, shared: dict[str, Jaxpr], first_use: int) -> None:
        for use in self._unresolved[first_use:]:
            use.target = shared.get(use.name or "")
            if use.target is None:
                raise self._scanner.error(
                    f"the shared jaxpr {quoted(use.name or '')} is not defined in the text",
                    "Paste the `let` lines that were printed before the jaxpr too",
                    use.offset,
                )
        del self._unresolved[first_use:]

    def _inline(self) -> Nested:
        nested = Nested(self._scanner.position)
        nested.target = self.document()
        self._nested.append(nested)
        return nested

    def _shared(self, name: str, offset: int) -> Nested:
        nested = Nested(offset, name)
        self._nested.append(nested)
        self._unresolved.append(nested)
        return nested

    def _jaxpr(self) -> Jaxpr:
        scanner = self._scanner
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise scanner.error(f"jaxprs nest deeper than the limit of {MAX_NESTING}")
        jaxpr = self._header()
        scope = {binder.name for binder in jaxpr.constvars + jaxpr.params}
        while True:
            scanner.take(_SEPARATORS)
            if self._at_results():
                break
            equation = self._equation(scope)
            jaxpr.equations.append(equation)
            for name, type, _ in equation.binders:
                if name != DROPPED or type is not None:  # Untyped texts never use a `_`.
                    scope.add(name)
        self._results(jaxpr, scope)
        self._depth -= 1
        return jaxpr

    def _header(self) -> Jaxpr:
        scanner = self._scanner
        offset = scanner.expect(_LAMBDA, "`{ lambda`").start()
        constvars = self._binders()
        scanner.expect_mark(";")
        params = self._binders()
        if scanner.take_mark(";"):  # In 2019, free variables stood between the two.
            constvars += params
            params = self._binders()
        if scanner.peek(_ELISION) or not scanner.take_mark("."):
            raise scanner.unexpected("a parameter or `.`")
        scanner.expect(_LET_KEYWORD, "`let`")
        return Jaxpr(constvars, params, offset)

    def _binders(self) -> list[Binder]:
        binders = []
        while found := self._scanner.take(_BINDER):
            binders.append(Binder(found[1], self._type(found, 2), found.start(1)))
        self._scanner.skip()
        return binders

    def _type(self, found: re.Match[str], group: int) -> PrintedType | None:
        try:
            return printed_type(found[group]) if found[group] else None
        except IllTypedError as error:
            raise self._scanner.error(str(error), offset=found.start(group)) from None

    def _at_results(self) -> bool:
        scanner = self._scanner
        if not scanner.text.startswith("in", scanner.position):
            return False
        return bool(scanner.peek(_RESULTS)) or (
            scanner.peek(_RESULTS_START) is not None and not scanner.peek(_ASSIGNMENT)
        )

    def _results(self, jaxpr: Jaxpr, scope: set[str]) -> None:
        scanner = self._scanner
        jaxpr.results_offset = scanner.position
        scanner.position += len("in")
        scanner.skip()
        closer = {"(": ")", "[": "]"}.get(scanner.text[scanner.position : scanner.position + 1])
        if closer is None:
            jaxpr.results.append(self._operand(scope))
        else:
            scanner.position += 1
            while not scanner.take_mark(closer):
                jaxpr.results.append(self._named_unit(scope) or self._operand(scope))
                if not scanner.take_mark(","):
                    scanner.expect_mark(closer)
                    break
        scanner.skip()
        scanner.take(_EFFECTS)
        scanner.expect_mark("}")

    def _named_unit(self, scope: set[str]) -> Literal | None:
        """The first releases with types gave the unit among inner results a name, unbound."""
        found = self._scanner.peek(_OPERAND) if self._has_units and self._depth > 1 else None
        if found is None or found[4] is None or found[4] in scope:
            return None
        self._scanner.position = found.end()
        return Literal(UNIT, None, found.start(4))

    def _equation(self, scope: set[str]) -> Equation:
        scanner, start = self._scanner, self._scanner.position
        if usual := scanner.take(_ONE_BINDER):
            binders = [Binder(usual[1], self._type(usual, 2), start)]
        elif scanner.take(_TUPLE):
            return self._opening(scope, start)
        elif references.is_write(scanner.text, start):
            return self._access([], scope, start)
        elif self._has_no_results(scope):
            binders = []
        else:
            binders = self._binders()
            if len(binders) == 1 and references.is_read(scanner):
                return self._access(binders, scope, start)
            self._equals(binders)
        equation = self._application(binders, scope, start)
        self.has_tuples |= equation.primitive == "pack" and all(x.type is None for x in binders)
        return equation

    def _opening(self, scope: set[str], start: int) -> Equation:
        """An equation of 2019 whose result is a tuple, such as `(a b) = id c`."""
        binders = self._binders()
        self._scanner.expect_mark(")")
        self._equals(binders)
        equation = self._application(binders, scope, start)
        equation.opens_tuple = self.has_tuples = True
        return equation

    def _application(self, binders: list[Binder], scope: set[str], start: int) -> Equation:
        scanner = self._scanner
        primitive = scanner.take(_PRIMITIVE)
        if primitive is None:
            raise scanner.unexpected("a primitive")
        offset, origin = primitive.start(), self._origin(primitive.start())
        outer, self._nested = self._nested, []
        params: dict[str, Any] = {}
        if scanner.take(_PARAMETERS):
            params = self._parameters.read()
        operands = self._operands(scope, start)
        if not binders:
            references.refuse_custom_form(scanner, primitive[0], offset)
        if not scanner.peek(_NEXT_LINE):
            operands = self._trailing_jaxpr(params, scope) + operands
            self._require_end(scope)
        nested, self._nested = self._nested, outer
        return Equation(binders, primitive[0], params, operands, offset, origin, nested)

    def _access(self, binders: list[Binder], scope: set[str], start: int) -> Equation:
        origin = self._origin(start)
        access = references.read(self._scanner, binders, origin, lambda: self._operand(scope))
        for name in references.variables(access):
            if name not in scope:
                raise self._undefined(name, access.offset)
        self._require_end(scope)
        return access

    def _has_no_results(self, scope: set[str]) -> bool:
        """Whether a primitive comes first: an equation with no results has no `=`."""
        found = self._scanner.peek(_WITHOUT_RESULTS)
        if found is None or found[1] is None:
            return found is not None
        return found[1] in scope and not self._scanner.peek(_ASSIGNMENT)

    def _equals(self, words: list[Binder]) -> None:
        """Moves past the `=`, if the words before it can be binders."""
        starts_bare = bool(words) and words[0].type is None
        if not (starts_bare and words[-1].type is not None) and self._scanner.take(_EQUALS):
            return
        if starts_bare:
            raise self._undefined(words[0].name, words[0].offset)
        raise self._scanner.unexpected("`=`" if words else "an equation or `in`")

    def _undefined(self, name: str, offset: int) -> TextError:
        cause = f"{quoted(name)} is not a variable that is defined here"
        return self._scanner.error(
            cause, f"If lines were left out: {ELIDED_REMEDY.lower()}", offset
        )

    def _require_end(self, scope: set[str]) -> None:
        """Refuses an unknown word after the operands, unless it starts the next equation."""
        scanner = self._scanner
        found = scanner.peek(_OPERAND)
        if found is None or not found[4] or _BREAK.search(found[1]) or found[4] == "in":
            return
        if not _ASSIGNMENT.match(scanner.text, found.start(4)):
            raise self._undefined(found[4], found.start(4))

    def _origin(self, offset: int) -> Origin:
        if self._has_comments and (source := _SOURCE.match(self._scanner.text, offset)):
            return Origin(printable(source[1]), int(source[2]))
        return Origin(None, self._scanner.line(offset))

    def _operands(self, scope: set[str], equation_start: int) -> list[Operand]:
        scanner, text = self._scanner, self._scanner.text
        operands: list[Operand] = []
        while found := _OPERAND.match(text, scanner.position):
            gap, literal, type, name = found.groups()
            start = found.end(1)
            if name is not None and name not in scope:
                break
            if name == "in" and _RESULTS.match(text, start):
                break
            if gap != " " and _BREAK.search(gap) and _starts_statement(text, start):
                break
            if type and literal in _NAME_BEFORE and self._binds(found, scope, equation_start):
                break
            scanner.position = found.end()
            operands.append(name or self._literal(found, scope))
        return operands

    def _binds(self, found: re.Match[str], scope: set[str], equation_start: int) -> bool:
        """Whether `inf:f32[]` or `nan:f32[]` starts the next equation, and is no literal."""
        text, name, start = self._scanner.text, found[2], found.end(1)
        if name in scope or _NAME_BEFORE[name] not in scope:
            type = self._type(found, 3)
            return not isinstance(type, Type) or bool(type.shape)  # A literal is a scalar.
        if not _TYPED_ASSIGNMENT.match(text, start):
            return False
        if not _BREAK.search(found[1]):  # Then it binds only if the text has lost its breaks.
            return _ASSIGNMENT.match(text, start) is not None
        indent = equation_start - text.rfind("\n", 0, equation_start) - 1
        return len(_BREAK.split(found[1])[-1]) <= indent

    def _literal(self, found: re.Match[str], scope: set[str]) -> Operand:
        if found[3] is None and found[2] in scope and found[2] in _NAME_BEFORE:
            return found[2]
        return Literal(found[2], self._type(found, 3), found.start(2))

    def _operand(self, scope: set[str]) -> Operand:
        """One operand that has to come next."""
        scanner = self._scanner
        found = scanner.take(_OPERAND)
        if found is None or (found[2] == ELIDED_ARRAY and found[3] is None):
            raise scanner.unexpected("a variable or a literal")
        if found[4] is not None and found[4] not in scope:
            raise self._undefined(found[4], found.start(4))
        return found[4] or self._literal(found, scope)

    def _trailing_jaxpr(self, params: dict[str, Any], scope: set[str]) -> list[Operand]:
        """In 2019 a call's body followed its operands, as `{ lambda ... } [ consts ; free ]`.

        The body goes into `params`; what it closes over is returned, as leading operands.
        """
        scanner, end = self._scanner, self._scanner.position
        scanner.skip()
        if not scanner.text.startswith("{", scanner.position) or not scanner.peek(JAXPR_START):
            scanner.position = end
            return []
        params["call_jaxpr"] = body = self._inline()
        body.jaxpr.params[:0], body.jaxpr.constvars = body.jaxpr.constvars, []
        captured: list[Operand] = []
        if scanner.take_mark("["):
            while not scanner.take_mark("]"):
                if not scanner.take_mark(";"):
                    captured.append(self._operand(scope))
        return captured
