"""Reads the data of a page, and a few programs that the tests of several files show."""

import json
import re

import jax
import jax.numpy as jnp
from jax import lax


def data_of(explanation):
    return json.loads(re.search(r'id="data">(.*?)</script>', explanation.html())[1])


def rows_in(runs):
    return {at for start, end in zip(runs[::2], runs[1::2]) for at in range(start, end)}


def text_of(line):
    return "".join(line[1][1::2])


def model(w, x):
    hidden = jax.nn.relu(x @ w)
    total, _ = lax.scan(lambda total, row: (total + jnp.cos(row), None), hidden[0], hidden)
    return jnp.linalg.norm(x) + jnp.sum(total)


ARGS = jnp.ones((3, 4)), jnp.zeros((5, 3))
