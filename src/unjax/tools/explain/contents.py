"""Everything that the page shows, as data for its scripts."""

from collections.abc import Sequence
from typing import Any

from unjax.errors import UnjaxError
from unjax.ir import Block, Function
from unjax.read.loaded import Loaded
from unjax.targets import c
from unjax.targets.c.profile import time_nests
from unjax.targets.record import TARGETS, Options, Target
from unjax.tools.explain import tables
from unjax.tools.explain.costs import amount, duration
from unjax.tools.explain.generated import code_pane, refusal, rows_of
from unjax.tools.explain.graph import graph_of
from unjax.tools.explain.linking import with_links
from unjax.tools.explain.listing import Listing, Row, bodies_of
from unjax.tools.explain.profile import Profile
from unjax.tools.explain.source import source_files


def contents(
    loaded: Loaded, listing: Listing, profile: Profile, arrays: Sequence[Any] | None
) -> dict[str, Any]:
    """Given arrays, it times the C output, and adds the times to the profile."""
    rows, (c_pane, nests) = listing.rows, _c_code(loaded, listing, profile, arrays)
    code = {
        name: c_pane if target.language == "c" else _code(loaded, listing, target)
        for name, target in TARGETS.items()
    }
    tabled = {**tables.rankings(rows, profile), "nests": nests, "metadata": tables.metadata(rows)}
    peak = profile.peak_bytes or 1
    return {
        "rows": [_row(row, at, profile) for at, row in enumerate(rows)],
        "graph": [node.data() for node in graph_of(rows)],
        "files": source_files(loaded, rows),
        "targets": {name: target.title for name, target in TARGETS.items()},
        "code": code,
        "tables": {name: table._asdict() for name, table in tabled.items()},
        "memory": [
            [at, round(x / peak, 4), amount(x, "B")] for at, x in profile.live_bytes.items()
        ],
    }


def _row(row: Row, at: int, profile: Profile) -> dict[str, Any]:
    keys = "parent", "end", "needs", "op", "label", "head", "settings", "operands"
    shown = {key: getattr(row, key) for key in keys}
    shown |= {"place": tables.short_place(row.origin), "backward": row.origin.backward}
    if row.eqn is None:
        return shown
    context, costs = row.eqn.origin.context, profile.costs[at : row.end]
    cost = [
        f"{amount(sum(x.flops for x in costs))} FLOPs",
        amount(sum(x.bytes for x in costs), "B"),
    ]
    seconds = sum(profile.seconds[at : row.end])
    return shown | {
        "isEquation": True,
        "hasLine": row.eqn.origin.line is not None,
        "layer": " / ".join(row.layer),
        "scopes": " ".join([tables.scopes_of(row), "/".join(context.scopes if context else ())]),
        "cost": ", ".join(cost + [duration(seconds)] * bool(seconds)),
    }


def _code(loaded: Loaded, listing: Listing, target: Target) -> dict[str, Any]:
    try:
        function, links = with_links(_reading(loaded, target), listing)
        return code_pane(target, target.generate(function, Options()), links, listing.rows)
    except UnjaxError as error:
        return refusal(error)


def _reading(loaded: Loaded, target: Target) -> Function:
    """The one that `source` writes, unless its weights bring equations that are not listed."""
    plain = loaded.function(target.keeps_rules)
    held = loaded.with_any_weights(target.keeps_rules) if target.holds_weights else plain
    return held if _steps(held.body) == _steps(plain.body) else plain


def _steps(block: Block) -> list[Any]:
    return [(x.op, *(_steps(body) for _, body in bodies_of(x))) for x in block.eqns]


def _c_code(
    loaded: Loaded, listing: Listing, profile: Profile, arrays: Sequence[Any] | None
) -> tuple[dict[str, Any], tables.Table]:
    """The pane and the table of nests, from one schedule."""
    target, (function, links) = TARGETS["c"], with_links(loaded.function(), listing)
    try:
        with target.writing(function):
            found = c.explain(function)
            output = c.written(function, found.schedule, Options())
    except UnjaxError as error:
        return refusal(error), tables.Table((), [], str(error))
    seconds, timing = list[float](), "Give arguments to have them timed."
    if arrays is not None:
        try:
            given = target.arguments(arrays, function.body.param_types)
            seconds = time_nests(function, found.schedule, found.nests, given)
            timing = ""
        except (UnjaxError, RuntimeError) as error:  # The program itself may raise one.
            timing = f"They were not timed: {error}"
    for nest, taken in zip(found.nests, seconds):
        profile.share(taken, sorted(rows_of(nest.links)))
    workspace = amount(found.workspace_bytes, "B")
    note = f"{len(found.nests)} nests, with {workspace} of workspace between them. {timing}".strip()
    table = tables.nests(found.nests, seconds, listing.rows, note)
    return code_pane(target, output, links, listing.rows), table
