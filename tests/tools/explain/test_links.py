"""Every equation has lines in each pane or a reason to have none, and those lines compute it."""

import os
import warnings
from collections import defaultdict

import jax
import numpy as np
import pytest

import unjax
from benchmarks.applications import APPLICATIONS
from tests.programs import PROGRAMS
from tests.tools.explain import witnesses
from tests.tools.explain.pages import data_of, rows_in, text_of
from unjax.calling import as_arguments
from unjax.program import leaves_of, loaded_of
from unjax.targets.record import TARGETS, Options

EVERYTHING = bool(os.environ.get("UNJAX_ALL_APPLICATIONS"))
# Reading these takes ten seconds or more.
LARGE = ("diffrax_fit_gradient", "diffrax_ensemble", "mjx_arm_step")
NAMES = [*PROGRAMS, *(name for name in APPLICATIONS if EVERYTHING or name not in LARGE)]


class Shown:
    def __init__(self, name):
        fn, self.args = (PROGRAMS | APPLICATIONS)[name]()
        if name.startswith("diffrax") and name in LARGE:  # A slow system takes few steps.
            self.args = jax.tree.map(lambda x: x * 1e-3, self.args)
        self.program = unjax.trace(fn, *self.args)
        self.function = loaded_of(self.program).function()
        self.arrays = as_arguments(self.function, leaves_of(self.program, self.args, {}))
        self.data = data_of(unjax.explain(self.program))
        self.rows = self.data["rows"]
        self.code = {name: code for name, code in self.data["code"].items() if not code["error"]}
        self.equations = {at for at, row in enumerate(self.rows) if "isEquation" in row}

    def lines_of_rows(self, target):
        found = defaultdict(set)
        for number, _, own, _ in self.code[target]["lines"]:
            for row in rows_in(own):
                found[row].add(number)
        return found

    def removed(self, target):
        return set().union(*map(rows_in, self.code[target]["removed"].values()))

    def text(self, target):
        return "\n".join(map(text_of, self.code[target]["lines"])) + "\n"

    def seen(self, target, folder):
        if target == "c":
            return witnesses.c_lines(self.program, self.arrays)
        if target == "jax":
            return witnesses.jax_lines(self.program, self.args, self.arrays, folder)
        return witnesses.eager_lines(self.text(target), self.program.name, self.args)

    def named(self, rows):
        return [f"{at}: {self.rows[at]['head']} = {self.rows[at]['op']}" for at in sorted(rows)]


@pytest.fixture(autouse=True)
def _no_warnings_about_error_hooks():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", unjax.UnjaxWarning)
        yield


def leaves(nodes):
    return [y for x in nodes for y in [x["start"]] * (not x["isGroup"]) + leaves(x["children"])]


def assert_all_are_placed(shown):
    rows, equations = shown.rows, shown.equations
    in_source = set().union(*(rows_in(x[2]) for file in shown.data["files"] for x in file["lines"]))
    # JAX records no line for what it adds between two transformations.
    assert in_source == {at for at in equations if rows[at]["place"]}
    assert leaves(shown.data["graph"]) == list(range(len(rows)))
    for target in shown.code:
        linked, removed = shown.lines_of_rows(target).keys(), shown.removed(target)
        bare = {at for at in equations if linked.isdisjoint(range(at, rows[at]["end"]))}
        assert shown.named(bare) == shown.named(removed), target
    if "c" in shown.code:
        nests = (rows_in(runs) for _, runs in shown.data["tables"]["nests"]["entries"])
        computing = {at for at in shown.lines_of_rows("c") if rows[at]["end"] == at + 1}
        assert shown.named(computing.difference(*nests)) == []


def unproved(equations, lines_of_rows, seen):
    """The rows whose value none of their lines gives, either whole or inside a reader's value."""
    values, proved = {line: np.sort(x) for line, x in seen.items()}, {}

    def is_given(number, lines, room):
        spans = (np.searchsorted(values.get(x, ()), [number - room, number + room]) for x in lines)
        return any(low < high for low, high in spans)

    def is_proved(row, lines):
        ends = equations.ends.get(row, ())
        room = 1e-4 * max(map(abs, ends), default=0) + 8 * equations.noise[row] + 1e-7
        given = [end for end in ends if is_given(end, lines, room)]
        # C leaves out the elements that nothing reads, so one end will do if it is no common one.
        if (ends and len(given) == len(ends)) or set(given) - {-1, 0, 1}:
            return True
        if (part := equations.updates.get(row)) and all(is_given(x, lines, room) for x in part):
            return True
        readers = [x for x in equations.readers[row] if x > row]
        fused = (x for x in readers if x not in lines_of_rows or lines & lines_of_rows[x])
        return any(proved[x] if x in proved else is_proved(x, lines) for x in fused)

    for row in sorted(lines_of_rows, reverse=True):
        proved[row] = not equations.ends.get(row) or is_proved(row, lines_of_rows[row])

    def twin(row):
        return equations.ends.get(row), frozenset(lines_of_rows[row])

    known = {twin(row) for row, is_so in proved.items() if is_so}
    return {row for row in proved if twin(row) not in known}


def assert_lines_compute_them(shown, folder):
    equations = witnesses.Equations(shown.function, shown.arrays)
    removed = set().union(*map(shown.removed, shown.code)) & equations.arithmetic
    without = witnesses.results_without(shown.function, shown.arrays, removed)
    np.testing.assert_equal(without, equations.results, f"of {shown.named(removed)}, some matter")
    wrong = []
    for target in shown.code:
        if shown.text(target) != shown.program.source(target):
            # Where lifting the weights would add equations, the page leaves them as constants.
            plain = loaded_of(shown.program).function(keep_rules=True)
            assert (
                target == "torch"
                and shown.text(target) == TARGETS[target].generate(plain, Options()).text
            )
        if TARGETS[target].can_run:
            lines, seen = shown.lines_of_rows(target), shown.seen(target, folder)
            if unproved(equations, lines, seen) and not any(equations.noise.values()):
                for seed in range(4):
                    equations.measure_noise(seed)
            wrong += [f"{target} {x}" for x in shown.named(unproved(equations, lines, seen))]
    assert not wrong, ", ".join(wrong)


@pytest.mark.parametrize("name", NAMES)
def test_every_equation_is_linked_or_removed(name, tmp_path):
    if name == "mjx_arm_step":
        pytest.importorskip("mujoco.mjx")
    with jax.enable_x64(name in APPLICATIONS):
        shown = Shown(name)
        assert_all_are_placed(shown)
        if EVERYTHING or name in PROGRAMS:
            assert_lines_compute_them(shown, tmp_path)


def test_the_check_notices_wrong_links_and_false_removals(tmp_path):
    shown = Shown("gaussian_process_gradient")
    equations = witnesses.Equations(shown.function, shown.arrays)
    for target in ("jax", "numpy", "c"):
        lines, seen = shown.lines_of_rows(target), shown.seen(target, tmp_path)
        rows = sorted(equations.arithmetic & lines.keys())
        noticed = [
            row in unproved(equations, {**lines, row: lines[other]}, seen)
            for row, other in zip(rows, rows[len(rows) // 2 :])
        ]
        assert np.mean(noticed) > 0.9, target
    product = next(at for at in rows if shown.rows[at]["op"] == "exp")
    without = witnesses.results_without(shown.function, shown.arrays, {product})
    assert any(np.isnan(x).any() for x in without)
