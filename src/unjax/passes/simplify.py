"""One sweep that inlines calls, applies identities, folds constants and merges repeated work.

jit(sin)(x) * 1 + sin(x)   ->   t = sin(x); t + t
"""

from collections.abc import Mapping, Sequence
from typing import Any

from unjax.analysis.ranges import Range, Ranges, scan_ranges
from unjax.ir import Atom, Attrs, Block, Const, Eqn, Var
from unjax.ir.compare import Fingerprints
from unjax.ops.builder import Builder
from unjax.ops.collective import NEVER_MERGED
from unjax.ops.control import cpu_choice, split_at, taken_branch
from unjax.ops.handover import Handover, credit_twin
from unjax.ops.rewrite import map_blocks, pass_on_names
from unjax.ops.table import ARRAY_OPS, has_effects
from unjax.passes.algebra import apply_identities, is_plain
from unjax.passes.dce import eliminate_dead_code
from unjax.passes.derivative import is_constant_call
from unjax.passes.fold import fold
from unjax.passes.names import with_inherited_names


def simplify(
    block: Block,
    *,
    keep_calls: bool = False,
    keep_steps: bool = False,
    fold_limit: int = 16,
    cpu: bool = False,
) -> Block:
    """Simplifies a block and all those inside it, and drops its dead code.

    With `keep_steps`, the iterations of an unrolled loop stay alike, though one of them multiplies
    by 1. With `cpu`, platform-dependent code becomes its CPU branch.
    """
    simplifier = _Simplifier(keep_calls, fold_limit, cpu)
    simplifier.varying = _varying_steps(block) if keep_steps else set()
    return eliminate_dead_code(simplifier.run(block))


def _step_of(eqn: Eqn) -> tuple[int, str] | None:
    """Arithmetic on an array, by the instruction that made it."""
    is_arithmetic = eqn.op in ("mul", "div", "add", "sub") and eqn.outputs[0].type.shape
    return (eqn.origin.frames[-1].place, eqn.op) if is_arithmetic and eqn.origin.frames else None


def _varying_steps(block: Block) -> set[object]:
    """Those that a loop runs with several numbers."""
    numbers: dict[tuple[object, bool], set[Const]] = {}
    for eqn in block.walk():
        for x in eqn.inputs:
            if type(x) is Const and not x.type.shape and (step := _step_of(eqn)):
                numbers.setdefault((step, eqn.origin.backward), set()).add(x)
    return {step for (step, _), found in numbers.items() if len(found) > 2}


def _may_merge(eqn: Eqn) -> bool:
    makes_reference = any(output.type.ref for output in eqn.outputs)
    return not (eqn.op in NEVER_MERGED or makes_reference or has_effects(eqn))


class _Simplifier:
    def __init__(self, keep_calls: bool, fold_limit: int, cpu: bool) -> None:
        self.keep_calls = keep_calls
        self.fold_limit = fold_limit
        self.cpu = cpu
        self.varying: set[object] = set()
        self.fingerprints = Fingerprints()
        self._done: dict[Any, Block] = {}

    def run(
        self,
        block: Block,
        bound: Mapping[Var, Atom] | None = None,
        known: Mapping[Var, Range] | None = None,
    ) -> Block:
        """`bound` says which parameters are a constant, or the same as another parameter."""
        key = block, tuple((bound or {}).items()), tuple((known or {}).items())
        if key not in self._done:
            self._done[key] = _Sweep(self, Ranges(known)).over(block, dict(bound or {}))
        return self._done[key]


class _Sweep(Builder):
    """A builder that simplifies what it is given, so that identities compose."""

    def __init__(self, simplifier: _Simplifier, ranges: Ranges) -> None:
        super().__init__()
        self.builder: Builder = self
        self.ranges = ranges
        self._simplifier = simplifier
        self._seen: dict[tuple[Any, ...], Eqn] = {}
        self._handover = Handover(self)

    def over(self, block: Block, replaced: dict[Var, Atom]) -> Block:
        def current(atoms: Sequence[Atom]) -> tuple[Atom, ...]:
            return tuple([replaced.get(x, x) if type(x) is Var else x for x in atoms])

        for eqn in block.eqns:
            if replaced and (inputs := current(eqn.inputs)) != eqn.inputs:
                eqn = Eqn(eqn.op, inputs, eqn.outputs, eqn.attrs, eqn.origin)
            results = self.add(eqn)
            if results is not eqn.outputs:
                replaced.update(zip(eqn.outputs, results, strict=True))
        swept = self._handover.finish(self.finish(block.params, current(block.results)))
        return with_inherited_names(swept, replaced)

    def emit(self, op: str, /, *inputs: Atom, **attrs: Any) -> Atom:
        scratch = Builder(self.origin)
        scratch.emit(op, *inputs, **attrs)
        return self.add(scratch.eqns[0])[0]

    def add(self, eqn: Eqn) -> Sequence[Atom]:
        self.origin, start = eqn.origin, len(self.eqns)
        results: Sequence[Atom] | None = None
        varying = self._simplifier.varying
        if eqn.op == "jax_call" and is_plain(eqn):
            results = fold(eqn, self._simplifier.fold_limit)
        elif eqn.op not in ARRAY_OPS:
            results = self._chosen_block(eqn)
            if results is None:
                eqn = self._with_simple_blocks(eqn)
        elif is_plain(eqn) and not (varying and _step_of(eqn) in varying):
            results = fold(eqn, self._simplifier.fold_limit) or apply_identities(self, eqn)
        if results is None:
            return self._merged(eqn)
        added = self.eqns[start:]
        pass_on_names(eqn, results, added)
        self._handover.replaced(eqn, results, added)
        return results

    def _merged(self, eqn: Eqn) -> Sequence[Atom]:
        is_array_op = eqn.op in ARRAY_OPS
        if (is_array_op or _may_merge(eqn)) and not eqn.origin.pinned:
            attrs: Any = tuple(eqn.attrs.values())
            if not is_array_op:
                attrs = self._simplifier.fingerprints.of_attr(attrs)
            key = eqn.op, eqn.inputs, attrs, eqn.origin.context
            first = self._seen.setdefault(key, eqn)
            if first.outputs is not eqn.outputs:
                credit_twin(first, eqn)
                return first.outputs
        self.append(eqn)
        self.ranges.visit(eqn)
        return eqn.outputs

    def _inline(self, block: Block, args: Sequence[Atom]) -> Sequence[Atom]:
        return self.inline(block, args, self.add)

    def _chosen_block(self, eqn: Eqn) -> Sequence[Atom] | None:
        """The results of a branch whose choice is already known."""
        attrs = eqn.attrs
        if eqn.op == "call" and not self._simplifier.keep_calls:
            return self._inline(attrs["body"], eqn.inputs)
        if is_constant_call(eqn):
            return self._inline(attrs["body"], eqn.inputs) if attrs else eqn.inputs
        if eqn.op == "cond" and isinstance(index := eqn.inputs[0], Const):
            return self._inline(attrs["branches"][taken_branch(eqn, index.value)], eqn.inputs[1:])
        if eqn.op not in ("platform_dependent", "platform_index") or eqn.origin.pinned:
            return None
        # Mosaic is no platform that a whole program runs on, only the inside of a TPU kernel.
        only_default = all(names in (None, ("mosaic",)) for names in attrs["platforms"])
        taken = cpu_choice(attrs["platforms"]) if self._simplifier.cpu or only_default else None
        if taken is None:
            return None
        if eqn.op == "platform_index":
            return [Const.of(taken, eqn.output.type.dtype)]
        return self._inline(attrs["branches"][taken], eqn.inputs)

    def _with_simple_blocks(self, eqn: Eqn) -> Eqn:
        attrs, inputs = eqn.attrs, eqn.inputs
        new: Attrs
        if eqn.op == "scan":
            known = scan_ranges(eqn, self.ranges)
            body = self._closure(attrs["body"], inputs[: attrs["num_consts"]], known)
            new = {**attrs, "body": body}
        elif eqn.op == "while":
            for_cond, for_body, _ = split_at(inputs, attrs["cond_nconsts"], attrs["body_nconsts"])
            cond, body = (
                self._closure(attrs["cond"], for_cond),
                self._closure(attrs["body"], for_body),
            )
            new = {**attrs, "cond": cond, "body": body}
        elif eqn.op == "cond":
            new = {"branches": tuple(self._closure(x, inputs[1:]) for x in attrs["branches"])}
        else:
            new = map_blocks(attrs, self._simplifier.run)
        return eqn if new is attrs else Eqn(eqn.op, inputs, eqn.outputs, new, eqn.origin)

    def _closure(
        self, block: Block, operands: Sequence[Atom], known: Mapping[Var, Range] | None = None
    ) -> Block:
        """Simplifies a block, given the values that its leading parameters always have."""
        first: dict[Atom, Var] = {}
        bound: dict[Var, Atom] = {}
        for param, operand in zip(block.params, operands):
            if isinstance(operand, Const) and not operand.type.shape:
                bound[param] = operand
            elif first.setdefault(operand, param) is not param:
                bound[param] = first[operand]
        return self._simplifier.run(block, bound, known)
