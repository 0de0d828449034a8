"""Operations that only the Python targets see: what a person writes for a run of primitives."""

from unjax.ops.spec import Op

OPS: list[Op] = []
