"""The machinery that applies decompositions, and that they are written with."""

import numpy as np
import pytest

from unjax.decompose import arrays as xp
from unjax.decompose import decompose, lower, why_not
from unjax.decompose.blocks import fori_loop, while_loop
from unjax.decompose.value import Value, apply, building, emit, formula
from unjax.errors import CannotExpress, IllTypedError
from unjax.evaluate import evaluate_block
from unjax.ir import Type, dtypes
from unjax.ops.builder import build_block
from unjax.ops.checker import check_block

X = np.arange(24.0).reshape(2, 3, 4)


def block_of(function):
    def body(builder, x):
        with building(builder):
            return [function(Value(x)).atom]

    return build_block([Type(dtypes.F64, X.shape)], body)


def ops(block):
    return {eqn.op for eqn in block.walk()}


def refuse_after_emitting(x):
    xp.exp(x)
    raise CannotExpress("it is too hard")


@pytest.mark.parametrize(
    "key", [1, -1, (..., None), (0, slice(None, None, 2)), (None, ..., 2), (1, slice(2, 1)), ()]
)
def test_indexing_is_as_in_numpy(key):
    (got,) = evaluate_block(block_of(lambda x: x[key]), [X])
    np.testing.assert_array_equal(got, X[key], strict=True)


def test_nested_bodies_get_the_outer_values_that_they_use():
    def function(x):
        def grow(_, total):
            return while_loop(
                lambda y: y.reduce("max") < x[1, 2, 3] * 9, lambda y: [y + x], [total]
            )

        return fori_loop(2, grow, [x])[0]

    block = block_of(function)
    check_block(block)
    np.testing.assert_array_equal(evaluate_block(block, [X])[0], X * 9)


def test_expansion_is_repeated_at_any_depth_and_stops_at_what_is_kept():
    block = block_of(lambda x: fori_loop(1, lambda _, y: [apply("polygamma", y, y)], [x])[0])
    assert "lgamma" in ops(lower(block, lambda eqn: eqn.op == "lgamma"))
    assert not {"polygamma", "lgamma"} & ops(lower(block, lambda _: False))
    assert "polygamma" in ops(lower(block, lambda _: True))


def test_a_refused_equation_stays_and_its_attempt_leaves_nothing():
    block = block_of(lambda x: emit("square", x))
    assert ops(lower(block, lambda _: False, {"square": formula(refuse_after_emitting)})) == {
        "square"
    }
    assert decompose(block.eqns[0]) is None
    assert "no rule" in why_not(block.eqns[0]).cause


def test_a_rule_that_changes_the_type_is_caught():
    (eqn,) = block_of(lambda x: emit("square", x)).eqns
    with pytest.raises(IllTypedError, match="decomposition of square"):
        decompose(eqn, {"square": formula(lambda x: x.astype(dtypes.F32))})
