"""The JAX functions that are looked for, each with its mark and guesses at its arguments."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from unjax.ops.jax_call import JaxCall
from unjax.passes.jax_calls import guesses as g
from unjax.passes.jax_calls.guesses import FLAG, OMIT, UNLESS, A, B, C, D, Guess, either
from unjax.passes.jax_calls.sites import Site

Route = tuple[tuple[str, int], ...]


class Row(NamedTuple):
    function: str
    label: str  # Of the site's last equation: see `sites.label_of`.
    routes: tuple[Route, ...]  # To each operand, if the site is more than one call.
    most_results: int
    args: tuple[Guess, ...]
    keywords: dict[str, Guess]
    only_tagged: bool = False  # Elsewhere the call is inlined, which simplifies further.

    def calls(self, site: Site) -> Iterator[JaxCall]:
        if not site.operands or not 0 < len(site.results) <= self.most_results:
            return
        guesses = [*self.args, *self.keywords.values()]
        if not all(list(guess(site)) for guess in guesses if guess in (A, B, C, D)):
            return
        for values in product(*(guess(site) for guess in guesses)):
            given = [value is not OMIT for value in values[: len(self.args)]]
            if given == sorted(given, reverse=True):
                pairs = zip(self.keywords, values[len(given) :])
                keywords = tuple((key, value) for key, value in pairs if value is not OMIT)
                yield JaxCall(self.function, values[: sum(given)], keywords, site.mapped)


def _row(
    function: str, /, *args: Guess, named: str = "", via: str = "", results: int = 1, **kw: Guess
) -> Row:
    """A call has the function's name unless `named` says otherwise.

    `via` is for a function that leaves no call behind. For each operand it lists the steps back
    from the result: "add:1 exp" is the input of the `exp` that is the second input of an `add`.
    """
    routes = tuple(tuple(map(_step, route.split())) for route in via.split(",") if route)
    label = routes[0][0][0] if routes else f"{named or function.rpartition('.')[2]}()"
    return Row(function, label, routes, results, args, kw)


def _step(text: str) -> tuple[str, int]:
    label, _, position = text.partition(":")
    return label, int(position or 0)


def _each(module: str, names: str, *args: Guess, results: int = 1, **kw: Guess) -> list[Row]:
    return [
        _row(f"{module}.{name}", *args, named="", via="", results=results, **kw)
        for name in names.split()
    ]


_LAST, _ALL = g.reduced_axes(-1), g.reduced_axes()
_FLOAT, _INTEGER, _SHAPE = g.dtype(), g.dtype("i"), g.sample_shape()
_LOWER = g.stated("lower", "triangular_solve", default=False)

_NEURAL = [
    *_each("jax.nn", "relu relu6 silu softplus log_sigmoid mish selu soft_sign log1mexp", A),
    *_each("jax.nn", "hard_sigmoid hard_silu hard_tanh sparse_plus sparse_sigmoid", A),
    *_each("jax.nn", "elu celu leaky_relu squareplus", A, g.optional(1)),
    *_each("jax.nn", "softmax log_softmax", A, axis=_LAST, where=g.optional(1)),
    _row("jax.nn.softmax", A, via="div exp sub", axis=_LAST),
    _row("jax.nn.logsumexp", A, axis=_ALL, keepdims=g.keepdims),
    _row("jax.nn.logsumexp", A, via="add log abs reduce_sum exp sub", axis=_ALL),
    _row(
        "jax.nn.logsumexp",
        A,
        via="add log abs broadcast_in_dim reduce_sum exp sub",
        axis=_ALL,
        keepdims=g.keepdims,
    ),
    _row("jax.nn.gelu", A, via="mul:1 mul:1 add:1 tanh mul:1 add"),
    _row("jax.nn.gelu", A, via="mul:1 erfc mul neg", approximate=either(False)),
    _row("jax.nn.glu", A, axis=g.changed_axis()),
    _row("jax.nn.standardize", A, axis=_LAST, epsilon=g.optional(1)),
    _row("jax.nn.one_hot", A, g.size(-1), dtype=_FLOAT),
]

_RANDOM = [
    *_each("jax.random", "normal gumbel exponential cauchy laplace", A, _SHAPE, dtype=_FLOAT),
    *_each("jax.random", "logistic maxwell", A, _SHAPE, dtype=_FLOAT),
    *_each("jax.random", "gamma loggamma chisquare pareto t", A, B, _SHAPE, dtype=_FLOAT),
    *_each("jax.random", "rayleigh wald lognormal", A, B, _SHAPE, dtype=_FLOAT),
    *_each("jax.random", "truncated_normal beta f binomial", A, B, C, _SHAPE, dtype=_FLOAT),
    *_each("jax.random", "poisson geometric", A, B, _SHAPE, dtype=_INTEGER),
    _row("jax.random.loggamma", A, B, _SHAPE, named="gamma", dtype=_FLOAT),
    _row(
        "jax.random.uniform",
        A,
        _SHAPE,
        dtype=_FLOAT,
        minval=g.operand(1, 0),
        maxval=g.operand(2, 1),
    ),
    _row("jax.random.randint", A, g.shape, B, C, dtype=_INTEGER),
    _row("jax.random.rademacher", A, _SHAPE, dtype=_INTEGER),
    _row("jax.random.bernoulli", A, B, _SHAPE),
    _row("jax.random.triangular", A, B, C, D, _SHAPE, dtype=_FLOAT),
    _row("jax.random.dirichlet", A, B, g.sample_shape(1), dtype=_FLOAT),
    _row("jax.random.multivariate_normal", A, B, C, g.sample_shape(1), dtype=_FLOAT),
    _row("jax.random.permutation", A, g.first_size, via="shuffle()"),
    _row("jax.random.permutation", A, B, via="take():1 shuffle(), take()", axis=g.any_axis(0, 1)),
    _row("jax.random.permutation", A, B, named="shuffle"),
    _row(
        "jax.random.categorical",
        A,
        B,
        via="argmax add gumbel(), argmax add:1 broadcast_in_dim",
        shape=g.shape,
    ),
    _row("jax.random.categorical", A, B, via="argmax add gumbel(), argmax add:1", axis=_LAST),
]

_ARRAYS = [
    _row("//", A, B, named="floor_divide"),
    _row("%", A, B, named="remainder"),
    # Recent releases scale the two parts of a complex number by a real one.
    _row("*", A, B, via="complex mul real, complex mul:1"),
    _row("*", A, B, via="complex mul, complex mul:1 real"),
    _row("/", A, B, via="complex div real, complex div:1"),
    *_each("jnp", "isinf signbit sinc trunc i0 angle arccosh", A),
    *_each("jnp", "logaddexp logaddexp2 hypot copysign heaviside fmax fmin fmod", A, B),
    *_each("jnp", "gcd lcm kron polyval digitize", A, B),
    *_each("jnp", "isclose allclose", A, B, g.optional(2), g.optional(3)),
    _row("jnp.divmod", A, B, results=2),
    _row("jnp.nan_to_num", A),
    _row("jnp.clip", A, B, C),
    _row("jnp.clip", A, min=B),
    _row("jnp.clip", A, max=B),
    _row("jnp.round", A, g.decimals),
    *_each("jnp", "var std nanvar nanstd", A, axis=_ALL, ddof=g.operand(1, 0), keepdims=g.keepdims),
    *_each("jnp", "nansum nanmean nanmax nanmin ptp", A, axis=_ALL, keepdims=g.keepdims),
    *_each("jnp", "median nanmedian", A, axis=g.any_axis(None), keepdims=g.keepdims),
    *_each("jnp", "quantile percentile", A, B, axis=g.any_axis(None)),
    _row("jnp.argsort", A, axis=g.any_axis(), descending=FLAG, dtype=g.dtype("i")),
    _row("jnp.searchsorted", A, B, side=either(OMIT, "right")),
    _row("jnp.interp", A, B, C),
    _row("jnp.take", A, B, axis=g.any_axis(None), mode=g.stated("mode", "gather", default="fill")),
    _row(
        "jnp.take_along_axis",
        A,
        B,
        axis=lambda site: range(site.types[0].ndim)[::-1],
        mode=g.stated("mode", "gather", default="fill"),
    ),
    _row("jnp.roll", A, g.part(g.rolled, 0), named="roll_static", axis=g.part(g.rolled, 1)),
    _row("jnp.roll", A, B, named="roll_dynamic", axis=g.any_axis(None)),
    _row("jnp.pad", A, g.pad_width, mode=either("edge", "reflect", "wrap", "symmetric")),
    _row("jnp.diff", A, n=g.shrinkage, axis=g.changed_axis()),
    *_each("jnp", "tril triu trace", A, g.offset),
    *_each("jnp", "diag diagonal", A, g.diagonal_offset),
    _row("jnp.cross", A, B),
    *_each("jnp", "cov corrcoef", A, rowvar=UNLESS),
    *_each("jnp", "convolve correlate", A, B, mode=either("full", "same", "valid")),
    _row("jnp.trapezoid", A, g.optional(1)),
    *_each("jnp", "linspace geomspace", A, B, g.first_size, endpoint=UNLESS, dtype=_FLOAT),
]

_SPECIAL = [
    *_each("jax.scipy.special", "logit ndtr ndtri log_ndtr expi erfcx gammasgn", A),
    *_each("jax.scipy.special", "xlogy xlog1py zeta poch expn", A, B),
]

_LINEAR = [
    *_each("jnp.linalg", "inv det pinv eigvals", A),
    _row("jnp.linalg.solve", A, B),
    _row("jnp.linalg.slogdet", A, results=2),
    _row("jnp.linalg.cholesky", A, upper=FLAG),
    _row("jnp.linalg.eigh", A, results=2, UPLO=either(OMIT, "U")),
    _row("jnp.linalg.eigvalsh", A, UPLO=either(OMIT, "U")),
    _row("jnp.linalg.qr", A, results=2, mode=either(OMIT, "complete", "r")),
    _row(
        "jnp.linalg.svd",
        A,
        results=3,
        full_matrices=g.stated("full_matrices", "svd", default=True),
        compute_uv=g.stated("compute_uv", "svd", default=True),
    ),
    _row(
        "jnp.linalg.norm",
        A,
        ord=either(OMIT, 1, float("inf"), 2),
        axis=_ALL,
        keepdims=g.keepdims,
    ),
    _row("jnp.linalg.matrix_power", A, either(2, 3, 4, -1, 5, 6, 8)),
    *_each("jax.scipy.linalg", "expm sqrtm", A),
    _row("jax.scipy.linalg.cholesky", A, lower=FLAG),
    _row("jax.scipy.linalg.cho_solve", g.together(A, either(True, False)), B),
    _row("jax.scipy.linalg.lu_factor", A, results=2),
    _row("jax.scipy.linalg.lu", A, results=3),
    _row("jax.scipy.linalg.lu_solve", g.together(A, B), C, trans=either(OMIT, 1, 2)),
    _row("jax.scipy.linalg.solve", A, B, assume_a=either(OMIT, "pos"), lower=FLAG),
    _row(
        "jax.scipy.linalg.solve_triangular",
        A,
        B,
        trans=lambda site: (1, 2) if any(site.stated("transpose_a")) else (OMIT,),
        lower=_LOWER,
        unit_diagonal=g.stated("unit_diagonal", default=False),
    ),
    _row("jax.scipy.linalg.block_diag", A, B, g.optional(2), g.optional(3)),
]

_TAGGED = [_row("jnp.where", A, B, C)._replace(only_tagged=True)]


def _by_label(rows: list[Row]) -> dict[str, list[Row]]:
    found: dict[str, list[Row]] = {}
    for row in rows:
        found.setdefault(row.label, []).append(row)
    return found


ROWS = _by_label([*_NEURAL, *_RANDOM, *_ARRAYS, *_SPECIAL, *_LINEAR, *_TAGGED])
