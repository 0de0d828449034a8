"""Mutates printed jaxprs and decompiles them: `python -m tests.read.text.fuzz --help`.

A mutant may be refused with an `UnjaxError`. Anything else is a finding: another exception, a
hang, Python that does not compile, or a piece of the text that ends up as code.
"""

import ast
import random
import re
import resource
import signal
import sys
import threading
import time
import traceback
import warnings
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import click

import unjax

PRINTED = Path(__file__).parent / "printed"
TARGETS = ("jax", "numpy", "c")
_CPU_SECONDS = 10
_MEMORY_BYTES = 4 << 30
_LONGEST_SEED = 6000

# No identifier holds a dot, so outside strings and comments this can only come from the text.
_ATTACK = "sneaky.call(0)"
_ESCAPES = ["{}", "\n{}\n", "'+{}+'", '"+{}+"', '"""+{}+"""', "*/{};/*", "\\\n{}", "\r{}", "\x0c{}"]
_ESCAPES += ["??/\n{}", "\u2028{}", "{{{}}}", "a\n#define {}", "<function {} at 0x1>", "../{}"]
_PAYLOADS = [escape.format(_ATTACK) for escape in _ESCAPES]
_NUMBERS = ["0", "1", "2", "3", "-1", "64", "1000000007", str(2**31), str(2**63), "9" * 30, "0.5"]
_VALUES = [
    "None",
    "True",
    "()",
    "(1,)",
    "((),)",
    "[[0]]",
    "{}",
    "{0: 0}",
    "''",
    "nan",
    "1j",
    "f(x)",
]
_VALUES += ["f32[2]", "float16", "{ lambda ; . let  in () }", *_NUMBERS]
_DTYPES = ["f16", "bf16", "f64", "i8", "u32", "i64", "bool", "c64", "key<fry>", "float0", "i4"]
_MARKS = [*"()[]{}<>,;:.=#'\"\\*_ \n\r\t\0é", "...", " in ", " let ", "inf", "<-", "[...]:f32[2]"]
_TOKEN = re.compile(r"\w+|\S")
_C_TEXT = re.compile(r'/\*.*?\*/|//[^\n\r]*|"(?:[^"\\\n\r]|\\.)*"', re.S)


def _replace(pattern, choices, rng, text):
    found = list(re.finditer(pattern, text))
    if not found:
        return text
    place = rng.choice(found)
    return text[: place.start()] + rng.choice(choices) + text[place.end() :]


def _replace_everywhere(pattern, choices, rng, text):
    """Changes that keep the types consistent get past the checker, to the passes and targets."""
    old, new = rng.choice(re.findall(pattern, text) or ["\0"]), rng.choice(choices)
    return re.sub(rf"(?<!\w){re.escape(old)}(?!\w)", lambda _: new, text)


def _move_line(rng, text):
    lines = text.split("\n")
    line = rng.choice(lines)
    if rng.random() < 0.5:
        lines.remove(line)
    if rng.random() < 0.5:
        lines.insert(rng.randrange(len(lines) + 1), line)
    return "\n".join(lines)


def _repeat(rng, text):
    start = rng.randrange(len(text) + 1)
    return text[:start] + text[start : start + rng.randint(1, 12)] * 3000 + text[start:]


def mutate(rng, text, other):
    """One change to `text`, which may borrow from `other`."""
    words, primitives = _TOKEN.findall(other), re.findall(r"(?<== )[a-z][\w-]+", other) or ["id"]
    source_notes = [f"  # {payload}:1 (f)\n" for payload in _PAYLOADS]
    changes = [
        lambda: _replace(_TOKEN, [*words, ""], rng, text),
        lambda: _replace(r"(?s).", _MARKS, rng, text),
        lambda: _replace(r"\b\d+\b", _NUMBERS, rng, text),
        lambda: _replace(r"(?<==)[^\s\]{]+", _VALUES + _PAYLOADS, rng, text),
        lambda: _replace(r"(?<=name=)\S+|(?<=fmt=).*|(?<=')\w+(?=')", _PAYLOADS, rng, text),
        lambda: _replace(r"\n", source_notes, rng, text),
        lambda: _replace(r"(?<== )[a-z][\w-]+", primitives, rng, text),
        lambda: _replace(r"(?<= )[a-z]{1,2}(?=[ \n,])", [*"abcde_*", *_NUMBERS], rng, text),
        lambda: _replace(r" \w+=\S+(?=\s)", [""], rng, text),
        lambda: _replace_everywhere(r"\b\d+\b", _NUMBERS, rng, text),
        lambda: _replace_everywhere(r"\b[fiu]32\b", _DTYPES, rng, text),
        lambda: _replace_everywhere(r"'\w+'", list(map(repr, _PAYLOADS)), rng, text),
        lambda: _replace_everywhere(r"\b[a-z]\b", ["in", "jnp", "np", "int", "_", "f"], rng, text),
        lambda: re.sub(r"(?<!\w)([a-z_]{1,2}):\w+\[[\d,]*\](?![.]\s|.*\. let)", r"\1", text),
        lambda: _move_line(rng, text),
        lambda: _repeat(rng, text),
        lambda: text[: rng.randrange(len(text) + 1)],
    ]
    return rng.choice(changes)()


def seed_texts(*folders):
    paths = (path for folder in folders for path in sorted(Path(folder).rglob("*")))
    texts = (path.read_text("utf-8") for path in paths if path.suffix in (".jaxpr", ".txt"))
    return [text for text in dict.fromkeys(texts) if len(text) <= _LONGEST_SEED]


def mutants(texts, seed):
    rng = random.Random(seed)
    while True:
        text = rng.choice(texts)
        for _ in range(rng.choice([1, 1, 1, 2, 4])):
            text = mutate(rng, text, rng.choice(texts))
        yield text


def is_injected(source, target):
    if target == "c":
        return "sneaky.call" in _C_TEXT.sub("", re.sub(r"(?:\\|\?\?/)\n", "", source))
    attributes = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Attribute))
    return any(
        getattr(node.value, "id", "") == "sneaky" and node.attr == "call" for node in attributes
    )


class Hang(BaseException):
    pass


@contextmanager
def _limited(seconds):
    def stop(*_):
        raise Hang

    previous = signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


def decompiles(text):
    """Whether any target takes the text. Raises if the outcome is a finding."""
    accepted = False
    with _limited(_CPU_SECONDS), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            program = unjax.parse(text)
        except unjax.UnjaxError:
            return False
        for target in TARGETS:
            try:
                source = program.source(target, locations=True)
            except unjax.UnjaxError:
                continue
            assert not is_injected(source, target), f"text became {target} code"
            accepted = True
    return accepted


@click.command()
@click.option("--seconds", default=600, help="Of processor time.")
@click.option("--seed", default=0)
@click.option("--findings", type=click.Path(path_type=Path), help="A folder for the failing texts.")
@click.argument("folders", nargs=-1, type=click.Path(exists=True))
def main(seconds, seed, findings, folders):
    """Starts from the bundled texts and any in FOLDERS. Prints each kind of finding once."""
    resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
    totals, kinds = Counter(), set()
    texts = mutants(seed_texts(PRINTED, *folders), seed)
    stopped = threading.Event()
    for interruption in (signal.SIGINT, signal.SIGTERM):
        signal.signal(interruption, lambda *_: stopped.set())
    while time.process_time() < seconds and not stopped.is_set():
        text = next(texts)
        try:
            totals["decompiled" if decompiles(text) else "refused"] += 1
        except (Exception, Hang) as error:
            totals["findings"] += 1
            frames = [x for x in traceback.extract_tb(error.__traceback__) if x.name != "stop"]
            kind = f"{type(error).__name__} at {frames[-1].filename}:{frames[-1].lineno}"
            if kind not in kinds:
                kinds.add(kind)
                print(f"{len(kinds)}: {kind}: {str(error)[:200]}", flush=True)
                if findings:
                    findings.mkdir(parents=True, exist_ok=True)
                    (findings / f"{len(kinds)}.txt").write_bytes(text.encode())
    print(f"of {totals.total()} mutants in {time.process_time():.0f} s: {dict(totals)}")
    sys.exit(bool(kinds))


if __name__ == "__main__":
    main()
