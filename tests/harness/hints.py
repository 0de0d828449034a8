"""What a lowered program tells the compiler, counted from its StableHLO."""

import re
from collections import Counter
from typing import NamedTuple

import jax

_OPERATION = re.compile(r"(?:stablehlo|chlo|sdy|func)\.\w+|call(?= @)")
_COLLECTIVE = re.compile(r"stablehlo\.(all_\w+|reduce_scatter|collective_\w+|optimization_barrier)")
_SHARDING = re.compile(
    r"sdy\.mesh .*?>|<@\w+, \[[^\]]*\][^>]*>|manual_axes=\{[^}]*\}|memory_kind = \"\w+\""
    r"|mhlo\.sharding = \"[^\"]*\"|tf\.aliasing_output|jax\.buffer_donor"
)
_ATTRIBUTES = re.compile(r"mhlo\.frontend_attributes = \{[^}]*\}")


class Hints(NamedTuple):
    """Each by the operation that it is on, its text, and the types on its line."""

    collectives: Counter  # And optimization barriers.
    shardings: Counter
    attributes: Counter


def _inlined(text):
    """The lines, with a function's after each call. Only a cache decides which are shared."""
    main, *private = text.split("func.func private @")
    bodies = {body.partition("(")[0]: f"func.func @{body}" for body in private}

    def lines(body):
        for line in body.splitlines():
            yield line
            for callee in re.findall(r"\bcall @([^(]+)\(", line):
                yield from lines(bodies[callee])

    return lines(main)


def hints(fn, *args):
    found = Hints(Counter(), Counter(), Counter())
    for line in _inlined(jax.jit(fn).lower(*args).as_text()):
        operation = "".join(_OPERATION.findall(line)[:1])
        types = " ".join(re.findall(r"tensor<[^>]*>", line))
        if _COLLECTIVE.search(line):
            found.collectives[operation, *re.findall(r"<\{.*?\}>", line), types] += 1
        for counter, pattern in ((found.shardings, _SHARDING), (found.attributes, _ATTRIBUTES)):
            if texts := pattern.findall(line):
                counter[operation, *texts, types] += 1
    return found


def jitted(fn):
    """The output is always a `jit`, and the results of a nested one are annotated too."""
    return fn if hasattr(fn, "lower") else jax.jit(fn)
