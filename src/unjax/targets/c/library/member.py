"""One function of a library, as a static function of flat arrays."""

import dataclasses
from collections.abc import Container, Mapping, Sequence

from unjax.ir import Const, Function
from unjax.ir.sizes import terms_of
from unjax.ir.sizes.forms import form_of
from unjax.loops.ir.expr import Buffer
from unjax.targets.c import planned
from unjax.targets.c.interface import Argument, Interface
from unjax.targets.c.library.constants import (
    SharedArrays,
    constant_buffers,
    flattened,
    with_parameters_for,
)
from unjax.targets.c.library.in_place import InPlace
from unjax.targets.c.naming import Names
from unjax.targets.c.printer import Printer
from unjax.targets.c.sizes import SizeVariables
from unjax.targets.c.weights import Field
from unjax.targets.c.wrapping import wrapped_call
from unjax.targets.c.writer import Writer
from unjax.targets.record import TARGETS, Options


class _MayOverlap(Argument):
    """It has no `restrict`."""

    def declaration(self, qualifier: str = "") -> str:
        return super().declaration()


class Member:
    """Its function is planned at once. `link` then says where its constants are."""

    interface: Interface

    def __init__(
        self,
        symbol: str,
        function: Function,
        shared: Mapping[Const, Const],
        fields: Sequence[Field],
    ) -> None:
        """`fields` has the place of each of its weights, if those come from a file."""
        self.symbol, self.function, self._fields = symbol, function, fields
        flat = dataclasses.replace(
            function, name=f"{symbol}_flat", weights=None, sparsity=None, references=()
        )
        self._flat, lifted = with_parameters_for(flat, shared)
        with TARGETS["c"].writing(function):
            self.schedule = planned(self._flat)
        buffers = self.schedule.inputs
        self._lifted = {y: flattened(x.value, y.dtype, x.name) for x, y in zip(lifted, buffers)}
        self._weights = buffers[len(lifted) : len(lifted) + len(fields)]
        # What a caller gives and gets, in the order of the function's leaves.
        self.inputs, self.outputs = buffers[len(lifted) + len(fields) :], self.schedule.outputs
        self._constants = constant_buffers(self.schedule)
        self.arrays = {*self._constants.values(), *self._lifted.values()}
        self._leading: list[str] = []

    def link(self, arrays: SharedArrays, repeated: Container[Const]) -> None:
        """Constants that are `repeated` in the library are kept in `arrays`."""
        passed = {x: array for x, array in self._constants.items() if array in repeated}
        self._leading = [arrays.name(x) for x in (*passed.values(), *self._lifted.values())]
        self.interface = Interface(self._flat, self.schedule, list(passed))

    def allow_overlaps(self, overlaps: Mapping[int, Sequence[int]]) -> dict[int, list[int]]:
        """Lets outputs have the memory of these inputs. Gives those for which that is not safe."""
        if not overlaps:
            return {}
        proof = InPlace(self.schedule)
        safe: set[tuple[Buffer, Buffer]] = set()
        unsafe: dict[int, list[int]] = {}
        for at, others in overlaps.items():
            for other in (x for x in others if not self.inputs[x].is_scalar_input):
                if proof.is_safe(self.outputs[at], self.inputs[other]):
                    safe.add((self.outputs[at], self.inputs[other]))
                else:
                    unsafe.setdefault(at, []).append(other)
        proof.skip_idle_copies(safe)
        loose = {buffer for pair in safe for buffer in pair}
        arguments = self.interface.arguments
        arguments[:] = [_MayOverlap(*x) if x.buffer in loose else x for x in arguments]
        return unsafe

    @property
    def takes_weights(self) -> bool:
        return bool(self._fields)

    def definition(self) -> str:
        with TARGETS["c"].writing(self.function):
            return Printer(self.interface, Options()).definitions("static ")

    def call(
        self,
        inputs: Sequence[str],
        outputs: Sequence[str],
        workspace: str,
        weights: str = "weights",
        sizes: Sequence[str] = (),
        before: str = "",
    ) -> str:
        """A C expression for the status, after the text `before` on its line.

        Each of `inputs` and `outputs` is a pointer, but a scalar input is its value. `weights`
        points at the library's struct of them, if they come from a file.
        """
        assert (len(inputs), len(outputs)) == (len(self.inputs), len(self.outputs))
        pairs = zip(self._weights, self._fields)
        held = [f"{'*' * x.is_scalar_input}{weights}->{field}" for x, field in pairs]
        values = [*sizes, *self._leading, *held, *inputs, *outputs, workspace]
        indent = before[: len(before) - len(before.lstrip())]
        return wrapped_call(before + self.interface.name, values, indent)

    def size_text(self, size: int, names: Mapping[str, str]) -> str:
        """A size in C, where the named ones have these variables."""
        variables = SizeVariables(self.interface.sizes)
        writer = Writer(self.schedule, Names(), variables)
        writer.named |= {variables.parameters[x]: name for x, name in names.items()}
        return writer.text.formula(form_of(terms_of(size)))
