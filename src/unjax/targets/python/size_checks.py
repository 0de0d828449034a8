"""Has the main function read its named sizes, and check that its arguments agree on them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from unjax.ir import Tree
from unjax.passes.structure.trees import as_checked, key_of
from unjax.source.expr import Binary, Constant, Expr, keyword
from unjax.source.names import identifier
from unjax.source.statements import evaluate
from unjax.targets.python.sizes import Array
from unjax.targets.python.writer import Writer


@contextmanager
def checked_sizes(writer: Writer, arguments: Sequence[Expr]) -> Iterator[None]:
    """`arguments` have a value for each parameter, as the check of its types leaves it."""
    module = writer.module
    function, sizes = module.function, module.sizes
    forms = (as_checked(x.tree) for x in function.parameters)
    leaves = [leaf for pair in zip(forms, arguments) for leaf in _leaves(*pair)]

    def require(helper: str, *args: object) -> None:
        module.size_checkers.add(name := module.helper(helper))
        writer.add(evaluate(writer.call(name, *args)))

    with writer.reading_sizes(list(map(Array, function.body.param_types, leaves))) as reader:
        for at in sizes.unproved():
            require("require_shape", leaves[at], sizes.shapes[at], sizes.shape_rule(at))
        for name in sizes.derived:
            require("require_size", reader.spell(name), sizes.sources([name]))
        for rule in sizes.constraints:
            holds = Binary(reader.spell(rule.left), rule.comparison, reader.spell(rule.right))
            values = (keyword(identifier(name), reader.spell(name)) for name in rule.names)
            require("require_sizes", holds, sizes.constraint_rule(rule), *values)
        yield


def _leaves(form: Tree, value: Expr) -> Iterator[Expr]:
    if form.kind == "leaf":
        yield value
    for position, child in enumerate(form.children):
        yield from _leaves(child, value.index(Constant(key_of(form, position))))
