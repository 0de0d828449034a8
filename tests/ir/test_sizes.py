"""Random expressions in sizes, beside the same arithmetic on numbers."""

import itertools
import operator
import pickle
import random

import pytest

from unjax.errors import UnjaxError
from unjax.ir.sizes import NamedSizes, Undecided, at_most, maximum, minimum, value_at, variable
from unjax.ir.sizes.cases import holds_unless_empty
from unjax.read.text.dimensions import in_scope, scope_with

CONSTRAINTS = ([], ["m <= 12"], ["n >= 3", "m <= n"], ["mod(n, 4) == 0"])
POINTS = [*range(1, 14), 16, 31, 64, 257, 2**31 - 1]
OPERATIONS = (*[operator.add, operator.sub] * 2, operator.mul, maximum, minimum)


def expression(rng, depth):
    """A function of m and n."""
    if depth == 0:
        number = rng.randint(-3, 6)
        return rng.choice([lambda m, n: m, lambda m, n: n] * 2 + [lambda m, n: number])
    left, right = expression(rng, depth - 1), expression(rng, rng.randrange(depth))
    operation = rng.choice(OPERATIONS)
    if rng.random() < 0.3:
        divisor, part = rng.choice((2, 3, 4, -2, None)), rng.randrange(2)
        return lambda m, n: divmod(left(m, n), divisor or n)[part]
    return lambda m, n: operation(left(m, n), right(m, n))


def sizes_and_points(seed):
    scope = scope_with(CONSTRAINTS[seed % len(CONSTRAINTS)])
    sizes = [variable(name, scope) for name in "mn"]
    rules = NamedSizes([sizes], ["x"]).constraints
    points = ({"m": m, "n": n} for m, n in itertools.product(POINTS, POINTS))
    return sizes, [point for point in points if all(rule.holds(point) for rule in rules)]


@pytest.mark.parametrize("seed", range(8))
def test_normal_form_and_its_text_keep_the_value(seed):
    rng, (sizes, points) = random.Random(seed), sizes_and_points(seed)
    for _ in range(40):
        function = expression(rng, 3)
        size = function(*sizes)
        text = compile(str(size), "size", "eval")
        for point in points:
            assert value_at(size, point) == eval(text, {}, point) == function(**point), size
        assert pickle.loads(pickle.dumps(size)) == size


@pytest.mark.parametrize("seed", range(8))
def test_no_proof_is_wrong(seed):
    rng, (sizes, points) = random.Random(seed), sizes_and_points(seed)
    proved = 0
    for _ in range(150):
        x, y, extent = (expression(rng, 2)(*sizes) for _ in range(3))
        margins = [(value_at(y - x, point), value_at(extent, point)) for point in points]
        proved += at_most(x, y)
        assert not at_most(x, y) or min(margins)[0] >= 0, (x, y)
        assert x != y or {margin for margin, _ in margins} == {0}, (x, y)
        if holds_unless_empty(y - x, [extent]):
            assert all(margin >= 0 or length <= 0 for margin, length in margins), (x, y, extent)
    assert proved >= 20


@pytest.mark.parametrize(
    "left, right",
    [
        ("b*t + b", "(t + 1)*b"),
        ("floordiv(4*b + 1, 2)", "2*b"),
        ("mod(t, 2) + 2*floordiv(t, 2)", "t"),
        ("t - floordiv(t, 2)", "floordiv(t + 1, 2)"),
        ("floordiv(floordiv(t + 1, 2) + 1, 2)", "floordiv(t + 3, 4)"),
        ("min(t, 3) + max(t, 3)", "t + 3"),
        ("max(t - 1, 0)", "t - 1"),
        ("floordiv(b*t, b)", "t"),
    ],
)
def test_two_spellings_of_one_size_are_equal(left, right):
    x, y = (in_scope(text, scope_with([])) for text in (left, right))
    assert x == y and hash(x) == hash(y)


def test_what_depends_on_the_sizes_is_not_guessed():
    t, bounded = (variable("t", scope_with(rules)) for rules in ([], ["t >= 2"]))
    assert t >= 1 and t != 1 and bounded >= 2 and bool(bounded - 1)
    for question in (lambda: t >= 2, lambda: bool(t - 1), lambda: range(t), lambda: 1 / t):
        with pytest.raises(Undecided):
            question()


def test_names_are_solved_from_the_axes():
    m, n = (variable(name, scope_with([])) for name in "mn")
    sizes = NamedSizes([(n + m,), (2 * n + 1, 3)], ["x", "y"])
    assert sizes.values([(9,), (5, 3)]) == {"m": 7, "n": 2}
    with pytest.raises(UnjaxError, match="does not follow from the arguments' shapes"):
        NamedSizes([(m * n,)], ["x"])
