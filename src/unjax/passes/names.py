"""When `simplify` replaces a named value with an unnamed one, hands the name over.

t = exp(x); weights = t * 1   ->   weights = exp(x)
"""

from collections.abc import Mapping, Sequence

from unjax.ir import Atom, Block, Eqn, Var


def with_inherited_names(block: Block, replaced: Mapping[Var, Atom]) -> Block:
    """Renames by making new variables, since other blocks may share the old ones."""
    params = set(block.params)
    heirs: dict[Atom, Var] = {}
    for old, new in replaced.items():
        if not old.name or type(new) is not Var or new in params or new in heirs:
            continue
        if new.name is None or (old.chosen and not new.chosen):
            heirs[new] = Var(new.type, old.name, old.chosen)
    if not heirs:
        return block

    def renamed(atoms: Sequence[Atom]) -> tuple[Atom, ...]:
        return tuple([heirs.get(x, x) if type(x) is Var else x for x in atoms])

    eqns = [
        Eqn(e.op, renamed(e.inputs), tuple([heirs.get(x, x) for x in e.outputs]), e.attrs, e.origin)
        for e in block.eqns
    ]
    return Block(block.params, tuple(eqns), renamed(block.results))
