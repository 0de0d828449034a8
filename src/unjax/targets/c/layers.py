"""Names the arguments that a loop over layers takes in turn, and finds what its function owns."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from unjax.ir import shared_length
from unjax.ir.sizes import at_most
from unjax.loops.ir.expr import Buffer
from unjax.loops.ir.statements import Assign, Copy, Fail, Leave, Repeat, Statement
from unjax.loops.ir.uses import all_written, declared_in, read, touched
from unjax.loops.ir.walks import everything, local_buffers
from unjax.loops.schedule import Schedule


def short_names(loop: Repeat, labels: Mapping[Buffer, str]) -> dict[Buffer, str]:
    """Such as `key_kernel`: the ends of the paths that tell a layer's arguments apart."""
    paths = {x: [re.findall(r"\w+", labels[y]) for y in each] for x, each in loop.choices.items()}
    rests = {x: each[0][shared_length(each) + 1 :] or each[0][:-1] for x, each in paths.items()}
    names: dict[Buffer, str] = {}
    for count in range(2, 3 + max(map(len, rests.values()), default=0)):
        names = {x: "_".join(rest[-count:]) for x, rest in rests.items()}
        if len(set(names.values())) == len(names):
            break
    return names


class Layer(NamedTuple):
    """The body of a loop over layers, as a function and the statements that hand its results on."""

    work: Sequence[Statement]
    handing: Sequence[Statement]
    own: Sequence[Buffer]  # The temporaries that only the function uses.


def as_layers(schedule: Schedule) -> dict[Repeat, Layer]:
    """The outermost loops over layers whose bodies can be functions."""
    home = schedule.memory.home
    loops = [x for x in schedule.body if isinstance(x, Repeat) and x.function]
    users = Counter(home[x] for s in schedule.body if loops for x in set(touched(s)))
    layers = {}
    for loop in loops:
        end = len(loop.body)
        while end and isinstance(loop.body[end - 1], Copy | Assign):
            end -= 1
        work, handing = loop.body[:end], loop.body[end:]
        later = {home[x] for s in handing for x in touched(s)}
        inside = Counter(home[x] for x in touched(loop))
        own = [x for x in dict.fromkeys(home.values()) if x.role == "temporary" and x not in later]
        own = [x for x in own if 0 < inside[x] == users[x]]
        if work and later.isdisjoint(loop.choices) and _is_closed(work, handing, own, schedule):
            layers[loop] = Layer(work, handing, own)
    return layers


def _is_closed(
    work: Sequence[Statement], handing: Sequence[Statement], own: Sequence[Buffer], plan: Schedule
) -> bool:
    """Whether it hands back nothing but what it writes through pointers, and always returns."""
    statements, home = list(everything(work)), plan.memory.home
    declared, local = declared_in(work), local_buffers(work)
    for leaf in all_written(work):
        is_variable = (
            isinstance(leaf, Buffer) and at_most(leaf.size, 1) and home[leaf] not in (*own, *local)
        )
        if is_variable or not (isinstance(leaf, Buffer) or leaf in declared):
            return False
    swapped = (home[x] for s in statements if isinstance(s, Copy) and s.swap for x in touched(s))
    leaves = any(isinstance(s, Fail) for s in statements) or any(isinstance(s, Leave) for s in work)
    is_read_later = any(not declared.isdisjoint(read(s)) for s in handing)
    return not (leaves or is_read_later) and all(x in own for x in swapped)
