"""Texts that JAX releases printed, with the inputs and outputs of a run on that release."""

import numpy as np
import pytest

import unjax
from tests.read.text.helpers import PRINTED, meaning, quietly, run
from tests.support import SHARED, assert_same, needs_shared
from unjax.read.text import read_text

EVERY_RELEASE = SHARED / "printed" / "versions"


def stored(path, *prefixes):
    with np.load(path.with_suffix(".npz")) as arrays:
        counts = [sum(name.startswith(prefix) for name in arrays) for prefix in prefixes]
        return [arrays[f"{p}{i}"] for p, count in zip(prefixes, counts) for i in range(count)]


def plain_texts(folder):
    return sorted(path for path in folder.glob("*/*.jaxpr") if len(path.suffixes) == 1)


def label(path):
    return f"{path.parent.name}/{path.stem}"


def assert_stored(got, path):
    expected = stored(path, "out")
    if path.stem == "literals":  # It widens a bfloat16, and each XLA skips other roundings there.
        got = list(got)
        assert_same(got.pop(7), expected.pop(7), 2**-7)
    assert_same(got, expected)


def assert_gives_stored_outputs(path, target):
    args = stored(path, "const", "arg")
    got = run(path.read_bytes(), *args, target=target, jax_version=path.parent.name)
    assert_stored(got, path)


@pytest.mark.parametrize("target", ["jax", "numpy"])
@pytest.mark.parametrize("path", plain_texts(PRINTED), ids=label)
def test_bundled_text_gives_its_stored_outputs(path, target):
    assert_gives_stored_outputs(path, target)


@needs_shared
@pytest.mark.parametrize("name", sorted({path.name for path in plain_texts(EVERY_RELEASE)}))
def test_every_release_gives_its_stored_outputs(name):
    compiled = {}  # Most releases lead to the same source, and compiling it is what takes time.
    for path in sorted(EVERY_RELEASE.glob(f"*/{name}")):
        program = quietly(unjax.parse, path.read_bytes(), jax_version=path.parent.name)
        args = stored(path, "const", "arg")
        if path.stem == "inner_consts":
            args.insert(0, np.linspace(-1, 1, 12, dtype=np.float32).reshape(3, 4))
        source = quietly(program.source)
        if source not in compiled:
            compiled[source] = quietly(program.compile)
        assert_stored(compiled[source](*args), path)


def test_colour_and_source_information_change_nothing():
    variants = [*PRINTED.glob("*/*.*.jaxpr"), *EVERY_RELEASE.glob("*/*.*.jaxpr")]
    assert variants
    for path in variants:
        plain = path.with_name(path.name.split(".")[0] + ".jaxpr")
        assert meaning(path.read_bytes()) == meaning(plain.read_bytes()), path


def test_source_information_is_the_origin():
    function = read_text((PRINTED / "0.8.3" / "nested_jit.source_info.jaxpr").read_bytes())
    cosines = {eqn.origin.place for eqn in function.body.walk() if eqn.op == "cos"}
    assert cosines == {"/home/user/project/generate.py:185"}


def test_the_release_decides_the_random_bits_and_a_guess_is_announced():
    old, new = (PRINTED / release / "random_seeded.jaxpr" for release in ("0.4.38", "0.5.0"))
    assert old.read_text() == new.read_text()
    assert not np.array_equal(stored(old, "out")[0], stored(new, "out")[0])
    with pytest.warns(unjax.UnjaxWarning, match="threefry"):
        program = unjax.parse(new.read_text())
    assert_same(program.compile("numpy")(*stored(new, "arg")), stored(new, "out"))
    assert not read_text(new.read_text(), jax_version="0.5.0").warnings


def test_a_lost_derivative_rule_is_announced():
    function = read_text((PRINTED / "0.4.38" / "custom_derivatives.jaxpr").read_text())
    assert any("custom_jvp" in warning for warning in function.warnings)
    assert any("custom_vjp" in warning for warning in function.warnings)
