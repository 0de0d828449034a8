"""Breaks long lists of C parameters and values into lines."""

from collections.abc import Iterable, Sequence

WIDTH = 100


def wrapped_call(head: str, items: Sequence[str], indent: str = "") -> str:
    if len(line := f"{head}({', '.join(items)})") < WIDTH - 2:
        return line
    return f"{head}(\n" + "\n".join(wrapped_items(items, f"{indent}    ")) + ")"


def wrapped_items(items: Iterable[str], indent: str) -> list[str]:
    """Lines of items with commas between them, none of them broken."""
    lines: list[str] = []
    for item in items:
        if lines and len(lines[-1]) + len(item) < WIDTH - 4:
            lines[-1] += f" {item},"
        else:
            lines.append(f"{indent}{item},")
    return [*lines[:-1], *(line[:-1] for line in lines[-1:])]
