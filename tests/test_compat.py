import ast

import jax
import jax.numpy as jnp
import pytest
from jax.extend.core import Primitive

import unjax
from tests.cases import normal
from tests.support import assert_same
from unjax.read.loaded import HANDLERS


@pytest.fixture(autouse=True)
def _forget_handlers():
    yield
    HANDLERS.clear()


def defined(source, name):
    namespace = {}
    exec(source, namespace)
    return namespace[name]


def test_functions_and_jaxprs_become_code():
    def wave(x, *, phase):
        return jnp.sin(x + phase)

    x = normal(3)
    assert_same(
        defined(unjax.fn_to_python_code(wave, x, phase=x), "wave")(x, phase=x), jnp.sin(2 * x)
    )
    source = unjax.jaxpr_to_python_code(jax.make_jaxpr(jnp.cos)(x).jaxpr)
    assert_same(defined(source, "generated_function")(x), jnp.cos(x))


def test_a_handler_writes_its_primitive():
    scaled = Primitive("scaled_hypot")
    scaled.def_abstract_eval(lambda x, y, factor: x)

    def fn(x):
        return scaled.bind(x + 1, 2.0, factor=3) + 1

    with pytest.raises(unjax.UnsupportedPrimitiveError, match="scaled_hypot"):
        unjax.fn_to_python_code(fn, normal(3))

    def handler(state, eqn):
        length, (x, y) = state.skolem("length"), map(state.str_name, eqn.invars)
        product = ast.BinOp(ast.Name(length), ast.Mult(), ast.Constant(eqn.params["factor"]))
        return [
            ast.parse(f"{length} = jnp.hypot({x}, {y})").body[0],
            ast.Assign([state.name(eqn.outvars[0], ctx=ast.Store())], product),
        ]

    unjax.register_prim_handler("scaled_hypot", handler)
    got = defined(unjax.fn_to_python_code(fn, normal(3)), "fn")(normal(3))
    assert_same(got, jnp.hypot(normal(3) + 1, 2) * 3 + 1)
    with pytest.warns(UserWarning, match="overwriting"):
        unjax.register_prim_handler("scaled_hypot", handler)


def test_a_handler_can_replace_a_known_primitive():
    def handler(state, eqn):
        x, out = map(state.str_name, (eqn.invars[0], eqn.outvars[0]))
        return ast.parse(f"{out} = jax.lax.sin({x})").body[0]

    with pytest.warns(UserWarning, match="overwriting"):
        unjax.register_prim_handler("sin", handler)
    assert "jax.lax.sin(x)" in unjax.fn_to_python_code(lambda x: jnp.sin(x), normal(2))
