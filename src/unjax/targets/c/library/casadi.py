"""Writes the symbols that `casadi.external` loads.

Each function is a member from one vector of doubles to another. Those are the nonzeros of its
inputs and of its outputs, end to end.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from unjax.errors import UnjaxError
from unjax.ir import Function, Sparsity
from unjax.loops.memory.plan import ALIGNMENT
from unjax.targets.c.library.names import own_symbols
from unjax.targets.c.library.whole import Entry, Library
from unjax.targets.c.naming import function_name, string_literal
from unjax.targets.c.wrapping import wrapped_items

_HELPERS = (
    "",
    "_n_in",
    "_n_out",
    "_name_in",
    "_name_out",
    "_sparsity_in",
    "_sparsity_out",
    "_work",
)
_DERIVATIVES = ("", "jac_", "jac_jac_", "adj1_", "jac_adj1_")
_KEPT_BY_CASADI = ("null", "jac", "hess")
_SHARED = """\
/* For casadi.external. A pattern is its rows and columns, and then 1 if it is dense, or else the
 * start of each column and the row of each nonzero. */

{patterns}
static size_t {prefix}_nonzeros(const long long *pattern) {{
    return (size_t)(pattern[2] == 1 ? pattern[0] * pattern[1] : pattern[2 + pattern[1]]);
}}

/* An argument that is left out counts as zeros. */
static void {prefix}_read(const double **arg, const long long *const *patterns, double *to) {{
    for (; *patterns; patterns++, arg++) {{
        const size_t count = {prefix}_nonzeros(*patterns);
        for (size_t i = 0; i < count; i++) to[i] = *arg ? (*arg)[i] : 0;
        to += count;
    }}
}}

static void {prefix}_write(double **res, const long long *const *patterns, const double *from) {{
    for (; *patterns; patterns++, res++) {{
        const size_t count = {prefix}_nonzeros(*patterns);
        if (*res) memcpy(*res, from, count * sizeof(double));
        from += count;
    }}
}}

#ifdef __cplusplus
extern "C" {{
#endif

{functions}
#ifdef __cplusplus
}}
#endif
"""
_FUNCTION = """\
{tables}
long long {name}_n_in(void) {{ return {inputs}; }}
long long {name}_n_out(void) {{ return {outputs}; }}
const char *{name}_name_in(long long i) {{ return {own}_input_names[i]; }}
const char *{name}_name_out(long long i) {{ return {own}_output_names[i]; }}
const long long *{name}_sparsity_in(long long i) {{ return {own}_inputs[i]; }}
const long long *{name}_sparsity_out(long long i) {{ return {own}_outputs[i]; }}
{dependence}
int {name}_work(long long *arg, long long *res, long long *iw, long long *w) {{
    if (arg) *arg = {inputs};
    if (res) *res = {outputs};
    if (iw) *iw = 0;
    if (w) *w = {work};
    return 0;
}}

int {name}(const double **arg, double **res, long long *iw, double *w, int mem) {{
    double *const results = w + {given};
    char *workspace = (char *)(results + {computed});
    workspace += (0 - (uintptr_t)workspace) % {alignment};
    (void)iw, (void)mem;
    {prefix}_read(arg, {own}_inputs, w);
{call};
    if (status == 0) {prefix}_write(res, {own}_outputs, results);
    return status;
}}
"""
_DEPENDENCE = "const long long *jac_sparsity_{name}(long long i) {{ return {own}_blocks[i]; }}\n"


class Port(NamedTuple):
    """An input or an output, which to CasADi is a matrix."""

    name: str
    pattern: Sparsity


class External(NamedTuple):
    name: str
    function: Function
    inputs: Sequence[Port]
    outputs: Sequence[Port]
    # For each output and each input, which of their nonzeros depend on which. Empty if not known.
    dependence: Sequence[Sparsity] = ()

    @property
    def key(self) -> str:
        """That of its member."""
        return f"casadi_{self.name}"

    @property
    def entry(self) -> Entry:
        return Entry(self.function, is_public=False)


def require_free_names(library: str, keys: Iterable[str]) -> None:
    """CasADi looks for a function under its bare key, and for its derivatives under `jac_key`."""
    owners = dict.fromkeys(own_symbols(library, keys := list(keys)), f"a symbol of {library}")
    for key in keys:
        if function_name(key) != key or key in _KEPT_BY_CASADI or key.startswith(f"{library}_"):
            raise UnjaxError(
                f"for CasADi the key {key!r} is itself a symbol, and C, CasADi or the library has "
                f"a use for that name. Choose another key, such as {f'my_{key}'!r}."
            )
        names = [prefix + key for prefix in _DERIVATIVES]
        symbols = [*(x + y for x in names for y in _HELPERS), *(f"jac_sparsity_{x}" for x in names)]
        for symbol in symbols:
            if symbol in owners:
                raise UnjaxError(
                    f"for CasADi the key {key!r} needs the symbol {symbol}, which is "
                    f"{owners[symbol]}. Choose another key."
                )
            owners[symbol] = f"one that the key {key!r} needs"


def exports(library: Library, externals: Sequence[External]) -> str:
    """The text for the end of the library's source."""
    writer = _Writer(library)
    functions = "\n".join(map(writer.function, externals))
    patterns = "\n".join(
        _table(f"long long {name}", map(str, numbers)) for numbers, name in writer.patterns.items()
    )
    return _SHARED.format(prefix=writer.prefix, patterns=patterns + "\n", functions=functions)


class _Writer:
    def __init__(self, library: Library) -> None:
        self._library = library
        self.prefix = library.names.fresh(f"{library.name}_external")
        self.patterns: dict[tuple[int, ...], str] = {}

    def _pattern(self, x: Sparsity) -> str:
        is_dense = 0 < len(x.indices) == x.shape[0] * x.shape[1]
        numbers = (*x.shape, *([1] if is_dense else [*x.indptr.tolist(), *x.indices.tolist()]))
        return self.patterns.setdefault(numbers, f"{self.prefix}_pattern{len(self.patterns) + 1}")

    def _tables(self, own: str, external: External) -> Iterator[str]:
        for side, ports in (("input", external.inputs), ("output", external.outputs)):
            names = [string_literal(x.name) for x in ports]
            yield _table(f"char *const {own}_{side}_names", [*names, "NULL"])
            patterns = [self._pattern(x.pattern) for x in ports]
            yield _table(f"long long *const {own}_{side}s", [*patterns, "NULL"])
        if external.dependence:
            yield _table(f"long long *const {own}_blocks", map(self._pattern, external.dependence))

    def function(self, external: External) -> str:
        member, name = self._library.members[external.key], external.name
        own, needs = f"{self.prefix}_{name}", member.interface.memory_needs()
        given, computed = member.inputs[0].size, member.outputs[0].size
        workspace = max(needs.workspace, needs.small_workspace) + ALIGNMENT
        return _FUNCTION.format(
            name=name,
            own=own,
            prefix=self.prefix,
            tables="\n".join([*self._tables(own, external), ""]),
            inputs=len(external.inputs),
            outputs=len(external.outputs),
            dependence=_DEPENDENCE.format(name=name, own=own) * bool(external.dependence),
            given=given,
            computed=computed,
            work=given + computed + -(-workspace // 8),
            alignment=ALIGNMENT,
            call=member.call(["w"], ["results"], "workspace", before="    const int status = "),
        )


def _table(declared: str, items: Iterable[str]) -> str:
    lines = wrapped_items(items, "    ")
    return "\n".join([f"static const {declared}[] = {{", *lines, "};"])
