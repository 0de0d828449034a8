"""A short, seeded run of the fuzzer."""

import itertools

import pytest

from tests.read.text import fuzz


@pytest.mark.parametrize("seed", range(3))
def test_mutants_are_decompiled_or_refused(seed):
    texts = itertools.islice(fuzz.mutants(fuzz.seed_texts(fuzz.PRINTED), seed), 250)
    assert {fuzz.decompiles(text) for text in texts} == {True, False}


def test_the_fuzzer_tells_code_from_text():
    assert fuzz.is_injected("x = 1  # a\rsneaky.call(0)", "numpy")
    assert not fuzz.is_injected("x = 'sneaky.call(0)'  # sneaky.call(0)", "numpy")
    assert fuzz.is_injected("/* a */sneaky.call(0);/* */", "c")
    assert not fuzz.is_injected('/* sneaky.call(0) */ f("sneaky.call(0)");', "c")
