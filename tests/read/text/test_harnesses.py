"""The text of each of JAX's own test cases is read to the same IR as its live jaxpr.

This takes a sample. For all of them: `python -m tests.read.text.test_harnesses`.
"""

import sys
import warnings
from collections import Counter

import jax
import numpy as np

from tests.harness import cases
from unjax.ir.compare import Fingerprints
from unjax.read.live.reader import Reader
from unjax.read.live.rules import LIVE_RULES
from unjax.read.reading import Reading
from unjax.read.text import read_text


def verdict(harness):
    try:
        args = harness.dyn_args_maker(np.random.RandomState(0))
        closed = jax.make_jaxpr(lambda *args: harness.dyn_fun(*args))(*args)
        text = str(closed)
    except Exception:
        return "JAX cannot trace or print it"
    printed = read_text(text, jax_version=jax.__version__).body
    live = Reader(Reading(), LIVE_RULES).block(closed, consts=())
    if len(printed.params) > len(live.params):
        return "incomplete"
    if any(eqn.op == "device_put" for eqn in live.eqns) and not printed.eqns:
        return "the same, less its device"
    number = Fingerprints().of
    return "the same" if number(printed) == number(live) else "different"


def verdicts(sample=None):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return {name: verdict(harness) for name, harness in list(cases.interleaved(0))[:sample]}


def test_a_sample():
    found = verdicts(400)
    assert [name for name in found if found[name] == "different"] == []
    assert Counter(found.values())["the same"] > 380


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    found = verdicts()
    print(*(name for name in found if found[name] == "different"), sep="\n")
    print(f"JAX {jax.__version__}: {dict(Counter(found.values()))}")
    sys.exit("different" in found.values())
