"""JAX's private state is used in `read/live/internals.py` and nowhere else."""

import ast
from pathlib import Path

import pytest

import unjax

PACKAGE = Path(unjax.__file__).parent
INTERNALS = PACKAGE / "read/live/internals.py"
NAMED_TUPLE_API = {"_asdict", "_fields", "_make", "_replace"}
FUNCTION_STATE = {"__closure__", "__globals__", "getclosurevars"}
# These look into the user's functions, not into JAX's.
READ_USER_FUNCTIONS = {"read/live/slots.py", "read/static.py", "runtime/static.py"}


def own_attributes(tree):
    """The names that a module defines, such as those of its methods and `self._x`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            yield node.name
        elif isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
            yield node.target.id
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value) == "self":
            yield node.attr


def attribute_read_by(node):
    match node:
        case ast.Attribute(value=ast.Call(func=ast.Name(id="super"))):
            return ""
        case ast.Attribute():
            return node.attr
        case ast.Call(func=function, args=[_, ast.Constant(value=str(name)), *_]):
            is_lookup = ast.unparse(function).endswith(("getattr", "hasattr", "getattr_static"))
            return name if is_lookup else ""
    return ""


def private_uses(source, allowed=()):
    tree = ast.parse(source)
    allowed = {*allowed, *NAMED_TUPLE_API, *own_attributes(tree)}
    for node in ast.walk(tree):
        name = attribute_read_by(node)
        is_private = name in FUNCTION_STATE or (name.startswith("_") and not name.endswith("__"))
        if is_private and name not in allowed:
            yield name
    yield from (x for x in ("jax._src", "import _src", "debug_info._replace") if x in source)


def test_private_state_is_used_in_one_file():
    found = {}
    for path in set(PACKAGE.rglob("*.py")) - {INTERNALS}:
        name = path.relative_to(PACKAGE).as_posix()
        allowed = FUNCTION_STATE if name in READ_USER_FUNCTIONS else ()
        if uses := list(private_uses(path.read_text(encoding="utf-8"), allowed)):
            found[name] = uses
    assert not found


@pytest.mark.parametrize(
    "source",
    [
        "error._metadata",
        "getattr(traced, '_params', {})",
        "hasattr(dtype, '_impl')",
        "from jax._src import core",
        "mlir.register_lowering.__globals__",
        "inspect.getclosurevars(rule)",
        "jaxpr.debug_info._replace(result_paths=None)",
    ],
)
def test_the_scan_finds(source):
    assert list(private_uses(source))
