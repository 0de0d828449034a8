"""Products in the notation of `einsum`."""

import re
import string
from itertools import permutations
from typing import NamedTuple

from unjax.ir import Eqn

_LETTERS = "ijklmnopqrstuvwxyzabcdefgh"


class Labels(NamedTuple):
    lhs: str
    rhs: str
    out: str

    def __str__(self) -> str:
        return f"{self.lhs},{self.rhs}->{self.out}"


def product_labels(eqn: Eqn) -> Labels | None:
    """Those of a `dot_general`, unless it has more axes than there are letters."""
    attrs, (lhs, rhs) = eqn.attrs, eqn.inputs
    if lhs.type.ndim + rhs.type.ndim > len(_LETTERS):
        return None
    letters = iter(_LETTERS)
    left = [next(letters) for _ in range(lhs.type.ndim)]
    pairs = dict(
        zip(
            attrs["rhs_batch"] + attrs["rhs_contracting"],
            attrs["lhs_batch"] + attrs["lhs_contracting"],
        )
    )
    right = [left[pairs[axis]] if axis in pairs else next(letters) for axis in range(rhs.type.ndim)]
    out = [left[axis] for axis in attrs["lhs_batch"]]
    out += [x for x in left if x not in right] + [x for x in right if x not in left]
    return Labels("".join(left), "".join(right), "".join(out))


def matmul_flips(eqn: Eqn) -> tuple[bool, bool] | None:
    """If a `dot_general` is `a @ b`: whether each operand's last two axes must be swapped first."""
    labels = product_labels(eqn)
    if labels is None or len(eqn.attrs["lhs_contracting"]) != 1:
        return None
    summed = labels.lhs[eqn.attrs["lhs_contracting"][0]]
    for flips in ((False, False), (False, True), (True, False), (True, True)):
        sides = [_flipped(side) if flip else side for side, flip in zip(labels[:2], flips)]
        if _matmul_result(sides[0], sides[1], summed) == labels.out:
            return flips
    return None


def _flipped(labels: str) -> str:
    return labels[:-2] + labels[-2:][::-1]


def _matmul_result(lhs: str, rhs: str, summed: str) -> str | None:
    if lhs[-1] != summed or rhs[-2:][0] != summed:
        return None
    if len(rhs) <= 2 and set(lhs[:-1]).isdisjoint(rhs):
        return lhs[:-1] + rhs[1:]
    same_batch = len(lhs) == len(rhs) and lhs[:-2] == rhs[:-2] and lhs[-2] != rhs[-1]
    return lhs[:-1] + rhs[-1] if same_batch else None


def with_letters_of(labels: Labels, written: str) -> tuple[str, bool] | None:
    """The product in the letters of some subscripts, and whether its operands change places.

    A gradient has the same three terms in another order. The subscripts only lend their letters:
    one is put for each label, so the product stays the same whatever they say.
    """
    terms = re.split(",|->", written.replace(" ", ""))
    if len(terms) != 3 or not all(re.fullmatch(r"(\.\.\.)?[A-Za-z]*", term) for term in terms):
        return None
    for count in (3, 2):
        for order in permutations(range(3)):
            renamed = _renamed(labels, [terms[at] for at in order[:count]])
            if renamed is not None:
                swaps = order[0] > order[1]
                return str(
                    Labels(renamed.rhs, renamed.lhs, renamed.out) if swaps else renamed
                ), swaps
    return None


def _renamed(labels: Labels, terms: list[str]) -> Labels | None:
    letters: dict[str, str] = {}
    for own, term in zip(labels, terms):
        named = term.removeprefix("...")
        extra = len(own) - len(named)
        if extra < 0 or (extra and named == term):
            return None
        for label, letter in zip(own, string.digits[:extra][::-1] + named):
            if letters.setdefault(label, letter) != letter:
                return None
    if len(set(letters.values())) < len(set("".join(labels))):
        return None
    renamed = ["".join(letters[label] for label in own) for own in labels]
    # The axes that "..." stood for can stay so only if each term starts with all of them.
    dots = "".join(sorted({x for x in letters.values() if x.isdigit()}, reverse=True))
    if dots and all(term.startswith(dots) for term in renamed):
        return Labels(*("..." + term[len(dots) :] for term in renamed))
    spare = (x for x in "bcaefgxyz" + string.ascii_uppercase if x not in letters.values())
    table = {ord(digit): next(spare, "") for digit in dots}
    return Labels(*(term.translate(table) for term in renamed)) if all(table.values()) else None


def einsum_arguments(eqn: Eqn) -> tuple[str, bool]:
    """The subscripts of an "einsum", and whether its operands are to change places."""
    labels = eqn.attrs["labels"]
    return with_letters_of(labels, eqn.attrs["letters"]) or (str(labels), False)
