"""Expressions, layout and literals."""

import ast

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unjax.ir import dtypes
from unjax.source import literals
from unjax.source.expr import Binary, Constant, Name, dict_of, lambda_of, tuple_of, unary
from unjax.source.layout import Page
from unjax.source.names import Namer
from unjax.source.statements import Comment, Docstring, FunctionDef, assign, returning

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)
OPERATORS = ["+", "-", "*", "/", "**", "@", "&", "|", "<<", "<", "=="]


def grow(inner):
    """Pairs of an expression and the same thing written with every bracket."""
    return st.one_of(
        st.builds(
            lambda a, op, b: (Binary(a[0], op, b[0]), f"({a[1]}){op}({b[1]})"),
            inner,
            st.sampled_from(OPERATORS),
            inner,
        ),
        st.builds(lambda a: (unary("-", a[0]), f"-({a[1]})"), inner),
        st.builds(
            lambda a, b: (a[0].attr("at").index(b[0]), f"({a[1]}).at[({b[1]})]"), inner, inner
        ),
        st.builds(
            lambda a, b: (a[0](b[0], key=a[0]), f"({a[1]})(({b[1]}), key=({a[1]}))"), inner, inner
        ),
        st.builds(lambda a: (tuple_of([a[0]]), f"(({a[1]}),)"), inner),
        st.builds(lambda a: (lambda_of([], a[0]), f"lambda: ({a[1]})"), inner),
        st.builds(lambda a: (dict_of([(Constant(1), a[0])]), f"{{1: ({a[1]})}}"), inner),
    )


LEAVES = [
    Name("x"),
    Name("a_rather_long_name_for_a_value"),
    Constant(-2.0),
    Constant(3),
    Constant("a b " * 30),
]
expressions = st.recursive(st.sampled_from([(x, x.text) for x in LEAVES]), grow, max_leaves=12)


def rendered(*statements):
    page = Page()
    page.write(statements)
    return "\n".join(page.lines)


@seeded
@given(expressions)
def test_layout_keeps_the_meaning(pair):
    expr, bracketed = pair
    assert ast.dump(ast.parse(rendered(assign(Name("y"), expr)))) == ast.dump(
        ast.parse(f"y = {bracketed}")
    )


@seeded
@given(st.text(st.characters() | st.sampled_from('"\\\n\r\0#{}\u2028\u202e'), max_size=150))
def test_text_stays_text(text):
    name = Name(Namer().fresh(text))
    body = [Docstring([text]), Comment(text), returning(Constant(text))]
    (function,) = ast.parse(rendered(FunctionDef(name, [], body))).body
    assert [type(statement) for statement in function.body] == [ast.Expr, ast.Return]
    assert (function.name, function.body[1].value.value) == (name.text, text)


@pytest.mark.parametrize("text", ["a b", "import", "f()", "", "\ufb01"])
def test_a_name_is_an_identifier(text):
    with pytest.raises(ValueError, match="identifier"):
        Name(text)


@pytest.mark.parametrize(
    "storage", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64, np.complex64]
)
def test_numbers_give_back_their_bits(storage):
    dtype = dtypes.from_numpy(storage)
    values = np.random.default_rng(0).integers(0, 256, 4000, np.uint8).view(storage)
    values[:5] = [-0.0, np.inf, -np.inf, np.nan, 0.1]
    for value in values:
        if literals.has_literal(np.asarray(value), dtype):
            spelled = eval(literals.number(value, dtype, Name).text, {"inf": np.inf, "nan": np.nan})
            assert np.array(spelled).astype(storage).tobytes() == value.tobytes()
