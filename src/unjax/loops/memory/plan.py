"""Gives each buffer its place: an argument, the stack, or a part of the one workspace.

Lowering copies an array before every update and at every step of a loop. Here the two sides of a
copy become one buffer wherever they are never needed apart, which makes the update in place. In a
loop, a copy whose source is done with becomes a swap of two pointers.

    b = copy(a); b[k] = 0, and a is not used again   ->   a[k] = 0
    for step: new = f(old); old = copy(new)          ->   for step: new = f(old); swap(old, new)
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from unjax.ir import dtypes
from unjax.ir.sizes import at_most, is_fixed, likely
from unjax.loops import tuning
from unjax.loops.ir.expr import Buffer, walk
from unjax.loops.ir.statements import Call, Copy, Repeat, Statement, Switch
from unjax.loops.ir.uses import operands, read, touched, written
from unjax.loops.ir.walks import blocks, everything, local_buffers, loops_in
from unjax.loops.memory.liveness import Liveness, bits
from unjax.loops.memory.stack import given_up, smallest

ALIGNMENT = 64


class Arena(NamedTuple):
    """The part of the workspace in which each thread of a loop over tiles keeps its own buffers."""

    offset: int
    bytes_each: int
    threads: int


@dataclass(slots=True)
class Memory:
    home: dict[Buffer, Buffer] = field(default_factory=dict)  # The buffer whose storage each uses.
    offsets: dict[Buffer, int] = field(default_factory=dict)  # Other temporaries are on the stack.
    swapped: set[Buffer] = field(default_factory=set)
    chunks: dict[Buffer, int] = field(default_factory=dict)  # For the locals of threaded loops.
    workspace_bytes: int = 0
    arenas: dict[Repeat, Arena] = field(default_factory=dict)
    owners: dict[Buffer, Repeat] = field(default_factory=dict)  # Its offset is in that one's arena.
    # What leaves a small stack, and its place in a spare part that then follows the workspace.
    spare: dict[Buffer, int] = field(default_factory=dict)
    spare_bytes: int = 0

    def copies(self, buffer: Buffer) -> int:
        """A loop's own buffer has one copy for each chunk that may run at once."""
        return self.chunks.get(buffer, 1)


@dataclass(slots=True, eq=False)
class _Group:
    """Buffers that share their storage."""

    home: Buffer
    members: int
    clashes: int
    obstacles: int
    partners: list["_Group"] = field(default_factory=list)  # All that it swaps with, and itself.


def plan_memory(body: list[Statement]) -> Memory:
    """Also removes the copies that are not needed."""
    buffers = _buffers(body)
    movable = [buffer for buffer in buffers if buffer.role in ("temporary", "output")]
    liveness = Liveness(body, movable)
    groups = {
        b: _Group(b, 1 << i, liveness.clashes[i], liveness.obstacles[i])
        for i, b in enumerate(movable)
    }
    owners = _owners(body, movable)
    _coalesce(body, groups, liveness, owners)
    memory = Memory({b: groups[b].home if b in groups else b for b in buffers})
    for loop in loops_in(body):
        if loop.threads:
            for buffer in local_buffers([loop]):
                memory.chunks[buffer] = max(memory.copies(buffer), loop.variable.extent)
    for statements, _ in blocks(body):
        statements[:] = [
            s
            for s in statements
            if not isinstance(s, Copy) or memory.home[s.target] is not memory.home[s.source]
        ]
    temporaries = {g.home: g for g in groups.values() if g.home.role == "temporary"}
    stack = _on_stack(body, list(temporaries))
    _place_all(body, [x for home, x in temporaries.items() if home not in stack], owners, memory)
    leaving, spare = given_up(body, [x for x in temporaries if x in stack]), Memory()
    _place([x for home, x in temporaries.items() if home in leaving], spare)
    memory.spare, memory.spare_bytes = spare.offsets, spare.workspace_bytes
    for tiles in memory.arenas:
        inner = set(local_buffers([tiles]))
        tiles.locals = tuple(x for x in temporaries if owners.get(x) is tiles and x not in inner)
    return memory


def _place_all(
    body: list[Statement], groups: list[_Group], owners: dict[Buffer, Repeat], memory: Memory
) -> None:
    """Each loop over tiles has an arena, which takes its place among the other buffers."""
    arenas = {
        loop: _arena(loop, [x for x in groups if owners.get(x.home) is loop], memory)
        for loop in everything(body)
        if isinstance(loop, Repeat) and loop.threads
    }
    _place([*(x for x in groups if x.home not in owners), *arenas.values()], memory)
    for loop, arena in arenas.items():
        memory.arenas[loop] = memory.arenas[loop]._replace(offset=memory.offsets.pop(arena.home))


def _owners(body: list[Statement], buffers: list[Buffer]) -> dict[Buffer, Repeat]:
    """The temporaries that are used only inside one loop over tiles."""
    found: dict[Buffer, Repeat | None] = {}
    for statements, around in blocks(body):
        loop = next((x for x in around if x.threads), None)
        for s in statements:
            for buffer in read(s) if isinstance(s, Repeat | Switch) else touched(s):
                if isinstance(buffer, Buffer) and found.setdefault(buffer, loop) is not loop:
                    found[buffer] = None
    return {x: loop for x in buffers if (loop := found.get(x)) and x.role == "temporary"}


def _arena(loop: Repeat, groups: list[_Group], memory: Memory) -> _Group:
    """Lays out one thread's buffers, and gives what stands for those of all the threads."""
    assert loop.counter is not None
    own = Memory()
    _place(groups, own)
    affordable = tuning.WORKER_BYTES // (own.workspace_bytes + 1)
    threads = min(max(affordable, tuning.FEWEST_WORKERS), tuning.MOST_CHUNKS, loop.counter.extent)
    memory.arenas[loop] = Arena(0, own.workspace_bytes, threads)
    memory.offsets |= own.offsets
    memory.swapped |= own.swapped
    memory.owners |= dict.fromkeys(own.offsets, loop)
    memory.chunks |= dict.fromkeys(own.offsets, threads)
    members = clashes = 0
    for group in groups:
        members, clashes = members | group.members, clashes | group.clashes
    return _Group(
        Buffer(dtypes.U8, (own.workspace_bytes * threads,), (1,)), members, clashes, clashes
    )


def _buffers(body: list[Statement]) -> list[Buffer]:
    """Every buffer in use, in an order that is the same on every run."""
    found: dict[Buffer, None] = {}
    for s in everything(body):
        loaded = [node.buffer for node in walk(operands(s)) if node.op == "read"]
        given = [p.buffer for p in s.inputs] if isinstance(s, Call) else []
        copied = [s.source] if isinstance(s, Copy) else []
        stored = [leaf for leaf in written(s) if isinstance(leaf, Buffer)]
        found.update(dict.fromkeys([*loaded, *given, *copied, *stored]))
    for s in everything(body):
        for chosen, options in s.choices.items() if isinstance(s, Repeat) else ():
            found.update(dict.fromkeys(options if chosen in found else ()))
    return list(found)


def _coalesce(
    body: list[Statement],
    groups: dict[Buffer, _Group],
    liveness: Liveness,
    owners: dict[Buffer, Repeat],
) -> None:
    copies = [
        (s, repeated)
        for statements, repeated in blocks(body)
        for s in statements
        if isinstance(s, Copy) and s.target in groups and s.source in groups
        if owners.get(s.target) is owners.get(s.source)
    ]
    copies.sort(key=lambda pair: not pair[1])
    numbered = list(groups)

    def merge(copy: Copy) -> None:
        a, b = groups[copy.target], groups[copy.source]
        clash = a.obstacles & b.members or b.obstacles & a.members
        if a is not b and not clash and not b.partners and b.home.role == "temporary":
            a.members, a.clashes = a.members | b.members, a.clashes | b.clashes
            a.obstacles |= b.obstacles
            groups.update((numbered[position], a) for position in bits(b.members))

    for copy, _ in copies:
        if copy.target.role == "temporary":
            merge(copy)
    for copy, repeated in copies:
        a, b = groups[copy.target], groups[copy.source]
        done = not liveness.live_after[copy] & b.members
        if repeated and done and a is not b and not _may_be_on_stack(copy.target):
            copy.swap = True
            partners = list(dict.fromkeys([*a.partners, *b.partners, a, b]))
            for group in partners:
                group.partners = partners
    for copy, _ in copies:
        if copy.target.role == "output":
            merge(copy)


def _may_be_on_stack(buffer: Buffer) -> bool:
    return is_fixed(buffer.size) and buffer.nbytes <= tuning.LARGEST_STACK_BYTES


def _on_stack(body: list[Statement], buffers: list[Buffer]) -> set[Buffer]:
    """The small buffers, which a compiler can then keep in registers."""
    present = {buffer for buffer in buffers if is_fixed(buffer.size)}
    present -= {s.scratch for s in everything(body) if isinstance(s, Call)}
    outside = present.difference(local_buffers(body))
    room = tuning.STACK_BYTES
    chosen = set(smallest((b for b in buffers if b in outside), tuning.LARGEST_STACK_BYTES, room))
    for loop in loops_in(body):
        own = (b for b in loop.locals if b in present)
        chosen.update(smallest(own, tuning.LARGEST_LOCAL_STACK_BYTES, room))
    return chosen


def padded_bytes(buffer: Buffer) -> int:
    """The distance from a buffer in the workspace to what follows it."""
    size = (buffer.nbytes + ALIGNMENT - 1) // ALIGNMENT * ALIGNMENT
    may_contend = not is_fixed(size) or size % tuning.PAGE_BYTES == 0
    return size + tuning.STAGGER_LINES * ALIGNMENT if may_contend else size


def _place(groups: list[_Group], memory: Memory) -> None:
    """First fit, largest first. After a swap a pointer may lead to any of its partners' places."""
    placed: list[tuple[int, int, int, int]] = []
    for group in sorted(groups, key=lambda x: -likely(x.home.nbytes) * memory.copies(x.home)):
        members = clashes = 0
        for partner in group.partners or [group]:
            members, clashes = members | partner.members, clashes | partner.clashes
        size, end = padded_bytes(group.home) * memory.copies(group.home), memory.workspace_bytes
        taken = [p[:2] for p in placed if (clashes | members) & p[2] or members & p[3]]
        offset = _first_fit(size, taken) if is_fixed(size, end) else _proved_fit(size, taken, end)
        stop = offset + size
        placed.append((offset, stop, members, clashes))
        memory.offsets[group.home] = offset
        memory.workspace_bytes = end if at_most(stop, end) else stop
        if group.partners:
            memory.swapped.add(group.home)


def _first_fit(size: int, taken: list[tuple[int, int]]) -> int:
    offset = 0
    for start, stop in sorted(taken):
        if offset + size <= start:
            break
        offset = max(offset, stop)
    return offset


def _proved_fit(size: int, taken: list[tuple[int, int]], end: int) -> int:
    """The first place that is free for all sizes, or else the end of the workspace."""
    taken = list(dict.fromkeys(taken))
    for offset in sorted(dict.fromkeys([0, *(stop for _, stop in taken)]), key=likely):
        after = offset + size
        is_free = all(at_most(stop, offset) or at_most(after, start) for start, stop in taken)
        if is_free and (at_most(after, end) or at_most(end, after)):
            return offset
    return end
