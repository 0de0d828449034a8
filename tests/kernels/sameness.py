"""Whether two traces have the same kernels, judged from JAX's own jaxprs and apart from unjax.

A kernel is described by its effects in order, each with the tree of equations that gives its
operands. So it does not matter where a pure equation stands, nor in which `jit`, nor in what order
a body lists the values that it closes over.
"""

import hashlib
import re
import warnings

import jax
import numpy as np
from jax.extend.core import jaxprs_in_params
from jax.interpreters.partial_eval import dce_jaxpr

import unjax
from tests.support import saved_function

KERNELS = ("pallas_call", "mpmd_map", "core_map")
# What only says where something was written, or is told by the operands.
IGNORED = {
    *("debug_info", "ft_in", "ft_out", "num_consts", "num_carry", "cond_nconsts", "body_nconsts"),
    *("linear", "which_linear", "is_initialized", "weak_type", "sharding", "out_sharding"),
    *("preferred_element_type", "mgpu_fn"),
}
SLICE = r"CustomNode\(Slice\[\((\d+), (\d+), 1\)\], \[None, None\]\)"
FROM_ZERO = (
    r"CustomNode\(NDIndexer\[\(PyTreeDef\(\(((?:0:\d+,? ?)*)\)\), "
    r"\(([\d, ]*)\), \(\)\)\], \[\]\),? ?"
)
STATEFUL = ("prng_random_bits", "random_bits", "get_barrier_semaphore", "get_global")


def kernels_of(jaxpr):
    """A description of each kernel, as a list of lines."""
    found = []
    for eqn in getattr(jaxpr, "jaxpr", jaxpr).eqns:
        if eqn.primitive.name in KERNELS:
            lines = []
            describe(eqn, [text(var.aval) for var in eqn.invars], lines)
            found.append(lines)
        else:
            found += [x for inner in jaxprs_in_params(eqn.params) for x in kernels_of(inner)]
    return sorted(found)


def text(value):
    plain = re.sub(r"<object object at \w+>|'?unnamed\d+'?", "unnamed", repr(value))
    return re.sub(r", weak_type=True|~", "", plain)


def digest(*parts):
    return hashlib.sha1(repr(parts).encode()).hexdigest()[:8]


def run(jaxpr, args, lines):
    jaxpr = getattr(jaxpr, "jaxpr", jaxpr)
    variables = [*jaxpr.constvars, *jaxpr.invars]
    jaxpr = jaxpr.replace(eqns=live_equations(jaxpr))
    values = dict(zip(variables, args))
    for at, var in enumerate(variables[len(args) :]):
        values[var] = f"own{len(lines)}.{at}"
        lines.append(f"takes {text(var.aval)} {text(vars_of(var.aval))}")

    def value(atom):
        return (
            text(np.asarray(atom.val, atom.aval.dtype).tolist())
            if hasattr(atom, "val")
            else values[atom]
        )

    for eqn in jaxpr.eqns:
        values.update(zip(eqn.outvars, describe(eqn, list(map(value, eqn.invars)), lines)))
    return list(map(value, jaxpr.outvars))


def live_equations(jaxpr):
    closed = jaxpr.replace(constvars=[], invars=[*jaxpr.constvars, *jaxpr.invars])
    return dce_jaxpr(closed, [True] * len(jaxpr.outvars), instantiate=True)[0].eqns


def vars_of(aval):
    dtype = getattr(aval.inner_aval, "dtype", None) if hasattr(aval, "inner_aval") else None
    return getattr(dtype, "__dict__", None), aval.layout if "TMEM" in type(aval).__name__ else None


def describe(eqn, args, lines):
    name = eqn.primitive.name
    params = {key: x for key, x in eqn.params.items() if key not in IGNORED}
    if name in ("jit", "closed_call", "custom_jvp_call"):
        return run(next(iter(jaxprs_in_params(params))), args, lines)
    if name == "convert_element_type" and eqn.invars[0].aval.dtype == params["new_dtype"]:
        return args
    if name == "broadcast_to":
        rank, shape = eqn.invars[0].aval.ndim, params["shape"]
        name = "broadcast_in_dim"
        params["broadcast_dimensions"] = tuple(range(len(shape) - rank, len(shape)))
    inner = []
    if name in BODIES:
        args, results = BODIES[name](
            eqn, params, args, lines if eqn.effects or name in KERNELS else inner
        )
        if results is not None:
            return results
    line = f"{name} {text(sorted(without_whole_views(params).items()))} {args} {inner}"
    if name == "get":
        line += str(len(lines))
    elif name != "axis_index" and (eqn.effects or name in (*STATEFUL, *KERNELS) or not eqn.outvars):
        lines.append(line)
        line += str(len(lines))
    return [digest(line, at, text(var.aval)) for at, var in enumerate(eqn.outvars)]


def without_whole_views(params):
    def plain(value):
        found = re.sub(SLICE, r"\1:\2", text(value))
        found = re.sub(FROM_ZERO, lambda x: "" if x[1].replace("0:", "") == x[2] else x[0], found)
        return re.sub(r", ?\)", ")", found)

    return {key: plain(x) if "tree" in key else x for key, x in params.items()}


def carried(jaxpr, held, count, lines):
    depth = sum(x.startswith("loop") for x in lines)
    return run(jaxpr, [*held, *(f"carry{depth}.{at}" for at in range(count))], lines)


def scan(eqn, params, args, lines):
    old = "num_consts" in eqn.params
    count = eqn.params["num_consts"] if old else len(eqn.params["ft_in"].unpack()[0])
    lines.append("loop")
    results = carried(params.pop("jaxpr"), args[:count], len(args) - count, lines)
    return [args[count:], results], None


def loop(eqn, params, args, lines):
    first, second = eqn.params["cond_nconsts"], eqn.params["body_nconsts"]
    state = args[first + second :]
    lines.append("loop")
    test = carried(params.pop("cond_jaxpr"), args[:first], len(state), lines)
    step = carried(params.pop("body_jaxpr"), args[first : first + second], len(state), lines)
    return [state, test, step], None


def cond(eqn, params, args, lines):
    results = []
    for branch in params.pop("branches"):
        lines.append("branch")
        results.append(run(branch, args[1:], lines))
    return [args[0], results], None


def scoped(eqn, params, args, lines):
    return [run(params.pop("jaxpr"), args, lines)], None


def run_state(eqn, params, args, lines):
    jaxpr = params.pop("jaxpr")
    inner, eqns = dict(zip(jaxpr.invars, args)), list(jaxpr.eqns)
    held = {x for x, y in zip(jaxpr.invars, eqn.invars) if hasattr(y.aval, "inner_aval")}
    read = []
    while eqns and eqns[0].primitive.name == "get" and eqns[0].invars[0] not in held:
        read.append(eqns.pop(0))
    held |= {x.invars[0] for x in read}
    body = jaxpr.replace(eqns=eqns, invars=[*jaxpr.invars, *(x.outvars[0] for x in read)])
    run(body, [*args, *(inner[x.invars[0]] for x in read)], lines)
    lines.append(f"state {[text(x.aval) for x in jaxpr.invars if x not in held]}")
    return None, [x if y in held else digest(x, len(lines)) for x, y in zip(args, jaxpr.invars)]


def parallel_loop(eqn, params, args, lines):
    *bounds, held, carry = params.pop("tree").unflatten(args)
    return [bounds, carry, carried(params.pop("jaxpr"), held, len(carry) + 1, lines)], None


def on_mesh(eqn, params, args, lines):
    for jaxpr in params.pop("jaxprs", None) or [params.pop("jaxpr")]:
        run(jaxpr, args, lines)
    return sorted(args), None


def pallas_call(eqn, params, args, lines):
    grid, jaxpr = params.pop("grid_mapping"), params.pop("jaxpr")
    lines.append(
        f"{jaxpr.debug_info.func_name.strip('_')} {grid.grid} {grid.grid_names} {grid.vmapped_dims}"
    )
    for each in grid.block_mappings:
        indices = run(each.index_map_jaxpr, [], lines)
        block = each.ref_aval if getattr(each, "transforms", ()) else each.block_aval
        lines.append(text((each.block_shape, block, each.pipeline_mode, indices)))
    run(jaxpr, [], lines)
    return args, None


BODIES = {
    "scan": scan,
    "while": loop,
    "cond": cond,
    "run_scoped": scoped,
    "run_state": run_state,
    "parallel_loop": parallel_loop,
    "mpmd_map": on_mesh,
    "core_map": on_mesh,
    "pallas_call": pallas_call,
}


def traced(fn, *args):
    return jax.jit(fn).trace(*args)


def assert_round_trips(fn, *args, platform=None):
    """The saved output has the same kernels, and lowers for the platform."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", unjax.UnjaxWarning)
        generated = saved_function(unjax.trace(fn, *args))
    before, after = traced(fn, *args), traced(generated, *args)
    kernels = kernels_of(before.jaxpr)
    assert kernels and kernels_of(after.jaxpr) == kernels
    if platform is not None:
        after.lower(lowering_platforms=(platform,))
    return generated
