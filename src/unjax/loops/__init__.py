"""The loop IR: fusion, scheduling and memory planning for targets that write their own loops."""

from unjax.loops.context import Backend
from unjax.loops.rules import has_rule
from unjax.loops.schedule import Schedule, schedule

__all__ = ["Backend", "Schedule", "has_rule", "schedule"]
