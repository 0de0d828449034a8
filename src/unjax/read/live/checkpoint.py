"""Reads `jax.checkpoint`, and turns its policy, a Python function, into plain data."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import jax

from unjax.ir import Atom
from unjax.ops.builder import Builder
from unjax.ops.derivative import PLAIN_POLICIES, SAVE_PRIMITIVES, Policy
from unjax.read.live import internals
from unjax.read.live.definitions import equations_of, in_place_of
from unjax.read.live.reader import LiveRule, Reader
from unjax.read.raw import RawEqn

_BY_CLASS = {
    "SaveOnlyTheseNames": "save_only_these_names",
    "SaveAnyNamesButThese": "save_any_names_but_these",
}


def read_policy(policy: Any) -> Policy | None:
    """The public call that made a policy, or None if it is the user's own function."""
    for name in PLAIN_POLICIES:
        if policy is getattr(jax.checkpoint_policies, name):
            return Policy(name)
    if not getattr(policy, "__module__", "").startswith("jax."):
        return None
    maker = (
        _BY_CLASS.get(type(policy).__name__) or getattr(policy, "__qualname__", "").split(".")[0]
    )
    held = internals.policy_arguments(policy)
    if maker == "save_anything_except_these_names":  # JAX now ignores the names.
        return Policy("everything_saveable")
    if maker in _BY_CLASS.values() and len(held) == 1:
        return Policy(maker, _plain(*held.values()))
    if maker == "save_from_both_policies":
        parts = tuple(map(read_policy, held.values()))
        return None if None in parts else Policy(maker, parts)
    if maker in ("offload_dot_with_no_batch_dims", "save_and_offload_only_these_names"):
        return Policy(maker, (), tuple((key, _plain(held[key])) for key in sorted(held)))
    return None


def _plain(value: Any) -> Any:
    return tuple(sorted(map(str, value))) if isinstance(value, set | frozenset) else str(value)


def _by_its_answers(policy: Any, jaxpr: Any) -> Policy | None:
    """Asks a custom policy about each equation, and rebuilds it if names alone decide."""
    answers: dict[tuple[bool, str], set[Any]] = {}

    def run(*operands: Any) -> Any:
        return jax.core.eval_jaxpr(jaxpr, (), *operands)

    def derivative(*operands: Any) -> Any:
        return jax.vjp(run, *operands)[1]

    jaxpr = getattr(jaxpr, "jaxpr", jaxpr)
    for eqn in equations_of(jax.make_jaxpr(derivative)(*(x.aval for x in jaxpr.invars))):
        is_named = eqn.primitive.name == "name"
        key = is_named, eqn.params["name"] if is_named else eqn.primitive.name
        answer = policy(eqn.primitive, *(x.aval for x in eqn.invars), **eqn.params)
        answers.setdefault(key, set()).add(answer)
    if any(said not in ({True}, {False}) for said in answers.values()):
        return None
    saved = sorted(key for key, said in answers.items() if True in said)
    primitives = Policy(SAVE_PRIMITIVES, tuple(name for is_named, name in saved if not is_named))
    names = Policy("save_only_these_names", tuple(name for is_named, name in saved if is_named))
    if not (primitives.args and names.args):
        return primitives if primitives.args else names
    return Policy("save_from_both_policies", (primitives, names))


def policy_parameter(reader: Reader, eqn: Any, policy: Any, jaxpr: Any) -> Policy | str | None:
    """The policy as data, or a str if it cannot be kept, which makes the translation warn."""
    if policy is None or not reader.reading.keep_rules:
        return None
    found = read_policy(policy)
    with suppress(Exception):  # The user's function may raise, or the body have no derivative.
        found = found or in_place_of(reader, eqn, lambda: _by_its_answers(policy, jaxpr))
    return found or "the user's own"


def _remat(reader: Reader, builder: Builder, eqn: Any, raw: RawEqn) -> Sequence[Atom]:
    raw.params["policy"] = policy_parameter(reader, eqn, eqn.params["policy"], eqn.params["jaxpr"])
    return reader.translate(builder, eqn, raw)


LIVE_RULES: dict[str, LiveRule] = {"remat2": _remat}
