"""Pairs the gradients of a backward pass with their values, so that `w` gets a `w_grad`.

A backward equation has the traceback of the forward one. It reads the gradient of that equation's
result, and gives those of its operands.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from unjax.read.live.names.flow import Flow, Run, form, operands

_PRODUCTS = frozenset(("dot_general", "conv_general_dilated"))
Span = tuple[int, int]


def incoming(flow: Flow, run: Run) -> Any:
    """The gradient of the value that a backward run was assigned to, if that is clear."""
    inputs = flow.inputs(run.start, run.stop)
    found = [x for x in inputs if x in flow.producers and flow.roles[flow.producers[x]].transposes]
    return found[0] if len(found) == 1 else None


def outgoing(flow: Flow) -> Iterator[tuple[Any, Any]]:
    """Each finished gradient, with the value that it belongs to, if that is clear."""
    sums = (eqn for eqn in flow.eqns if eqn.primitive.name == "add_any")
    terms = {var for eqn in sums for var in operands(eqn)}
    spans: dict[Any, list[Span]] = {}
    keys = [(x.place, role.batches, role.transposes) for x, role in zip(flow.stacks, flow.roles)]
    for key, group in groupby(range(len(keys)), keys.__getitem__):
        positions = list(group)
        spans.setdefault(key, []).append((positions[0], positions[-1] + 1))
    for (place, batches, transposes), backward in spans.items():
        forward = spans.get((place, batches, 0), [])
        if transposes != 1 or place < 0 or len(forward) < len(backward):
            continue
        # The steps of a Python loop come back in reverse. Some of the first may need no gradient.
        paired = len(forward) == len(backward)
        everything = [] if paired else [x for span in forward for x in flow.inputs(*span)]
        by_form = _by_form(everything)
        for span, source in zip(backward, reversed(forward)):
            is_product = all(eqn.primitive.name == "mul" for eqn in flow.eqns[slice(*source)])
            forms = _by_form(flow.inputs(*source)) if paired else by_form
            for var in flow.outputs(*span):
                is_wanted = var in flow.results or flow.last_use.get(var, -1) >= span[1]
                candidates = forms.get(form(var), set())
                if is_wanted and var not in terms and len(candidates) <= 2:
                    owners = candidates - _other_factors(flow, var, span[0], is_product)
                    if len(owners) == 1:
                        yield var, *owners


def _by_form(variables: list[Any]) -> dict[Any, set[Any]]:
    found: dict[Any, set[Any]] = {}
    for var in variables:
        found.setdefault(form(var), set()).add(var)
    return found


def _other_factors(flow: Flow, gradient: Any, start: int, is_product: bool) -> set[Any]:
    """The gradient of one factor of a product is made from the other."""
    while (at := flow.producers.get(gradient, -1)) >= start:
        eqn = flow.eqns[at]
        if eqn.primitive.name in _PRODUCTS or (is_product and eqn.primitive.name == "mul"):
            return set(operands(eqn))
        if eqn.primitive.name != "transpose":
            break
        gradient = eqn.invars[0]
    return set()
