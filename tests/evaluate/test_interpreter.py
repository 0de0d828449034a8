import jax.numpy as jnp
import numpy as np
from jax import lax

from tests.support import assert_same
from unjax.evaluate.evaluator import Evaluator
from unjax.read.live import trace_function


def test_a_subclass_sees_each_body_that_runs():
    def fn(xs):
        def step(total, x):
            return lax.cond(x > 0, lax.add, lax.sub, total, x), total

        return lax.scan(step, jnp.float32(0), xs, reverse=True)

    entered = []

    class Watching(Evaluator):
        def enter(self, eqn, block, args, turn):
            entered.append((eqn.op, turn))
            return super().enter(eqn, block, args, turn)

    xs = np.array([1, -2], np.float32)
    assert_same(Watching().run(trace_function(fn, [xs]).body, [xs]), fn(xs))
    assert entered == [("scan", 1), ("cond", 0), ("scan", 0), ("cond", 1)]
