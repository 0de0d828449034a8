"""Turns the equations that one call of a Python function made into a `call`.

t = x @ w; u = t + b; y = tanh(u)   ->   u = dense(x, w, b); y = tanh(u)
"""

from collections.abc import Iterator, Mapping, Sequence, Set
from itertools import groupby
from typing import Any

from unjax.ir import Atom, Block, Context, Eqn, Invocation, Origin, Var, shared_length
from unjax.ops.builder import Builder
from unjax.ops.rewrite import last_uses, map_blocks, rewrite, substituted
from unjax.passes.structure.parameters import Signatures, operand_name

_LONG_PROGRAM = 100  # Equations.


def outline(block: Block, leaves: Set[Var]) -> Block:
    """`leaves` are the parameters that lie in containers, and so name no function's parameter."""
    done: dict[Block, Block] = {}
    named: dict[Block, Block] = {}
    known = set(leaves)
    signatures = Signatures(known)

    bodies = _Bodies()

    def visit(block: Block, depth: int = 0) -> Block:
        if block not in done:
            producers = block.producers()
            eqns = [inside(eqn, producers) if eqn.attrs else eqn for eqn in block.eqns]
            outlined = _Outliner(eqns, block.results, signatures, bodies).level(0, len(eqns), depth)
            done[block] = Block(block.params, tuple(outlined), block.results)
        return done[block]

    def inside(eqn: Eqn, producers: Mapping[Var, Eqn]) -> Eqn:
        for inner in eqn.blocks():
            pairs = zip(eqn.inputs[::-1], inner.params[::-1])
            known.update([param for x, param in pairs if type(x) is Var and x in known])
        attrs = map_blocks(eqn.attrs, visit)
        if eqn.op == "call":
            if attrs["body"] not in named:
                named[attrs["body"]] = _with_parameter_names(attrs["body"], eqn, producers)
            name = attrs["name"] + "_backward" * (eqn.origin.backward and bool(attrs["name"]))
            attrs = {**attrs, "body": named[attrs["body"]], "name": name}
        same = attrs is eqn.attrs
        return eqn if same else Eqn(eqn.op, eqn.inputs, eqn.outputs, attrs, eqn.origin)

    return visit(block, _depth_of_program(block))


def _depth_of_program(block: Block) -> int:
    """The number of calls that are around all of it. They are the program itself."""
    if len(block.eqns) < _LONG_PROGRAM:
        return 0  # It may be one formula, such as `softmax`, which keeps its name.
    calls = [frame.call for frame in block.eqns[0].origin.frames]
    depth = len(calls)
    while depth and not all(_call_at(x, depth - 1) is calls[depth - 1] for x in block.eqns):
        depth -= 1
    return depth


def _call_at(eqn: Eqn, depth: int) -> Invocation | None:
    frames = eqn.origin.frames
    return frames[depth].call if depth < len(frames) else None


def _with_parameter_names(body: Block, call: Eqn, producers: Mapping[Var, Eqn]) -> Block:
    """A transformed jit has none, so the operands of its first call lend theirs."""
    renamed = {
        param: Var(param.type, operand_name(x, producers.get(x), call.origin.backward))
        for param, x in zip(body.params, call.inputs)
        if not param.name and type(x) is Var
    }
    if not renamed:
        return body
    params = tuple(renamed.get(x, x) for x in body.params)
    results = tuple(renamed.get(x, x) if type(x) is Var else x for x in body.results)
    return Block(params, tuple(substituted(x, renamed) for x in body.eqns), results)


def as_plain_calls(block: Block) -> Block:
    """For a target without derivatives: a function with rules of its own is a function still."""

    def rule(builder: Builder, eqn: Eqn) -> Sequence[Atom] | None:
        if eqn.op not in ("custom_jvp_call", "custom_vjp_call", "custom_vmap_call"):
            return None
        attrs = {"body": eqn.attrs["body"], "name": eqn.attrs["name"]}
        inner = eqn.origin.frames[-1].call if eqn.origin.frames else None
        if inner and inner.owner == "jax" and inner.name:
            attrs |= {"name": inner.name, "role": "jax"}
        return builder.emit_all("call", eqn.inputs, attrs)

    return rewrite(block, rule)


class _Bodies:
    """Calls that did the very same share one block, which later passes then visit once."""

    def __init__(self) -> None:
        self._known: dict[Any, Block] = {}

    def of(
        self, named: Sequence[tuple[Var, str]], eqns: Sequence[Eqn], outputs: Sequence[Var]
    ) -> Block:
        numbers: dict[Atom, Any] = {x: at for at, (x, _) in enumerate(named)}
        key: list[Any] = [(x.type, name) for x, name in named]
        for eqn in eqns:
            origin = eqn.origin
            made = [(x.type, x.name, x.chosen) for x in eqn.outputs]
            operands = tuple([numbers.get(x, x) for x in eqn.inputs])
            place = origin.frames[-1].place, origin._replace(frames=(), stack=())
            key.append((eqn.op, operands, *eqn.attrs.values(), place, *made))
            numbers.update([(x, len(numbers) + at) for at, x in enumerate(eqn.outputs)])
        whole = *key, *[numbers[x] for x in outputs]
        if whole not in self._known:
            self._known[whole] = _body(named, eqns, outputs)
        return self._known[whole]


def _body(named: Sequence[tuple[Var, str]], eqns: Sequence[Eqn], outputs: Sequence[Var]) -> Block:
    read = {x for eqn in eqns for x in eqn.inputs if type(x) is Var}
    # A name that the caller gave to a result is not the function's own.
    renamed = {x: Var(x.type, x.name) for x in outputs if x not in read}
    renamed |= {x: Var(x.type, name) for x, name in named}
    scopes = len(_shared_scopes(eqns))
    return Block(
        tuple(renamed[x] for x, _ in named),
        tuple(substituted(_without_scopes(eqn, scopes), renamed) for eqn in eqns),
        tuple(renamed.get(x, x) for x in outputs),
    )


class _Outliner:
    def __init__(
        self, eqns: Sequence[Eqn], results: Sequence[Atom], signatures: Signatures, bodies: _Bodies
    ) -> None:
        self._eqns, self._signatures, self._bodies = eqns, signatures, bodies
        self._producers = {x: eqn for eqn in eqns for x in eqn.outputs}
        self._last_use = last_uses(eqns, results)

    def level(
        self, start: int, stop: int, depth: int, wrapper: Invocation | None = None
    ) -> Iterator[Eqn]:
        """These equations, with a call for each function at this depth of their frames.

        A `wrapper` does all its work in one call. It lends its name to a callee that has none.
        """
        for call, group in groupby(range(start, stop), lambda at: _call_at(self._eqns[at], depth)):
            positions = list(group)
            first, end = positions[0], positions[-1] + 1
            eqns = self._eqns[first:end]
            if call is None or len(eqns) == 1:
                yield from eqns
                continue
            named = wrapper if wrapper and not call.name[:1].isalpha() else call
            if len({eqn.origin.frames[depth].place for eqn in eqns}) == 1:
                lends = named.name and (named.is_module or named.owner == "user")
                yield from self.level(first, end, depth + 1, named if lends else None)
            elif named.name:
                yield self._call(named, list(self.level(first, end, depth + 1)), end, depth)
            else:
                yield from self.level(first, end, depth + 1)

    def _call(self, call: Invocation, eqns: Sequence[Eqn], end: int, depth: int) -> Eqn:
        backward = eqns[0].origin.frames[depth].call.backward
        made = [x for eqn in eqns for x in eqn.outputs]
        read = dict.fromkeys(x for eqn in eqns for x in eqn.inputs if type(x) is Var)
        outputs = [x for x in made if self._last_use.get(x, 0) >= end]
        own = set(made)
        named = self._signatures.of(eqns, [x for x in read if x not in own], depth, self._producers)
        attrs = {
            "body": self._bodies.of(named, eqns, outputs),
            "name": call.name + "_backward" * backward,
            "jitted": False,
            "role": "module" if call.is_module else call.owner,
        }
        site = _site(eqns[-1].origin, depth, backward, _shared_scopes(eqns))
        return Eqn("call", tuple(x for x, _ in named), tuple(outputs), attrs, site)


def _site(inner: Origin, depth: int, backward: bool, scopes: tuple[str, ...]) -> Origin:
    frames = inner.frames[:depth]
    own = next((frame for frame in reversed(frames) if frame.call.owner == "user"), None)
    file, line = (inner.file, inner.line) if own is None else (own.call.file, own.line)
    context = Context(scopes=scopes) if scopes else None
    return Origin(file, line, (), backward, context, frames=frames)


def _shared_scopes(eqns: Sequence[Eqn]) -> tuple[str, ...]:
    """The named scopes that are open all through a call. They go around it."""
    each = [(eqn.origin.context or Context()).scopes for eqn in eqns]
    return each[0][: shared_length(each)]


def _without_scopes(eqn: Eqn, count: int) -> Eqn:
    if not count or eqn.origin.context is None:
        return eqn
    context = eqn.origin.context._replace(scopes=eqn.origin.context.scopes[count:])
    origin = eqn.origin._replace(context=context if any(context) else None)
    return Eqn(eqn.op, eqn.inputs, eqn.outputs, eqn.attrs, origin)
