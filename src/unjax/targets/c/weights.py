"""Writes the struct of a program's weights, and the function that fills it from a file's bytes."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from unjax.errors import UnjaxError
from unjax.ir import Const, Weights
from unjax.read.weights import stored_type
from unjax.targets.c.macros import Macros, Numbered, layers_among
from unjax.targets.c.naming import Names, string_literal
from unjax.targets.c.runtime import c_type
from unjax.targets.c.wrapping import wrapped_call, wrapped_items

_SPARSEST = 16  # A layer has an entry for each number up to its own, so there may be gaps.
_MESSAGE_SIZE = 256  # UJ_TEXT_SIZE of the runtime, which a name must not fill.

_DECLARATIONS = """\
/* The weights. Each field is named after its key in the file; that of a layer is an array. */
typedef struct {{
{fields}
}} {struct};

#define {macro} {message_size}

/* Points each field at its array in the bytes of a .safetensors file, read or mapped. It allocates
 * and copies nothing, so the bytes must outlive the struct. Align them to 8, as malloc and mmap do.
 *
 * Returns 0 on success, 1 for a damaged file, 2 for one with other names, shapes or dtypes, and 3
 * for bytes that this machine cannot use where they are. Then the struct is unchanged, and the
 * message, which is NULL or has room for {macro} bytes, says why.
 */
{signature};
"""
_DEFINITION = """\
{macros}{signature} {{
    static const uj_weight expected[] = {{
{table}
    }};
    static const char *const unused[] = {{
{unused}
    }};
    const uj_model model = {{expected, {count}, unused}};
    const void *found[{count}];
    const int status = uj_find_weights(&model, bytes, size, found, message);
    if (status != 0) return status;
    for (size_t i = 0; i < {count}; i++)
        memcpy((char *)weights + expected[i].field, &found[i], sizeof found[i]);
    return 0;
}}
"""


class Field(NamedTuple):
    """Where a weight is in the struct. That of a numbered layer is in an array."""

    name: str
    layer: Numbered | None = None

    def __str__(self) -> str:
        return self.name if self.layer is None else f"{self.name}[{self.layer.number}]"


def _fields(weights: Sequence[Const]) -> list[Field]:
    names, arrays = Names(), dict[int, str]()
    layers = layers_among({x.name or "": x.type.plain() for x in weights})

    def field(key: str) -> Field:
        layer = layers.get(key)
        if layer is None or max(layer.group.keys) > _SPARSEST * len(layer.group.keys):
            return Field(names.fresh(key, "weight", whole=True))
        if id(layer.group) not in arrays:
            hint = f"{layer.group.before}_{layer.group.after}"
            arrays[id(layer.group)] = names.fresh(hint, "weight", whole=True)
        return Field(arrays[id(layer.group)], layer)

    return [field(x.name or "") for x in weights]


class WeightsStruct:
    def __init__(self, weights: Weights, function: str) -> None:
        self._weights, self._function = weights, function.rstrip("_")
        self.name, self.loader = f"{self._function}_weights", f"{self._function}_load_weights"
        self.fields = _fields(weights.arrays)
        for name in (*(x.name or "" for x in weights.arrays), *weights.unused):
            if len(name.encode()) >= _MESSAGE_SIZE - 1 or re.search("[\0\1]", name):
                raise UnjaxError(
                    f"C cannot load a weight named {name!r}. Give it a plain name of at most "
                    f"{_MESSAGE_SIZE - 2} bytes."
                )

    def _signature(self) -> str:
        parameters = [f"{self.name} *weights", "const void *bytes", "size_t size", "char *message"]
        return wrapped_call(f"int {self.loader}", parameters)

    def declarations(self) -> str:
        fields: dict[str, str] = {}
        for field, weight in zip(self.fields, self._weights.arrays):
            length = f"[{max(field.layer.group.keys) + 1}]" if field.layer else ""
            declared = f"const {c_type(weight.type.dtype)} *{field.name}{length}"
            fields[field.name] = f"    {declared}; /* {weight.type} */"
        return _DECLARATIONS.format(
            fields="\n".join(fields.values()),
            struct=self.name,
            macro=f"{self._function.upper()}_MESSAGE_SIZE",
            message_size=_MESSAGE_SIZE,
            signature=self._signature(),
        )

    def definition(self) -> str:
        pairs = zip(self._weights.arrays, self.fields)
        ordered = sorted(pairs, key=lambda pair: (pair[0].name or "").encode())
        unused = (f"        {string_literal(x)}," for x in self._weights.unused)
        macros = Macros(self.name)
        rows = macros.by_layer((field.layer, self._row(weight, field)) for weight, field in ordered)
        return _DEFINITION.format(
            macros="".join(f"{x}\n" for x in macros.definitions()),
            signature=self._signature(),
            table="\n".join(wrapped_items(rows, " " * 8)),
            unused="\n".join([*unused, "        NULL,"]),
            count=len(ordered),
        )

    def _row(self, weight: Const, field: Field) -> str:
        name, place, type = string_literal(weight.name or ""), field.name, weight.type
        if field.layer is not None:
            before, after = map(string_literal, field.layer.group[:2])
            name, place = f"{before} #N {after}", f"{place}[N]"
        sizes = f"{type.nbytes}, {type.dtype.numpy.alignment}, offsetof({self.name}, {place})"
        return f'{{{name}, "{stored_type(type)}", {sizes}}}'
