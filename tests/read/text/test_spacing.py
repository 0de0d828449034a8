"""Spacing that was edited by hand never changes what a text means."""

import os
import random
import re

import pytest

import unjax
from tests.read.text.helpers import PRINTED, f32, meaning, run
from tests.read.text.test_releases import label, plain_texts, stored
from tests.support import SHARED, assert_same

TRIES = int(os.environ.get("UNJAX_RESPACINGS", "12"))
TEXTS = [*plain_texts(PRINTED), *plain_texts(SHARED / "printed" / "versions")[:: 240 // TRIES or 1]]
# A message, a string, a number with its sign, a word or an arrow stays in one piece.
TOKEN = re.compile(r"fmt=.*|'[^'\n]*'|-?\d[\w.]*(?:(?<=e)[-+]\d+)?|-?\w+(?:-\w+)*|<-|\+=|\S")
GAPS = (" ", "  ", "\t", "\n", "\n    ", "")
# What a person or a formatter does throughout a text. These must be read.
STYLES = {
    "spaces around =": (r"(?<=\w)=", " = "),
    "a space after =": (r"(?<=\w)=", "= "),
    "a break after =": (r"=(?=\{)", "=\n"),
    "no spaces around =": (r" = ", "="),
    "spaces around :": (r"(?<=\w):(?=[a-z]+\d*(?:<\w+>)?\[)", " : "),
    "a space after a comma": (r",(?=\d)", ", "),
    "no space after a comma": (r", ", ","),
    "a space before [": (r"(?<=\w)\[", " ["),
    "spaces inside []": (r"\[([\d,]*)\]", r"[ \1 ]"),
    "spaces inside ()": (r"\(([\w, ]*)\)", r"( \1 )"),
    "no spaces inside {}": (r"(?<=\{) | (?=\})", ""),
    "doubled spaces": (" ", "  "),
    "tabs": (" ", "\t"),
    "scalars without brackets": (r"(?<=:)([a-z]+\d*)\[\]", r"\1"),
}


def reader(path):
    args = stored(path, "const", "arg") if path.stem != "inner_consts" else None
    return lambda text: meaning(text, inputs=args, jax_version=path.parent.name)


def respaced(text, rng):
    """The text with other white space between a few of its tokens. Words stay apart."""
    tokens = list(TOKEN.finditer(text))
    for at in sorted(rng.sample(range(1, len(tokens)), rng.choice((1, 2, 5))), reverse=True):
        before, after = tokens[at - 1], tokens[at]
        is_word = re.match(r"[\w.*-]{2}", before[0][-1] + after[0][0])
        gap = rng.choice(GAPS[:-1] if is_word else GAPS)
        if not before[0].startswith("fmt="):
            text = text[: before.end()] + gap + text[after.start() :]
    return text


@pytest.mark.parametrize("path", TEXTS, ids=label)
def test_any_spacing_gives_the_same_program_or_an_error(path):
    text, read, rng = path.read_text(), reader(path), random.Random(label(path))
    expected, accepted = read(text), 0
    for _ in range(TRIES):
        edited = respaced(text, rng)
        try:
            got = read(edited)
        except unjax.UnjaxError as error:
            assert re.search(r"line \d+", str(error)), edited
        else:
            assert got == expected, edited
            accepted += 1
    assert accepted


@pytest.mark.parametrize("style", STYLES)
def test_a_style_of_spacing_is_read(style):
    for path in plain_texts(PRINTED):
        text, read = path.read_text(), reader(path)
        assert read(re.sub(*STYLES[style], text)) == read(text), label(path)


@pytest.mark.parametrize("style", STYLES)
def test_a_style_of_spacing_is_read_in_accesses_to_references(style):
    text = """{ lambda ; a:Ref{f32[2,3]} b:f32[3]. let
        c:f32[3] = sin b
        a[0,:] <- c
        d:f32[3], a[1,:] <- a[1,:], b
        e:f32[1,3] <- a[:1,:]
      in (d, e) }"""
    assert meaning(re.sub(*STYLES[style], text)) == meaning(text)


def test_a_jaxpr_after_a_space_and_scalars_without_brackets():
    inner = "{ lambda ; c:f32 d:f32. let e:f32 = sub c d in (e,) }"
    text = f"{{ lambda ; a:f32 b:f32. let z:f32 = pjit[name=g jaxpr= {inner}] a b in (z,) }}"
    assert_same(run(text, *f32(5, 3)), f32(2)[0])


@pytest.mark.parametrize(
    "edited", ["copy_semantics=[<CopySemantics.ALIAS:\t1>]", "copy_semantics = [ ALIAS ]"]
)
def test_spacing_in_an_enum_does_not_make_it_another_member(edited):
    def text(parameter):
        return f"{{ lambda ; a:f32[]. let b:f32[] = device_put[{parameter}] a in (b,) }}"

    assert meaning(text(edited)) == meaning(text("copy_semantics=[<CopySemantics.ALIAS: 1>]"))
