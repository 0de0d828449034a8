"""Finds the values that a loop carries only to count, such as `i` in `fori_loop`.

scan: (i, x) -> (i + 1, f(x))   gives   {0: Counter(i, step=1)}
"""

from typing import NamedTuple

from unjax.ir import Const, Eqn, Var


class Counter(NamedTuple):
    param: Var  # The integer, as the body receives it.
    step: int  # What each iteration adds.
    update: Eqn  # The addition.


def loop_counters(loop: Eqn, arrays: bool = False) -> dict[int, Counter]:
    """The counters of a `scan` or a `while`, by their position in the carry.

    With `arrays`, also the arrays all of whose elements count.
    """
    body, counters = loop.attrs["body"], {}
    first = loop.attrs["num_consts" if loop.op == "scan" else "body_nconsts"]
    carried, producers = body.params[first:][: loop.attrs.get("num_carry")], body.producers()
    for position, (param, result) in enumerate(zip(carried, body.results)):
        update = producers.get(result) if type(result) is Var else None
        if update is None or update.op != "add" or param not in update.inputs:
            continue
        steps = [x for x in update.inputs if type(x) is Const and not x.type.shape]
        if steps and param.type.dtype.is_integer and (arrays or not param.type.shape):
            counters[position] = Counter(param, int(steps[0].value), update)
    return counters
