"""Writes the struct of a program's weights, and the function that fills it from a file's bytes."""

import re

from unjax.errors import UnjaxError
from unjax.ir import Const, Weights
from unjax.read.weights import stored_type
from unjax.targets.c.naming import Names, string_literal
from unjax.targets.c.runtime import c_type
from unjax.targets.c.wrapping import wrapped_call

_MESSAGE_SIZE = 256  # UJ_TEXT_SIZE of the runtime, which a name must not fill.

_DECLARATIONS = """\
/* The weights. Each field is named after its key in the file. */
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
{signature} {{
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
{assignments}
    return 0;
}}
"""


class WeightsStruct:
    def __init__(self, weights: Weights, function: str) -> None:
        self._weights, self._function = weights, function.rstrip("_")
        self.name, self.loader = f"{self._function}_weights", f"{self._function}_load_weights"
        names = Names()
        self.fields = [names.fresh(x.name or "", "weight", whole=True) for x in weights.arrays]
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
        fields = (
            f"    const {c_type(x.type.dtype)} *{field}; /* {x.type} */"
            for field, x in zip(self.fields, self._weights.arrays)
        )
        return _DECLARATIONS.format(
            fields="\n".join(fields),
            struct=self.name,
            macro=f"{self._function.upper()}_MESSAGE_SIZE",
            message_size=_MESSAGE_SIZE,
            signature=self._signature(),
        )

    def definition(self) -> str:
        pairs = zip(self._weights.arrays, self.fields)
        ordered = sorted(pairs, key=lambda pair: (pair[0].name or "").encode())
        unused = (f"        {string_literal(x)}," for x in self._weights.unused)
        return _DEFINITION.format(
            signature=self._signature(),
            table="\n".join(f"        {{{_row(x)}}}," for x, _ in ordered),
            unused="\n".join([*unused, "        NULL,"]),
            count=len(ordered),
            assignments="\n".join(
                f"    weights->{field} = (const {c_type(x.type.dtype)} *)found[{at}];"
                for at, (x, field) in enumerate(ordered)
            ),
        )


def _row(weight: Const) -> str:
    name, type = string_literal(weight.name or ""), weight.type
    return f'{name}, "{stored_type(type)}", {type.nbytes}, {type.dtype.numpy.alignment}'
