"""Writes the C functions that test a call's sizes, and that give the size of its workspace."""

from collections.abc import Iterator

from unjax.ir.sizes import terms_of
from unjax.ir.sizes.forms import form_of
from unjax.ir.sizes.terms import envelope
from unjax.targets.c.interface import Interface
from unjax.targets.c.naming import Names
from unjax.targets.c.sizes import BROKEN_CONSTRAINT, TOO_LARGE, SizeVariables
from unjax.targets.c.wrapping import wrapped_call
from unjax.targets.c.writer import Writer

_LARGEST_TERM = "0x1p52f"  # So a sum of a thousand of them fits in 64 bits.
_OPPOSITE = {"<=": ">", ">=": "<", "==": "!="}


def size_functions(interface: Interface, prefix: str) -> list[str]:
    if not interface.sizes:
        return []
    tests, workspace = _writer(interface, is_tested=False), _writer(interface, is_tested=True)
    for conditions, status in _tests(interface, tests):
        if conditions:
            tests.line(f"if ({' || '.join(conditions)}) return {status};")
    tests.line("return 0;")
    total = workspace.text.formula(form_of(terms_of(interface.schedule.memory.workspace_bytes)))
    spare_bytes = interface.schedule.memory.spare_bytes
    spare = f" + UJ_SPARE_BYTES({spare_bytes})" * bool(spare_bytes)
    workspace.line(f"if ({_status(interface)}) return SIZE_MAX;")
    workspace.line(f"return (size_t)({total}){spare};")
    heads = (
        wrapped_call(f"static int {interface.size_test}", interface.size_parameters),
        interface.workspace_signature("UJ_INLINE " if prefix else ""),
    )
    return ["\n".join([f"{x} {{", *y.lines, "}\n"]) for x, y in zip(heads, (tests, workspace))]


def entry_test(interface: Interface) -> list[str]:
    status = interface.names.fresh("status")
    return [f"const int {status} = {_status(interface)};", f"if ({status}) return {status};"]


def _status(interface: Interface) -> str:
    return f"{interface.size_test}({', '.join(interface.size_names.values())})"


def _writer(interface: Interface, is_tested: bool) -> Writer:
    names, sizes = interface.size_names, SizeVariables(interface.sizes, is_tested)
    writer = Writer(interface.schedule, Names(interface.size_test, *names.values()), sizes)
    writer.named |= {sizes.parameters[size]: name for size, name in names.items()}
    return writer


def _tests(interface: Interface, writer: Writer) -> Iterator[tuple[list[str], int]]:
    """The conditions for refusing a call, with their status. None overflows after those before."""
    names, limits = interface.size_names, interface.schedule.limits
    text = writer.text.formula
    yield [f"{name} < 1" for name in names.values()], BROKEN_CONSTRAINT
    yield [f"{name} > INT32_MAX" for name in names.values()], TOO_LARGE
    reaches = envelope([*limits.reaches, *interface.sizes.margins])
    factors = (
        [f"{n}.0f", *(text(x.name) for x in monomial)] for monomial, n in reaches if monomial
    )
    yield [f"{' * '.join(x)} > {_LARGEST_TERM}" for x in factors], TOO_LARGE
    for left, comparison, right, _ in interface.sizes.constraints:
        yield [f"{text(left)} {_OPPOSITE[comparison]} {text(right)}"], BROKEN_CONSTRAINT
    yield [f"{text(form_of(terms_of(x)))} > INT32_MAX" for x in limits.narrow], TOO_LARGE
    # Only where `size_t` is narrower than 64 bits can this one still fail.
    memory = interface.schedule.memory
    workspace = text(form_of(terms_of(memory.workspace_bytes + memory.spare_bytes)))
    if not workspace.isdigit():
        yield [f"(uint64_t)({workspace}) >= SIZE_MAX"], TOO_LARGE
