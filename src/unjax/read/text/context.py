"""`Text`: the state that all the jaxprs of one text share while their IR is built."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from unjax.errors import IllTypedError
from unjax.ir import Block, Type
from unjax.ops.sharding import Sharding, Spec
from unjax.read.reading import Reading
from unjax.read.text.places import TextError, error_at
from unjax.read.text.signature import concrete
from unjax.read.text.survey import Survey
from unjax.read.text.syntax import PrintedType, SplitType

_REPRINT = "Print it with `jaxpr.pretty_print(custom_pp_eqn_rules=False)`, which keeps names apart"


class Built(NamedTuple):
    block: Block
    doubts: list[int | None]  # For each result; see `Scope`.


@dataclass
class Text:
    text: str
    survey: Survey
    reading: Reading
    sizes: dict[str, int]  # Of symbolic dimensions.
    x64: bool  # Whether a literal with no other clue is 64 bits wide.
    built: dict[tuple[Any, ...], Built] = field(default_factory=dict)

    def type(self, printed: PrintedType | None) -> Type | None:
        if type(printed) is Type:
            return printed
        if isinstance(printed, SplitType):
            return printed.array._replace(sharding=self._sharding(printed.spec))
        return concrete(printed, self.sizes)

    def _sharding(self, spec: Spec) -> Sharding | None:
        """A type only names axes; their mesh is one that some parameter in the text spells out."""
        manual = self.reading.axis_sizes
        if manual.keys() >= set(spec.axes):  # Inside a shard_map, the casts say it all.
            return None
        for mesh in self.survey.meshes:
            kinds = dict(zip(mesh.names, mesh.types))
            if all(kinds.get(axis) == "explicit" for axis in spec.axes):
                types = tuple("manual" if axis in manual else kinds[axis] for axis in kinds)
                return Sharding(mesh._replace(types=types), spec)
        self.reading.warn(
            "the text does not hold the mesh of its explicit shardings, so they are left out; "
            "the values do not change."
        )
        return None

    def error(self, offset: int, error: IllTypedError) -> TextError:
        return error_at(self.text, offset, str(error))

    def unclear(self, offset: int) -> TextError:
        cause = "several values share a name here, and the text does not say which one is meant"
        return error_at(self.text, offset, cause, _REPRINT)
