"""Measures how many float32 operations the machine can do, and counts those of a program."""

import ctypes
import math
import os

from unjax.loops.lower.rules.products import product_sizes
from unjax.targets.c.build import build_library
from unjax.targets.c.runtime import link
from unjax.targets.c.waiting import brief_spinning

_STEPS = 1_000_000
_SUMS = 12  # Enough to keep the multipliers busy, and few enough for any set of registers.
_SOURCE = f"""\
volatile float unknown = 0.5f;
int multiply_and_add(void) {{
    UJ_OMP(omp parallel num_threads({os.cpu_count()}))
    {{
        const uj_vector_f32 factor = unknown + (uj_vector_f32){{0}};
        uj_vector_f32 sums[{_SUMS}], total = factor;
        for (int i = 0; i < {_SUMS}; i++) sums[i] = factor * (float)i;
        for (int step = 0; step < {_STEPS}; step++) {{
            UJ_UNROLL
            for (int i = 0; i < {_SUMS}; i++) sums[i] = sums[i] * factor + factor;
        }}
        for (int i = 0; i < {_SUMS}; i++) total += sums[i];
        for (size_t i = 0; i < UJ_LANES_f32; i++) unknown = total[i] > 0 ? 0.5f : 0.25f;
    }}
    return UJ_LANES_f32;
}}
"""


def peak_loop():
    """A function that only multiplies and adds on all cores, and the operations in one call."""
    with brief_spinning():
        run = build_library(link(_SOURCE) + _SOURCE).multiply_and_add
    run.restype = ctypes.c_int
    return run, 2 * run() * _SUMS * _STEPS * os.cpu_count()


def operations(block):
    """The multiplications and additions in a block's products and convolutions."""
    own = (x for x in block.eqns if x.op in ("dot_general", "conv_general_dilated"))
    inner = (x.attrs.get("length", 1) * operations(y) for x in block.eqns for y in x.blocks())
    return sum(2 * math.prod(product_sizes(x)) for x in own) + sum(inner)
