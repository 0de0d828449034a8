"""The public function around a member: it opens the structs, and keeps updates in place right."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from unjax.ir import Path
from unjax.ir.sizes import is_fixed
from unjax.loops.ir.expr import Buffer
from unjax.targets.c.interface import MemoryNeeds
from unjax.targets.c.library.layouts import Array, Struct
from unjax.targets.c.library.member import Member
from unjax.targets.c.library.names import variable_name
from unjax.targets.c.library.signature import Signature, Value, is_scalar
from unjax.targets.c.library.structs import Structs
from unjax.targets.c.runtime import c_type
from unjax.targets.c.sizes import TOO_LARGE
from unjax.targets.c.wrapping import WIDTH, wrapped_call

ALIGNMENT = 16
_SAVED_REGISTERS = 16  # The frame has these, and a word for each value that it passes on.


class Place(NamedTuple):
    """Where an array of an argument or a result is."""

    name: str  # As in `state->x`. It is the value of a scalar, and else the array.
    pointer: str  # To its first element.


def place_of(structs: Structs, value: Value, path: Path, const: str = "") -> Place:
    part, steps = value.part, structs.steps(value.part, path)
    name = value.name + (f"->{steps[1:]}" if isinstance(part.layout, Struct) else steps)
    for key in path:
        part = part.children[key]
    assert isinstance(part.layout, Array)
    if not path or not part.layout.is_fixed or len(part.layout.shape) == 1:
        return Place(name, name)
    cast = f"({const}{structs.name(part)} *)"
    return Place(name, f"{cast}{name}" if part.layout.shape else f"&{name}")


class Wrapper:
    def __init__(
        self, member: Member, signature: Signature, structs: Structs, weights: str
    ) -> None:
        """`weights` is the name of their struct."""
        self.member, self.signature, self.structs = member, signature, structs
        self.weights_type = weights
        self.size_function = f"{member.symbol}_workspace_size"
        self._inputs = self._places(signature.arguments)
        self._outputs = self._places(signature.results)
        self._outputs |= {x: self._inputs[at] for x, at in signature.updates.items()}
        # A result that would spoil an argument is made in the workspace, and copied afterwards.
        self._spared = member.allow_overlaps(signature.overlaps())
        self._spare_bytes = sum(_padded(member.outputs[at].nbytes) for at in self._spared)

    def _places(self, values: Sequence[Value]) -> dict[int, Place]:
        return {
            at: place_of(self.structs, x, path, "const " * (not x.is_written))
            for x in values
            for path, at in x.part.arrays().items()
        }

    def needs(self, vectors: bool = True) -> MemoryNeeds:
        """Without `vectors`, the bounds on the stack hold only for a chip that has none."""
        own, spare = self.member.interface.memory_needs(vectors), self._spare_bytes
        words = _SAVED_REGISTERS + len(self.member.interface.arguments) + 2 * len(self._spared)
        frame = _padded(words * (8 if vectors else 4))
        return MemoryNeeds(
            own.workspace + spare,
            own.stack + frame,
            own.small_workspace + spare,
            own.small_stack + frame,
        )

    def prototype(self) -> str:
        signature = self.signature
        parameters = self._size_parameters()
        parameters += [f"const {self.weights_type} *{signature.weights}"] * bool(signature.weights)
        parameters += map(self._parameter, (*signature.arguments, *signature.results))
        parameters.append(f"void *{signature.workspace}")
        return wrapped_call(f"int {self.member.symbol}", parameters)

    def size_prototype(self) -> str:
        return wrapped_call(f"size_t {self.size_function}", self._size_parameters())

    def _size_parameters(self) -> list[str]:
        return [f"int64_t {name}" for name in self.signature.sizes.values()]

    def _parameter(self, value: Value) -> str:
        layout, const = value.part.layout, "const " * (not value.is_written)
        if is_scalar(value.part) and not value.is_written:
            return self.structs.declaration(value.part, value.name)
        # Before C23, an array of arrays cannot be passed as a constant one.
        is_pointer = isinstance(layout, Array) and (len(layout.shape) != 1 or not layout.is_fixed)
        if is_pointer or isinstance(layout, Struct):
            return f"{const}{self.structs.name(value.part)} *{value.name}"
        return const + self.structs.declaration(value.part, value.name)

    def definition(self) -> str:
        parts = [self._size_definition()] if self.signature.sizes else []
        return "\n".join([*parts, f"{self.prototype()} {{", *self._body(), "}\n"])

    def _size_definition(self) -> str:
        sizes, names = ", ".join(self.signature.sizes.values()), self.signature.names
        call = f"{self.member.interface.workspace_size}({sizes})"
        lines = [f"return {call};"]
        if self._spared:
            own, spare = names.fresh("own"), names.fresh("spare")
            lines = [
                f"const size_t {own} = {call};",
                f"if ({own} == SIZE_MAX) return SIZE_MAX;",
                f"const uint64_t {spare} = (uint64_t)({self._size(self._spare_bytes)});",
                f"return {spare} < SIZE_MAX - {own} ? {own} + (size_t){spare} : SIZE_MAX;",
            ]
        return "\n".join([f"{self.size_prototype()} {{", *(f"    {x}" for x in lines), "}\n"])

    def _size(self, size: int) -> str:
        return self.member.size_text(size, self.signature.sizes)

    def _in_workspace(self, offset: int) -> str:
        text = self._size(offset) if is_fixed(offset) else f"({self._size(offset)})"
        start = self.signature.workspace
        return start if offset == 0 else f"((char *){start} + {text})"

    def _body(self) -> Iterator[str]:
        member, signature = self.member, self.signature
        inputs = [self._input(at, x) for at, x in enumerate(member.inputs)]
        outputs = [_pointer(self._outputs.get(at)) for at in range(len(member.outputs))]
        others = signature.weights, list(signature.sizes.values())
        if not self._spared:
            yield member.call(inputs, outputs, signature.workspace, *others, "    return ") + ";"
            return
        status = signature.names.fresh("status")
        yield from self._size_test()
        yield "    /* These results would spoil an argument whose place they have. */"
        offset, copies = 0, []
        for at, rivals in self._spared.items():
            type, nbytes = c_type(member.outputs[at].dtype), member.outputs[at].nbytes
            target, spare = outputs[at], f"({type} *){self._in_workspace(offset)}"
            own = outputs[at] = signature.names.fresh(variable_name(f"to {self._outputs[at].name}"))
            copy = f"memcpy({target},", f"{own},", f"{self._size(nbytes)});"
            if at in signature.updates:
                yield _wrapped(f"{type} *const {own} =", f"{spare};")
                copies.append(_wrapped(*copy))
            else:
                first, *more = (f"{own} == {inputs[x]}" for x in rivals)
                *tests, last = f"if ({first}", *(f"|| {x}" for x in more)
                yield _wrapped(f"{type} *{own} =", f"{target};")
                yield _wrapped(*tests, f"{last})", f"{own} = {spare};")
                copies.append(_wrapped(f"if ({own} != {target})", *copy))
            offset += _padded(nbytes)
        rest = self._in_workspace(offset)
        yield member.call(inputs, outputs, rest, *others, f"    const int {status} = ") + ";"
        yield f"    if ({status} != 0) return {status};"
        yield from (*copies, "    return 0;")

    def _size_test(self) -> Iterator[str]:
        """The offsets of the spare arrays are computed from the sizes."""
        if sizes := ", ".join(self.signature.sizes.values()):
            refusal = self.signature.names.fresh("refusal")
            yield f"    const int {refusal} = {self.member.interface.size_test}({sizes});"
            yield f"    if ({refusal} != 0) return {refusal};"
            yield f"    if ({self.size_function}({sizes}) == SIZE_MAX) return {TOO_LARGE};"

    def _input(self, at: int, buffer: Buffer) -> str:
        place = self._inputs.get(at)
        return place.name if place and buffer.is_scalar_input else _pointer(place)


def _pointer(place: Place | None) -> str:
    """An empty array has no place."""
    return place.pointer if place else "NULL"


def _padded(nbytes: int) -> int:
    return (nbytes + ALIGNMENT - 1) // ALIGNMENT * ALIGNMENT


def _wrapped(*pieces: str) -> str:
    lines = [f"    {pieces[0]}"]
    for piece in pieces[1:]:
        fits = len(lines[-1]) + len(piece) < WIDTH
        lines[-1:] = [f"{lines[-1]} {piece}"] if fits else [lines[-1], f"        {piece}"]
    return "\n".join(lines)
