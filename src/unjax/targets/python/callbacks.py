"""Python functions that a program calls while it runs: imported by name, or left as hooks."""

import string
from collections.abc import Sequence

from unjax.ir import Atom
from unjax.ops.effect import Arguments, Callback
from unjax.source.expr import (
    Constant,
    Expr,
    Name,
    dict_of,
    keyword,
    starred,
)
from unjax.source.link import Import
from unjax.source.names import is_identifier
from unjax.source.statements import Docstring, FunctionDef, Statement, assign, raising
from unjax.targets.python.results import built
from unjax.targets.python.writer import Module, Writer


def callback_name(module: Module, callback: Callback, place: str) -> Expr:
    if callback.module == "numpy":
        return module.lib("np").attr(callback.name)
    # In memory the function itself is at hand, whatever has become of its module.
    if callback.module is not None and not module.in_memory:
        return module.imported(Import(callback.module, callback.name))
    # Nothing shows that two callbacks of a text are the same function.
    key = id(callback if callback.function is None else callback.function.value)
    return module.once(("hook", key), lambda: _hook(module, callback, place))


def _hook(module: Module, callback: Callback, place: str) -> Expr:
    name = module.global_name(callback.name.strip("_"), "callback")
    advice = f"assign your function to `{name.text}` in the generated module"
    error = module.lib("NotImplementedError")(Constant(f"a callback was reached: {advice}"))
    body: list[Statement] = [
        Docstring(["A hook for a callback that cannot be imported."]),
        raising(error),
    ]
    params = [starred(Name("args")), starred(Name("kwargs"), double=True)]
    module.preamble.append(FunctionDef(name, params, body))
    if module.in_memory and callback.function is not None:
        module.live[name.text] = callback.function.value
    else:
        where = f"{place}: " if place else ""
        module.warn(
            f"{where}the callback {callback.name} cannot be imported, so it is a hook that raises "
            f"if it is reached. To supply it, {advice}."
        )
    return name


def passed(
    writer: Writer, arguments: Arguments, operands: Sequence[Atom], copy: Expr | None = None
) -> list[Expr]:
    """The positional arguments and then the keywords, for a call.

    `copy` is for a function that may keep or change an array which the program goes on to use.
    """
    texts = dict(arguments.texts)
    values = (writer.call(copy, x) if copy else writer.value(x) for x in operands)
    count = arguments.tree.leaf_count
    leaves = (Constant(texts[at]) if at in texts else next(values) for at in range(count))
    positional, named = arguments.tree.children
    found = [built(writer.module, child, leaves) for child in positional.children]
    for key, child in zip(named.keys, named.children):
        found.append(keyword_of(key, built(writer.module, child, leaves)))
    return found


def keyword_of(key: str, value: Expr) -> Expr:
    if is_identifier(key):
        return keyword(key, value)
    return starred(dict_of([(Constant(key), value)]), double=True)


def field_count(fmt: str) -> int:
    """With no replacement fields, JAX prints the arguments after the text."""
    fields = [field for _, field, _, _ in string.Formatter().parse(fmt)]
    return len(fields) - fields.count(None) if fields and fields[0] is not None else 0


def messages_of(module: Module, messages: Sequence[str]) -> Expr:
    """A list of error messages. Several are long together, so they go to the top of the module."""
    if len(messages) == 1:
        return module.literal(list(messages))

    def define() -> Expr:
        name = module.global_name("MESSAGES")
        module.preamble.append(assign(name, module.literal(list(messages))))
        return name

    return module.once(("messages", messages), define)
