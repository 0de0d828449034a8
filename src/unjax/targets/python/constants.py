"""The arrays that a module holds: small ones as numbers, large ones as bytes."""

import base64
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from unjax.files import archive_bytes
from unjax.ir import Const, DType, Tree, Weights, dtypes
from unjax.source import literals
from unjax.source.expr import Constant, Expr, Name
from unjax.source.names import identifier
from unjax.source.statements import Comment, Statement, assign
from unjax.targets.python.namespace import Namespace

_MOST_BEFORE_PATTERN = 4  # Elements. More are written as `zeros` or `arange`, if they are that.
MOST_NUMBERS = 64  # In an array that is written out as numbers.
_MOST_EMBEDDED_BYTES = 1 << 18  # In a text that has no file beside it.


class Constants(ABC):
    suffix: str  # Of the file for the large ones.

    def __init__(self, module: Namespace) -> None:
        self._module = module
        # Two weights may well be equal, as fresh biases are, and each keeps its own name.
        self._names: dict[tuple[Const, str | None], Name] = {}
        self._tree: tuple[Name, Tree] | None = None
        self._weights: Sequence[Const] = ()  # Its leaves.
        self.names: set[str] = set()
        self._bare: dict[Const, Expr | None] = {}
        self.companions: dict[str, bytes] = {}  # By suffix, once it is rendered for a file.
        self.preset: dict[str, Any] = {}  # For a module in memory, before it runs.

    def number(self, constant: Const) -> Expr | None:
        """A scalar as a Python number, unless it has no exact one."""
        if constant not in self._bare:
            value, dtype = constant.value, constant.type.dtype
            exact = value.ndim == 0 and literals.has_literal(value, dtype)
            spelled = literals.number(value[()], dtype, self._module.special) if exact else None
            self._bare[constant] = spelled
        return self._bare[constant]

    def numbers(self, constant: Const, most: int) -> Expr | None:
        """An array as nested lists, if that is exact and takes at most this many numbers."""
        value, dtype = constant.value, constant.type.dtype
        if not 0 < value.size <= most or not literals.has_literal(value, dtype):
            return None
        return literals.nested_lists(value, dtype, self._module.special)

    def stored(self, constant: Const) -> Name:
        """An array at the top of the module. A key is its data."""
        key = constant, constant.name
        if key not in self._names:
            hint = identifier(constant.name or "", "constant").upper()
            self._names[key] = self._module.global_name(hint)
            self.names.add(self._names[key].text)
        return self._names[key]

    def stored_tree(self, tree: Tree, weights: Weights) -> Name:
        """Nested dictionaries of NumPy arrays, at the top of the module."""
        self._tree, self._weights = (self._module.global_name("WEIGHTS"), tree), weights.arrays
        return self._tree[0]

    def statements(self) -> list[Statement]:
        module = self._module
        sizes = (x.type.nbytes for x in (*self._weights, *(x for x, _ in self._names)))
        is_large = any(self._spelled(x) is None for x in self._weights)
        is_filed = module.options.stem is not None or sum(sizes) > _MOST_EMBEDDED_BYTES
        filed, tree = {}, []
        if self._tree and is_large and is_filed:
            filed = {f"{self._tree[0].text}.{x.name}": x for x in self._weights}
        elif self._tree:
            leaves = self._tree[1].build(map(self.stored, self._weights))
            tree = [assign(self._tree[0], module.literal(leaves))]
        held = {name.text: constant for (constant, _), name in self._names.items()}
        spelled = {name: self._spelled(constant) for name, constant in held.items()}
        large = {name: held[name] for name, expr in spelled.items() if expr is None}
        loading: list[Statement] = []
        if module.in_memory:
            self.preset = {name: self._live(x) for name, x in large.items()}
        elif not filed and module.options.stem is None and _size(large) <= _MOST_EMBEDDED_BYTES:
            spelled |= {name: self._embedded(x) for name, x in large.items()}
        elif large or filed:
            archive = module.global_name("ARRAYS")
            loading = self._load(archive, large | filed)
            for name, constant in large.items():
                spelled[name] = self._restored(archive.index(Constant(name)), constant)
            if self._tree and filed:
                tree = [assign(self._tree[0], self._nested(archive, self._tree[0]))]
        return [*loading, *(assign(Name(x), expr) for x, expr in spelled.items() if expr), *tree]

    def _nested(self, archive: Name, root: Name) -> Expr:
        narrow = {x.type.dtype for x in self._weights if not x.type.dtype.is_native}
        return self._module.helper("nested")(
            archive, Constant(root.text), *map(self._storage, narrow)
        )

    def _load(self, archive: Name, large: dict[str, Const]) -> list[Statement]:
        module = self._module
        if module.options.stem is None:
            path: Expr = Constant(f"{module.function.name}{self.suffix}")
            module.warn(
                f"the source reads {len(large)} constant arrays ({_size(large) / 1e6:.1f} MB) from "
                f"{path.text}, which only `save(path)`, or `-o FILE` on the command line, writes."
            )
        else:
            path = module.own_path().attr("with_suffix")(Constant(self.suffix))
            self.companions[self.suffix] = self._file_bytes(large)
        return [
            Comment("The large constants are in a file of their own."),
            assign(archive, self._opened(path)),
        ]

    def _bytes(self, constant: Const) -> Expr:
        text = base64.b64encode(constant.value.tobytes()).decode()
        return self._module.lib("b64decode")(Constant(text))

    @abstractmethod
    def _spelled(self, constant: Const) -> Expr | None:
        """A small array, from its numbers."""

    @abstractmethod
    def _embedded(self, constant: Const) -> Expr:
        """A larger one, from its bytes."""

    @abstractmethod
    def _storage(self, dtype: DType) -> Expr: ...

    @abstractmethod
    def _file_bytes(self, constants: dict[str, Const]) -> bytes: ...

    @abstractmethod
    def _opened(self, path: Expr) -> Expr:
        """The arrays of that file, by name."""

    @abstractmethod
    def _restored(self, raw: Expr, constant: Const) -> Expr:
        """One of those, with its own type."""

    @abstractmethod
    def _live(self, constant: Const) -> Any: ...


class NumpyConstants(Constants):
    suffix = ".npz"

    def _spelled(self, constant: Const) -> Expr | None:
        module, dtype = self._module, self._storage(constant.type.dtype)
        value = constant.value
        if value.size == 0:
            return module.lib("np.zeros")(module.literal(value.shape), dtype)
        lists = self.numbers(constant, MOST_NUMBERS)
        if lists and value.size > _MOST_BEFORE_PATTERN:
            if not any(value.tobytes()):
                shape = module.literal(value.shape if value.ndim > 1 else value.size)
                return module.lib("np.zeros")(shape, dtype)
            if value.dtype.kind in "iu" and value.tolist() == list(range(value.size)):
                return module.lib("np.arange")(module.literal(value.size), dtype=dtype)
        return lists and module.lib("np.array")(lists, dtype)

    def _storage(self, dtype: DType) -> Expr:
        stored = dtypes.from_numpy(dtype.numpy)
        if stored.is_native:
            return self._module.lib("np.bool_" if stored is dtypes.BOOL else f"np.{stored.name}")
        return self._module.literal(stored)

    def _restored(self, raw: Expr, constant: Const) -> Expr:
        dtype = constant.type.dtype
        return raw if dtype.is_native else raw.attr("view")(self._storage(dtype))

    def _embedded(self, constant: Const) -> Expr:
        module = self._module
        flat = module.lib("np.frombuffer")(
            self._bytes(constant), self._storage(constant.type.dtype)
        )
        return flat.attr("reshape")(module.literal(constant.value.shape))

    def _file_bytes(self, constants: dict[str, Const]) -> bytes:
        return archive_bytes({name: _portable(x) for name, x in constants.items()})

    def _opened(self, path: Expr) -> Expr:
        return self._module.lib("dict")(self._module.lib("np.load")(path))

    def _live(self, constant: Const) -> Any:
        view = constant.value.view()
        view.flags.writeable = False
        return view


def _size(constants: dict[str, Const]) -> int:
    return sum(constant.value.nbytes for constant in constants.values())


def _portable(constant: Const) -> NDArray[Any]:
    """An .npz cannot name the types of ml_dtypes, so it holds their bits."""
    value = constant.value
    return value if constant.type.dtype.is_native else value.view(f"u{value.itemsize}")
