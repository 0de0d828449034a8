"""Types, constants and operands in JAX source.

Every generated value has exactly its type in the IR, whether or not 64-bit mode is on. So a Python
number stands bare only beside an array that gives it its type.
"""

from collections.abc import Sequence

from unjax.errors import CannotExpress
from unjax.ir import Atom, Const, DType, Shape, Type, Var, dtypes
from unjax.source.expr import Constant, Expr
from unjax.targets.python.spelling import bare_number, broadcasting
from unjax.targets.python.writer import Module, Writer

_MOST_INLINE_NUMBERS = 4


def dtype_expr(module: Module, dtype: DType) -> Expr:
    if dtype is dtypes.BOOL:
        return module.lib("jnp.bool_")
    if dtype is dtypes.FLOAT0:
        return module.lib("jax.dtypes.float0")
    if dtype.kind == "k":
        return module.lib("jax.random.key_dtype")(Constant(dtype.key_impl))
    if dtype.kind == "t":
        raise CannotExpress("a token has no dtype")
    return module.lib(f"jnp.{dtype.name}")


def unless_default(writer: Writer, dtype: DType, default: DType = dtypes.F64) -> DType | None:
    """A dtype argument that may be left out, if the function turns on 64-bit mode."""
    return None if writer.module.x64 and dtype is default else dtype


def key_impl(dtype: DType) -> str:
    """Always given, since `jax_default_prng_impl` can change the default."""
    return dtype.key_impl


def typed_constant(module: Module, constant: Const) -> Expr:
    dtype, constants = constant.type.dtype, module.constants
    if dtype.kind == "t":
        return module.lib("lax.create_token")()
    if dtype is dtypes.FLOAT0:
        return module.lib("np.zeros")(module.literal(constant.type.shape), module.literal(dtype))
    storage = dtypes.from_numpy(dtype.numpy)
    if number := constants.number(constant):
        return module.literal(dtype)(number)
    if not constant.name and (lists := constants.numbers(constant, _MOST_INLINE_NUMBERS)):
        array = module.lib("jnp.array")(lists, module.literal(storage))
    else:
        array = module.lib("jnp.asarray")(constants.stored(constant))
    if dtype.kind == "k":
        return module.lib("jax.random.wrap_key_data")(array, impl=Constant(key_impl(dtype)))
    return array


def beside_array(writer: Writer, atom: Atom) -> Expr:
    """A value whose type something else states: a constant may be a number or a NumPy array."""
    if isinstance(atom, Var):
        return writer.value(atom)
    is_stored = atom.name or atom.type.size > _MOST_INLINE_NUMBERS
    if atom.type.shape and is_stored and atom.type.dtype.kind in "biufc":
        return writer.module.constants.stored(atom)
    return bare_number(writer, atom) or writer.value(atom)


def promoted(writer: Writer, atoms: Sequence[Atom]) -> list[Expr]:
    """Operands of one dtype for an operator or a `jax.numpy` function."""
    has_variable = Var in map(type, atoms)
    return [
        beside_array(writer, atom) if has_variable or position else writer.value(atom)
        for position, atom in enumerate(atoms)
    ]


def broadcast_operands(writer: Writer, atoms: Sequence[Atom]) -> list[Expr]:
    exprs = promoted(writer, atoms)
    has_new_axes = len(exprs) > 1 and "None" in "".join([expr.text for expr in exprs])
    return broadcasting(exprs, atoms) if has_new_axes else exprs


def at_shape(writer: Writer, atom: Atom, shape: Shape) -> Expr:
    """For the `lax` functions that do not broadcast."""
    if atom.type.shape == shape:
        return writer.value(atom)
    return writer.call("jnp.broadcast_to", atom, shape)


def shape_argument(type: Type) -> int | Shape:
    return type.shape[0] if type.ndim == 1 else type.shape


def unless(value: object, default: object) -> object:
    """For a keyword that need not be given when it has its default."""
    return None if value == default else value
