"""Pytrees as structs: their fields, their types and their names."""

import dataclasses
import functools
import pickle
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen

import unjax
from tests.calling.ways import import_nnx
from tests.targets.c.library.building import header_of, output_of, require_passing, saved


class Pose(NamedTuple):
    position: jax.Array
    R: jax.Array


class Twist(NamedTuple):
    position: jax.Array
    R: jax.Array


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class State:
    links: list
    time: jax.Array
    extras: dict
    name: str = dataclasses.field(default="arm", metadata={"static": True})


def start(scale):
    links = [Pose(scale * jnp.arange(3.0) + n, jnp.eye(2)) for n in range(2)]
    extras = {"steps": jnp.int32(0), "class": jnp.ones(2, bool), "a/b": (scale, jnp.zeros(0))}
    return State(links, jnp.float32(0), {**extras, "nothing": None})


def step(state, dt):
    links = [Pose(x.position[::-1] + dt, 2 * x.R) for x in state.links[::-1]]
    extras = {**state.extras, "steps": state.extras["steps"] + 1}
    return State(links, state.time + dt, extras), links[0].position.sum()


def test_state_is_a_struct_that_functions_share(tmp_path):
    programs = {
        "start": unjax.trace(start, 1.0),
        "step": unjax.trace(step, start(1.0), 0.5),
        "twist": unjax.trace(lambda pose: Twist(*pose), start(1.0).links[0]),
    }
    folder = saved(tmp_path, programs)
    header = header_of(folder)
    assert "{ float position[3]; float R[2][2]; } lib_pose;" in header
    assert "{ lib_pose links[2]; float time; lib_state_extras extras; } lib_state;" in header
    assert "lib_step(const lib_state *state, float dt, lib_state *new_state, float *" in header
    assert "typedef lib_pose lib_twist_result;" in header
    statements = """
        lib_state state;
        float total;
        lib_start(10, &state, &workspace);
        for (int i = 0; i < 3; i++) lib_step(&state, 0.5f, &state, &total, &workspace);
        printf("%g %g %g %g %d %d %g", state.links[0].position[0], state.links[1].R[1][1], total,
            state.time, (int)state.extras.steps, state.extras.class_[1], state.extras.a_b.item0);
    """
    assert output_of(folder, statements) == "22.5 8 37.5 1.5 3 1 10"
    require_passing(folder, 3, "g++")


def test_a_tuple_is_several_results_unless_a_function_takes_it(tmp_path):
    x, y = jnp.ones(2), jnp.ones(3)
    programs = {
        "start": unjax.trace(lambda: (x, y)),
        "step": unjax.trace(lambda carry: (carry[0] + 1, carry[1]), (x, y)),
        "other": unjax.trace(lambda *rest, **options: (rest[1], options["gain"]), x, y, gain=x),
    }
    header = header_of(saved(tmp_path, programs))
    assert "int lib_start(lib_carry *out, void *workspace);" in header
    assert "rest_0[2], const float rest_1[3], const float gain[2], float out0[3], float" in header


def test_a_list_of_like_containers_is_an_array(tmp_path):
    def descend(layers):
        return jax.tree.map(lambda x: x - 0.1, layers[::-1])

    program = unjax.trace(descend, [{"w": jnp.ones((2, 20)), "b": 1.0}] * 3)
    folder = saved(tmp_path, {"step": program, "step_0": program})
    expected = "lib_step(const lib_layers_item layers[3], lib_layers_item new_layers[3],"
    assert expected in header_of(folder)
    require_passing(folder, 2)


def test_names_that_c_has_taken(tmp_path):
    keys = ["I", "NAN", "std", "errno", "int", "_hidden", "lib_lib_state", "x y", "Dense_0", "7"]
    keys += ["θ", "Σ_x", "größe"]

    def f(lib_state, workspace, I, status, lib_f_flat):  # noqa: E741
        return jax.tree.map(lambda x: x[::-1] * I + workspace + status + lib_f_flat, lib_state)

    state = {key: jnp.arange(40.0) for key in keys}
    folder = saved(tmp_path, {"f": unjax.trace(f, state, 1.0, 2.0, 3.0, 4.0)})
    for field in ("I_", "NAN_", "std", "errno_", "int_", "_hidden", "x_y", "Dense_0", "item7"):
        assert f"float {field}[40];" in header_of(folder)
    assert "float theta[40];" in header_of(folder) and "float Sigma_x[40];" in header_of(folder)
    require_passing(folder, 1, "g++", ["-O0"])


def test_fields_that_would_be_one(tmp_path):
    program = unjax.trace(lambda x: 0, {"inner": {"a-b": 1.0, "a.b": 2.0}})
    with pytest.raises(unjax.UnjaxError, match=r"'a-b' and 'a.b' in inner of the argument x of"):
        saved(tmp_path, {"f": program})
    assert not (tmp_path / "lib").exists()


def count(model, x):
    model.calls[...] += 1
    model.history[...] = jnp.roll(model.history[...], 1)
    return model.linear(x)


def test_what_the_original_changes_is_updated_in_place(tmp_path):
    nnx = import_nnx()

    class Counter(nnx.Module):
        def __init__(self):
            self.linear = nnx.Linear(3, 3, rngs=nnx.Rngs(0))
            self.history, self.calls = nnx.Variable(jnp.arange(40.0)), nnx.Variable(jnp.int32(0))

    folder = saved(tmp_path, {"count": unjax.trace(count, Counter(), jnp.ones(3))})
    assert "int lib_count(lib_counter *model, const float x[3], float out[3]," in header_of(folder)
    statements = """
        static lib_counter model;
        float x[3] = {0};
        model.history[39] = 5, model.linear.bias[1] = 2;
        for (int i = 0; i < 3; i++) lib_count(&model, x, x, &workspace);
        printf("%d %g %g %g", (int)model.calls, model.history[2], model.history[3], x[1]);
    """
    assert output_of(folder, statements) == "3 5 0 2"
    require_passing(folder, 1)


def test_changed_state_that_is_also_the_result(tmp_path):
    def advance(state):
        state["h"] = 2 * state["h"][::-1]
        return state["h"]

    def whole(state):
        advance(state)
        return state

    programs = {f.__name__: unjax.trace(f, {"h": jnp.ones(2)}) for f in (advance, whole)}
    folder = saved(tmp_path, pickle.loads(pickle.dumps(programs)))
    statements = """
        lib_state state = {{1, 3}};
        float h[2];
        lib_advance(&state, h, &workspace);
        lib_whole(&state, &state, &workspace);
        printf("%g %g", h[0], state.h[0]);
    """
    assert output_of(folder, statements) == "6 4"
    require_passing(folder, 2)


def test_state_that_changes_its_structure_is_refused(tmp_path):
    def grow(state):
        state["more"] = state["x"] + 1

    with pytest.raises(unjax.UnjaxError, match=r"lib_grow changes .* state.more is new"):
        saved(tmp_path, {"grow": unjax.trace(grow, {"x": 1.0})})


def test_a_module_as_argument_and_gradient(tmp_path):
    model = eqx.nn.MLP(3, 3, 3, 2, key=jax.random.key(0))
    gradient = eqx.filter_grad(lambda model, x: model(x).sum())
    folder = saved(tmp_path, {"gradient": unjax.trace(gradient, model, jnp.ones(3))})
    assert "{ lib_linear layers[3]; } lib_mlp;" in header_of(folder)
    require_passing(folder, 1)


def documented(x):
    r"""Ends */ here, in m/s² by \theta ??/
    and goes on \
    #error not code
    """
    return x


class Network(linen.Module):
    """Our network."""

    def __call__(self, x):
        return x


def test_docstrings_are_comments(tmp_path):
    x = jnp.ones(2)
    programs = {
        "plain": pickle.loads(pickle.dumps(unjax.trace(jax.jit(functools.partial(documented)), x))),
        "network": unjax.trace(functools.partial(Network().apply, {}), x),
        "bare": unjax.trace(jax.jit(functools.partial(lambda x: x.sum())), np.ones(2, "f")),
    }
    folder = saved(tmp_path, programs)
    header = header_of(folder)
    assert r"/* Ends * / here, in m/s² by \theta ? ?/ * and goes on * #error not code" in header
    assert "/* Our network. * * out may be args_0. */ int lib_network(" in header
    assert "2 int lib_bare(" in header
    require_passing(folder, 3, flags=["-O0"])
