"""Simplified index arithmetic against plain Python integers."""

import itertools
import operator
import random

import pytest

from unjax.ir import dtypes
from unjax.loops.ir import index, scalar
from unjax.loops.ir.expr import Pool, strides_of

MEANINGS = {
    "const": lambda node: node.attr,
    "affine": lambda node, *args: sum(map(operator.mul, node.attr[0], args)) + node.attr[1],
    "quotient": lambda node, x: x // node.attr,
    "remainder": lambda node, x: x % node.attr,
    "least": lambda _, *args: min(args),
    "greatest": lambda _, *args: max(args),
    "negative": lambda _, x: x < 0,
    "zero": lambda _, x: x == 0,
}


def value(node, variables):
    if node.op == "symbol":
        return variables[node]
    args = [value(arg, variables) for arg in node.args]
    # C divides as Python does only where nothing is negative.
    assert node.op not in ("quotient", "remainder") or args[0] >= 0
    return MEANINGS[node.op](node, *args)


@pytest.mark.parametrize("seed", range(40))
def test_values_and_bounds(seed):
    rng, pool = random.Random(seed), Pool()
    axes = pool.axes((5, 12))
    points = list(itertools.product(range(5), range(12)))
    made = [(axis, [point[position] for point in points]) for position, axis in enumerate(axes)]
    for _ in range(12):
        (x, xs), (y, ys), n = rng.choice(made), rng.choice(made), rng.randint(1, 6)
        node, meaning = rng.choice(
            [
                (x * n + y, lambda a, b, n=n: a * n + b),
                (n - x - y, lambda a, b, n=n: n - a - b),
                (index.quotient(x, n), lambda a, _, n=n: a // n),
                (index.remainder(x, n), lambda a, _, n=n: a % n),
                (index.least(x, y), min),
                (index.clamp(x, -n, n), lambda a, _, n=n: min(max(a, -n), n)),
            ]
        )
        made.append((node, list(map(meaning, xs, ys))))
    for node, expected in made:
        assert node.low <= min(expected) and max(expected) <= node.high
        for point, number in zip(points, expected):
            variables = dict(zip(axes, point))
            assert value(node, variables) == number
            assert value(index.negative(node), variables) == (number < 0)
            assert value(index.zero(node), variables) == (number == 0)
        fixed = scalar.Substitution(dict(zip(axes, map(pool.index, points[-7]))))
        assert fixed(node).known == expected[-7]


def test_a_reshape_of_dense_memory_needs_no_division():
    pool, shape = Pool(), (6, 5, 7)
    position = pool.axis(0, 210)
    assert index.flatten(pool, index.unflatten(position, shape), strides_of(shape)) is position


def test_an_integer_that_could_wrap_is_no_index():
    i = scalar.from_index(Pool().axis(0, 100), dtypes.I8)
    assert scalar.as_index(scalar.apply("add", i, i.pool.const(27, dtypes.I8))).high == 126
    assert scalar.as_index(scalar.apply("add", i, i.pool.const(29, dtypes.I8))) is None
