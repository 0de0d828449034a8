"""What each row costs in one call of the program: FLOPs, bytes, memory, and time as C."""

from collections.abc import Mapping, Sequence

from unjax.ir import Block, Eqn
from unjax.tools.explain.costs import Cost, Costs
from unjax.tools.explain.listing import Listing, bodies_of


class Profile:
    """A call or a loop has no cost of its own: the rows inside it have, for all their runs."""

    def __init__(self, listing: Listing, body: Block, costs: Costs) -> None:
        """`body` is that of the listed program, with numbers for its sizes."""
        self._rows, self._costs = listing.rows, costs
        self.costs = [Cost()] * len(self._rows)
        self.seconds = [0.0] * len(self._rows)
        self.all_seconds = 0.0  # With copies of arguments, which are no equation's.
        self.live_bytes: dict[int, int] = {}  # While each equation runs.
        arguments = sum(type.nbytes for type in body.param_types)
        self._visit(body, listing.outermost, 1, arguments)
        self.peak_bytes = arguments + max(costs.live_bytes(body), default=0)

    def _visit(self, block: Block, rows: Sequence[int], runs: int, outside: int) -> None:
        for eqn, at, live in zip(block.eqns, rows, self._costs.live_bytes(block)):
            running, times = self._costs.running(eqn)
            inner = [
                (x, rows) for x, rows in self._listed(eqn, at).items() if x in running and rows
            ]
            for body, inside in inner:
                # What is live at the peak of its body, less the body's own values.
                before = live - self._costs.peak_inside(eqn)
                self._visit(body, inside, runs * times, outside + before)
            if not inner:
                self.costs[at] = Cost().plus(self._costs.of(eqn), runs)
                self.live_bytes[at] = outside + live

    def _listed(self, eqn: Eqn, at: int) -> Mapping[Block, Sequence[int]]:
        return {body: rows for (_, body), rows in zip(bodies_of(eqn), self._rows[at].bodies)}

    def share(self, seconds: float, rows: Sequence[int]) -> None:
        """Divides a nest's time among its equations: by FLOPs, or by bytes if they have none."""
        costs = [self.costs[at] for at in rows]
        choices = [x.flops for x in costs], [x.bytes for x in costs], [1] * len(rows)
        weights = next(filter(any, choices), [])
        whole = sum(weights)
        self.all_seconds += seconds
        for at, weight in zip(rows, weights):
            self.seconds[at] += seconds * (weight / whole)
