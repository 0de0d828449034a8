"""What all the jaxprs of one text have in common while they are built."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from unjax.errors import IllTypedError
from unjax.ir import Block, Type
from unjax.read.reading import Reading
from unjax.read.text.places import TextError, error_at
from unjax.read.text.signature import concrete
from unjax.read.text.survey import Survey
from unjax.read.text.syntax import PrintedType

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
        return printed if type(printed) is Type else concrete(printed, self.sizes)

    def error(self, offset: int, error: IllTypedError) -> TextError:
        return error_at(self.text, offset, str(error))

    def unclear(self, offset: int) -> TextError:
        cause = "several values share a name here, and the text does not say which one is meant"
        return error_at(self.text, offset, cause, _REPRINT)
