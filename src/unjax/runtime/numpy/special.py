"""Special functions. The error functions need NumPy alone; the others are SciPy's."""

import math
from collections.abc import Sequence

import numpy as np

from unjax.runtime.numpy.aliases import Array


def horner(x: Array, coefficients: Sequence[float]) -> Array:
    """A polynomial, highest power first, in the precision of x."""
    result = x * coefficients[0] + coefficients[1]
    for coefficient in coefficients[2:]:
        result *= x
        result += coefficient
    return result


def erf_f32(x: Array) -> Array:
    """The rational approximation that XLA uses."""
    numerator = (2.29050659e-4, 3.40829101e-3, 5.09556951e-2, 0.185208322, 1.12837914)
    denominator = (-1.1791603e-7, 2.35479665e-5, 1.01796253e-3, 1.40704702e-2, 0.110985052)
    denominator_tail = (0.497469251, 1.0)
    square = x * x
    ratio = x * horner(square, numerator) / horner(square, denominator + denominator_tail)
    return np.where(np.abs(x) >= 3.8325069, np.sign(x), np.clip(ratio, -1, 1))


def erfc_f32(x: Array) -> Array:
    """t * exp(p(t) - x**2), where p is a polynomial fitted in t = 2 / (2 + |x|)."""
    upper = (0.148791156, -0.701847274, 1.20616955, -0.761984208, -0.0259946703)
    lower = (-0.027512098, 0.0443623456, 0.384606367, 0.998868407, -1.26545952)
    size = np.abs(x, dtype=np.float64)
    t = 2 / (2 + size)
    tail = t * np.exp(horner(t, upper + lower) - size * size)
    return np.where(x < 0, 2 - tail, tail).astype(np.float32)


def erf_f64(x: Array) -> Array:
    return np.vectorize(math.erf, otypes=[np.float64])(x)


def erfc_f64(x: Array) -> Array:
    return np.vectorize(math.erfc, otypes=[np.float64])(x)


def erf_inv_f32(x: Array) -> Array:
    """The approximation of M. Giles, as in XLA, so that normal samples agree with JAX's."""
    # fmt: off
    center = (2.81022636e-08, 3.43273939e-07, -3.5233877e-06, -4.39150654e-06, 0.00021858087,
              -0.00125372503, -0.00417768164, 0.246640727, 1.50140941)
    tail = (-0.000200214257, 0.000100950558, 0.00134934322, -0.00367342844, 0.00573950773,
            -0.0076224613, 0.00943887047, 1.00167406, 2.83297682)
    # fmt: on
    w = -np.log((1 - x) * (1 + x))
    slope = np.where(w < 5, horner(w - 2.5, center), horner(np.sqrt(w) - 3, tail))
    return x * np.where(np.abs(x) == 1, np.inf, slope)


def erf_inv_f64(x: Array) -> Array:
    """The approximation of M. Giles, as in XLA, so that normal samples agree with JAX's."""
    # fmt: off
    center = (-3.64441206401782e-21, -1.6850591381820166e-19, 1.28584807152564e-18,
              1.1157877678025181e-17, -1.333171662854621e-16, 2.0972767875968562e-17,
              6.637638134358324e-15, -4.054566272975207e-14, -8.151934197605472e-14,
              2.6335093153082323e-12, -1.2975133253453532e-11, -5.415412054294628e-11,
              1.0512122733215323e-09, -4.112633980346984e-09, -2.9070369957882005e-08,
              4.2347877827932404e-07, -1.3654692000834679e-06, -1.3882523362786469e-05,
              0.00018673420803405714, -0.000740702534166267, -0.006033670871430149,
              0.24015818242558962, 1.6536545626831027)
    middle = (2.2137376921775787e-09, 9.075656193888539e-08, -2.7517406297064545e-07,
              1.8239629214389228e-08, 1.5027403968909828e-06, -4.013867526981546e-06,
              2.9234449089955446e-06, 1.2475304481671779e-05, -4.7318229009055734e-05,
              6.828485145957318e-05, 2.4031110387097894e-05, -0.0003550375203628475,
              0.0009532893797373805, -0.0016882755560235047, 0.002491442096107851,
              -0.003751208507569241, 0.005370914553590064, 1.0052589676941592,
              3.0838856104922208)
    tail = (-2.7109920616438573e-11, -2.555641816996525e-10, 1.5076572693500548e-09,
            -3.789465440126737e-09, 7.61570120807834e-09, -1.496002662714924e-08,
            2.914795345090108e-08, -6.771199775845234e-08, 2.2900482228026655e-07,
            -9.9298272942317e-07, 4.526062597223154e-06, -1.968177810553167e-05,
            7.599527703001776e-05, -0.00021503011930044477, -0.00013871931833623122,
            1.0103004648645344, 4.849906401408584)
    # fmt: on
    w = -np.log((1 - x) * (1 + x))
    outer = np.where(w < 16, horner(np.sqrt(w) - 3.25, middle), horner(np.sqrt(w) - 5, tail))
    slope = np.where(w < 6.25, horner(w - 3.125, center), outer)
    return x * np.where(np.abs(x) == 1, np.inf, slope)


def lgamma(x: Array) -> Array:
    from scipy import special

    return np.where(np.isinf(x), np.inf, special.gammaln(x))


def digamma(x: Array) -> Array:
    from scipy import special

    return special.digamma(x)


def polygamma(order: Array, x: Array) -> Array:
    from scipy import special

    n = order.astype(np.float64)
    higher = (-1) ** (n + 1) * special.gamma(n + 1) * hurwitz_zeta(n + 1, x)
    value = np.where(n == 0, digamma(x), higher)
    return np.where((n >= 0) & (n == np.floor(n)), value, np.nan).astype(x.dtype)


def hurwitz_zeta(x: Array, q: Array) -> Array:
    from scipy import special

    pole = (q <= 0) & (q == np.floor(q)) & (x != 1)
    return np.where(pole, np.where(x % 2 == 0, np.inf, np.nan), special.zeta(x, q)).astype(x.dtype)


def igamma(a: Array, x: Array) -> Array:
    from scipy import special

    return special.gammainc(a, x)


def igammac(a: Array, x: Array) -> Array:
    from scipy import special

    return special.gammaincc(a, x)


def betainc(a: Array, b: Array, x: Array) -> Array:
    from scipy import special

    return special.betainc(a, b, x)


def bessel_i0e(x: Array) -> Array:
    from scipy import special

    return special.i0e(x)


def bessel_i1e(x: Array) -> Array:
    from scipy import special

    return np.copysign(special.i1e(x), x)
