"""What the analyses say of the block that is being written, so that guards can be left out."""

from unjax.analysis.activity import active_values
from unjax.analysis.ranges import Ranges
from unjax.ir import Eqn
from unjax.targets.python.writer import Writer


def has_gradient(writer: Writer, eqn: Eqn) -> bool:
    block = writer.frame.block
    return eqn.outputs[0] in writer.module.once(("active", block), lambda: active_values(block))


def ranges(writer: Writer) -> Ranges:
    block = writer.frame.block
    return writer.module.once(("ranges", block), lambda: Ranges.of_block(block))
