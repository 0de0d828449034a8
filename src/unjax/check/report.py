"""`Program.check`: compares a whole program, and words the report or the error."""

import linecache
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

from unjax.calling import as_arguments
from unjax.calling.leaves import sizes_of
from unjax.calling.samples import sample_leaves, sample_sizes
from unjax.check.closeness import Array, tolerance_of
from unjax.check.search import Culprit, find_culprit, first_difference
from unjax.check.subjects import Subject
from unjax.errors import UnjaxError, UnjaxWarning
from unjax.ir.sizes.named import described
from unjax.read.loaded import Loaded
from unjax.targets.record import JAX, Flat, Target

_NOT_UNIQUE = ("eig", "eigh", "qr", "schur", "svd")
_DEPENDS_ON_SIZE = (
    "The output for just these sizes agrees. So look for a test such as `batch == 1` in the "
    "function, which is False while JAX traces with symbolic sizes."
)


class MismatchError(UnjaxError, AssertionError):
    """The generated code and the original give different results."""


class Report(NamedTuple):
    """A check that found no difference."""

    name: str
    target: str
    reference: str
    results: int
    tolerance: float
    gradients: bool
    state: int = 0  # Arrays that the function changes in its arguments.
    sizes: tuple[str, ...] = ()  # Each choice of the symbolic ones that was tried.

    def __str__(self) -> str:
        compared = f"{self.results} result{'s' * (self.results != 1)}"
        compared += f", {self.state} array{'s' * (self.state != 1)} of state" * bool(self.state)
        closeness = f"floats within {self.tolerance:.0e}" if self.tolerance else "exactly"
        return (
            f"{self.name}: the {self.target} target agrees with {self.reference} "
            f"({compared}{' and their gradients' * self.gradients}, {closeness})."
        ) + f" Sizes: {'; '.join(self.sizes)}." * bool(self.sizes)


def check(loaded: Loaded, args: Sequence[Any] | None, target: Target, gradients: bool) -> Report:
    """Without `args` it takes random ones."""
    function = loaded.function(target.keeps_rules)
    types, sizes = function.body.param_types, function.named_sizes()
    if not sizes:
        return _check(loaded, sample_leaves(types, 0) if args is None else args, target, gradients)
    generated, reports, untraced = target.load(function), dict[str, Report](), []
    for values in sample_sizes(sizes) if args is None else [sizes_of(function, args)]:
        try:
            fixed = loaded.at_sizes(values)
        except UnjaxError as error:  # The function is not defined for these sizes.
            untraced.append(error)
            continue
        leaves = sample_leaves(types, 0, values) if args is None else args
        try:
            reports[described(values)] = _check(fixed, leaves, target, gradients, generated)
        except MismatchError as error:
            raise MismatchError(f"With {described(values)}: {error}") from None
    if not reports:
        raise untraced[0]
    return next(iter(reports.values()))._replace(sizes=tuple(reports))


def _check(
    loaded: Loaded,
    args: Sequence[Any],
    target: Target,
    gradients: bool,
    for_all_sizes: Flat | None = None,
) -> Report:
    if gradients and (not target.keeps_rules or loaded.live is None):
        raise UnjaxError(
            "gradients can be compared only for a live function on the torch or jax target. "
            "For another target, trace `jax.grad` of the function and check that."
        )
    subject = subject_of(loaded, target)
    if for_all_sizes is not None:
        subject.generated = for_all_sizes
    function = subject.function
    leaves, tolerance = as_arguments(function, args), tolerance_of(function.body)
    if found := first_difference(subject, leaves, tolerance):
        lines = _headline(subject, *found)
        if for_all_sizes and not first_difference(subject_of(loaded, target), leaves, tolerance):
            lines.append(_DEPENDS_ON_SIZE)
        else:
            lines += _culprit(subject, bool(loaded.live), leaves, tolerance, found[0])
        raise MismatchError("\n".join(lines))
    if (got := subject.got_error(leaves)) != (expected := subject.expected_error(leaves)):
        raise MismatchError(
            f"{function.name}: the values agree, but the {target.name} target sets the error "
            f"{got!r}, and {subject.reference_name} sets {expected!r}."
        )
    if gradients:
        _check_gradients(subject, loaded, leaves, tolerance)
    count, names = function.result.leaf_count, (function.name, target.name, subject.reference_name)
    return Report(*names, count, tolerance, gradients, len(function.body.results) - count)


def subject_of(loaded: Loaded, target: Target) -> Subject:
    function, reading = loaded.reading(target.keeps_rules)
    if loaded.live is None:
        return Subject(function, target)
    from unjax.check.live import LiveSubject

    return LiveSubject(function, target, loaded.live, reading.sources)


def _check_gradients(
    subject: Subject, loaded: Loaded, leaves: Sequence[Array], tolerance: float
) -> None:
    from unjax.check.gradients import compare_gradients

    if subject.target.holds_weights:
        lifted, weights = loaded.with_weights_as_arguments()
        if weights:
            loaded, subject, leaves = (
                lifted,
                subject_of(lifted, subject.target),
                [*weights, *leaves],
            )
    live, function = loaded.live, subject.function
    assert live is not None
    with live.as_traced(), live.apart_from_errors():
        args = JAX.arguments(leaves, function.body.param_types)
        detail = compare_gradients(
            live.run,
            subject.without_errors,
            args,
            tolerance,
            subject.target,
            function.leaf_labels(),
        )
    if detail:
        raise MismatchError(
            f"{function.name}: the values agree, but the gradients differ: {detail}"
        )


def _headline(subject: Subject, position: int, detail: str) -> list[str]:
    function = subject.function
    labels = function.result_labels()
    label = f"the {labels[position]}" if position < len(labels) else "a reference"
    return [
        f"{function.name}: the {subject.target.name} target differs from {subject.reference_name}.",
        f"In {label}, {detail}.",
    ]


def _culprit(
    subject: Subject, is_live: bool, leaves: Sequence[Array], tolerance: float, position: int
) -> list[str]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UnjaxWarning)
        culprit = find_culprit(subject, leaves, tolerance) or _maker(subject, position)
    # A text may name any file as its source, so only a live program's is opened.
    return _describe(culprit, is_live) if culprit else []


def _maker(subject: Subject, position: int) -> Culprit | None:
    """The equation that gives a result, for a difference that goes when more values are kept."""
    makers = [
        x for x in subject.steps() if x.value in subject.body.results[position : position + 1]
    ]
    detail = "it agrees once the values before it are stored, so fusion or rounding is the cause"
    return Culprit(makers[0].primitive, makers[0].place, detail) if makers else None


def _describe(culprit: Culprit, is_live: bool) -> list[str]:
    where = "".join(f", in {part}" for part in culprit.within)
    place = f" at {culprit.place}" if culprit.place else ""
    lines = [
        f"The first equation that differs is {culprit.primitive}{place}{where}: {culprit.detail}."
    ]
    file, _, line = culprit.place.rpartition(":")
    if is_live and line.isdigit() and (code := linecache.getline(file, int(line)).strip()):
        lines.append(f"    {code}")
    if culprit.primitive in _NOT_UNIQUE:
        lines.append("Its factors are unique only up to signs and order, so both may be right.")
    return lines
