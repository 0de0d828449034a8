"""The size of a jaxpr, and of the source that is written for it."""

import ast

import jax.extend.core

from unjax.source.link import runtime


def statement_count(source):
    """Those of the program's own functions, without docstrings and the embedded helpers."""
    tree = ast.parse(source)
    functions = [
        x for x in tree.body if isinstance(x, ast.FunctionDef) and x.name not in runtime("jax")
    ]
    nodes = [node for function in functions for node in ast.walk(function)]
    return sum(isinstance(x, ast.stmt) for x in nodes) - len(functions) - 1


def equation_count(jaxpr):
    inner = (x for eqn in jaxpr.eqns for x in jax.extend.core.jaxprs_in_params(eqn.params))
    return len(jaxpr.eqns) + sum(map(equation_count, inner))
