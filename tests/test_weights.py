"""Weights under their own paths: in the source, and in a file that every target loads."""

import functools
import json
import shutil
import subprocess
import sys

import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax.traverse_util import flatten_dict
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import unjax
from tests.calling.ways import import_nnx
from tests.support import (
    assert_lint_free,
    assert_same,
    every_target,
    import_file,
    on_targets,
    python_targets,
)
from tests.targets.c.loading import Library

pytestmark = pytest.mark.filterwarnings("error::unjax.UnjaxWarning")
X = np.float32([1, -2, 3, 0.5])


def random(seed, *shape):
    return jnp.asarray(np.random.default_rng(seed).normal(size=shape), jnp.float32)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "model.safetensors"


def shipped(program, target, file):
    """The saved function, with the weights of the file. It has `load_weights`."""
    source = file.with_name("shipped.c" if target == "c" else "shipped.py")
    program.save(source, target, weights=file, name="shipped")
    if target != "c":
        assert_lint_free(source.read_text())
        return import_file(source).shipped
    library = Library(source, "shipped")
    library.load_weights(file)
    return library


def tree(seed):
    layers = [{"w": random(seed + i, 4, 4), "b": random(seed + i + 9, 4) * seed} for i in range(2)]
    return {"layers": layers, "scale": random(seed)}


def forward(params, x):
    for layer in params["layers"]:
        x = jnp.tanh(x @ layer["w"].T + layer["b"]) * (1 + params["scale"])
    return x


KEYS = ["layers.0.b", "layers.0.w", "layers.1.b", "layers.1.w", "scale"]
GLOBAL = None


def by_global(params):
    global GLOBAL
    GLOBAL = params
    return lambda x: forward(GLOBAL, x)


def in_a_loop(params):
    return lambda x: jax.lax.fori_loop(0, 2, lambda _, x: jax.jit(lambda: forward(params, x))(), x)


class Plain:
    def __init__(self, params):
        self.params = params

    def predict(self, x):
        return forward(self.params, x)


class Frozen(eqx.Module):
    layers: list
    scale: jax.Array

    def __call__(self, x):
        return self.run(x)

    def run(self, x):
        return forward(vars(self), x)


HOLDERS = {
    "partial": lambda params: functools.partial(forward, params),
    "keyword": lambda params: functools.partial(lambda x, p: forward(p, x), p=params),
    "closure": lambda params: lambda x: forward(params, x),
    "default": lambda params: lambda x, p=params: forward(p, x),
    "global": by_global,
    "numpy": lambda params: functools.partial(forward, jax.tree.map(np.asarray, params)),
    "jit": lambda params: jax.jit(lambda x: forward(params, x)),
    "grad": lambda params: jax.grad(lambda x: forward(params, x).sum()),
    "loop": in_a_loop,
    "method": lambda params: Plain(params).predict,
    "module": lambda params: Frozen(**params),
    "module's method": lambda params: functools.partial(lambda f, x: f(x), Frozen(**params).run),
    "jitted method": lambda params: jax.jit(Plain(params).predict),
    "bound": lambda params: Frozen(**params).run,
    "filter_jit": lambda params: eqx.filter_jit(Frozen(**params)),
    "pytree partial": lambda params: jax.tree_util.Partial(forward, params),
}


@every_target
@pytest.mark.parametrize("holder", HOLDERS)
def test_another_checkpoint_can_be_swapped_in(holder, target, file):
    fn = HOLDERS[holder](tree(0))  # Its biases are all equal, and its scale is a scalar.
    expected = fn(X)
    function = shipped(unjax.trace(fn, X), target, file)
    assert sorted(load_file(file)) == KEYS
    assert_same([function(X), fn(X)], [expected] * 2)
    other = file.with_name("other.safetensors")
    save_file(dict(zip(KEYS, map(np.asarray, jax.tree.leaves(tree(1))))), other)
    function.load_weights(other)
    assert_same(function(X), HOLDERS[holder](tree(1))(X))


class Block(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(4)(nn.LayerNorm()(nn.Dense(20)(x)))


def linen():
    model = nn.Sequential([Block(), Block()])
    return model, model.init(jax.random.key(0), X)


def test_keys_are_the_paths_of_each_library(file):
    def keys(fn):
        program, before = unjax.trace(fn, X), fn(X)
        assert_same([shipped(program, "numpy", file)(X), fn(X)], [before] * 2, 1e-4)
        return set(load_file(file))

    model, variables = linen()
    paths = set(flatten_dict(variables, sep="."))
    assert "params.layers_1.Dense_0.kernel" in paths
    assert keys(functools.partial(model.apply, variables)) == keys(model.bind(variables)) == paths
    mlp = eqx.nn.MLP(4, 2, 3, 1, key=jax.random.key(0))
    assert keys(mlp) == {f"layers.{i}.{name}" for i in (0, 1) for name in ("weight", "bias")}
    nnx = import_nnx()
    rngs = nnx.Rngs(0)
    first, last = (nnx.Linear(4, 4, rngs=rngs) for _ in range(2))
    last.kernel = first.kernel
    model = nnx.Sequential(first, nnx.Dropout(0.5, deterministic=True, rngs=rngs), last)

    def through_jit(model, x):
        graph, state = nnx.split(model)
        return jax.jit(lambda state: nnx.merge(graph, state)(x))(state)

    tied = {"layers.0.kernel", "layers.0.bias", "layers.2.bias"}
    assert keys(model) == keys(functools.partial(through_jit, model)) == tied


@every_target
def test_constants_are_named_by_their_paths(target):
    model, variables = linen()
    source = unjax.trace(functools.partial(model.apply, variables), X).source(target).lower()
    assert "params_layers_1_dense_0_kernel" in source
    if target != "c":  # The biases are equal, and C keeps one of them.
        assert "params_layers_0_dense_0_bias" in source and "params_layers_1_dense_0_bias" in source


def test_several_pytrees_are_told_apart_by_their_variables(file):
    encoder, decoder, mean = tree(1), tree(2), random(3, 4)
    first = encoder["layers"][0]["b"]

    def fn(x):
        return forward(decoder, forward(encoder, x - mean)) + first

    assert_same(shipped(unjax.trace(fn, X), "numpy", file)(X), fn(X))
    paths = {f"{name}.{key}" for name in ("encoder", "decoder") for key in KEYS}
    assert set(load_file(file)) == paths | {"mean"}


def test_variables_of_one_name_are_told_apart(file):
    def dense(w):
        return lambda x: x @ w

    def keys(fn):
        assert_same(shipped(unjax.trace(fn, X), "numpy", file)(X), fn(X))
        return sorted(load_file(file))

    layers = [dense(random(seed, 4, 4)) for seed in range(2)]
    assert keys(lambda x: layers[1](layers[0](x))) == ["layers.0.w", "layers.1.w"]
    assert keys(lambda x: layers[0](x)) == ["w"]
    first = by_global(tree(1))
    assert keys(functools.partial(lambda GLOBAL, x: forward(GLOBAL, first(x)), GLOBAL)) == KEYS


@every_target
def test_a_checkpoint_may_have_the_parts_that_the_function_does_not_read(target, file):
    params = tree(1) | {"head": {"w": random(0, 3)}}
    function = shipped(unjax.trace(functools.partial(jax.jit(forward), params), X), target, file)
    stored = load_file(file)
    assert sorted(stored) == KEYS
    save_file(stored | {"head.w": X}, file)
    function.load_weights(file)
    save_file(stored | {"header.w": X}, file)
    with pytest.raises(ValueError, match=r"header\.w"):
        function.load_weights(file)


def with_header(data, edit):
    size = int.from_bytes(data[:8], "little")
    header = json.dumps(edit(json.loads(data[8 : 8 + size])), indent=1).encode()
    header += b" " * (-len(header) % 8)
    return len(header).to_bytes(8, "little") + header + data[8 + size :]


def overlapping(header):
    return header | {"layers.0.b": header["layers.1.b"]}


@on_targets("jax", "numpy", "c")
def test_a_wrong_or_damaged_file_is_refused_and_changes_nothing(target, file):
    fn = functools.partial(forward, tree(1))
    function, stored, data = (
        shipped(unjax.trace(fn, X), target, file),
        load_file(file),
        file.read_bytes(),
    )
    wrong = file.with_name("wrong.safetensors")
    for arrays, message in [
        ({key: stored[key] for key in KEYS[1:]}, r"lacks layers\.0\.b"),
        (stored | {"layers.2.b": X}, r"layers\.2\.b"),
        (stored | {"layers.0.b": X[None]}, r"layers\.0\.b is F32\[1,4\], not F32\[4\]"),
        (stored | {"scale": np.zeros((), jnp.bfloat16)}, r"scale is BF16\[\], not F32\[\]"),
    ]:
        save_file(arrays, wrong)
        with pytest.raises(ValueError, match=message):
            function.load_weights(wrong)
    save_file(stored, wrong, {"unjax_format_version": "12"})
    with pytest.raises(ValueError, match="newer unjax"):
        function.load_weights(wrong)
    pointer = b"version https://git-lfs.github.com/spec/v1\n"
    damaged = [b"", data[:5], data[:40], data[:-1], data + b"\0", pointer]
    for content in [*damaged, data.replace(b"{", b"[", 1), with_header(data, overlapping)]:
        wrong.write_bytes(content)
        with pytest.raises(ValueError, match="damaged"):
            function.load_weights(wrong)
    assert_same(function(X), fn(X))


@every_target
def test_any_name_and_any_dtype_of_the_format(target, file):
    names = ['a"b\\', "*/ ??/ é\n", "\U0001f600", "int", "INT", "0", "x.y", "z" * 60]
    dtypes = ["bool", "int8", "uint16", "int32", "float16", "bfloat16", "complex64", "float32"]
    params = {name: jnp.asarray([1, 0, 3, 4], dtype) for name, dtype in zip(names, dtypes)}

    def fn(x):
        return sum(jnp.abs(w * 1).astype(jnp.float32) * x for w in params.values())

    function = shipped(unjax.trace(fn, X), target, file)
    assert set(load_file(file)) == set(names)
    file.write_bytes(with_header(file.read_bytes(), dict))  # Another writer, which escapes them.
    function.load_weights(file)
    assert_same(function(X), fn(X))


@python_targets
def test_wide_weights_stay_wide(target, file):
    with jax.enable_x64(True):
        w = jnp.asarray([0.1, 0.2, 0.3, 0.4])
        program, expected = unjax.trace(lambda x: x * w, X), X * w
    assert_same(shipped(program, target, file)(X), expected, 0)


def test_saved_jax_takes_the_weights_as_arguments_and_can_be_transformed(file):
    params = {"w": random(0, 4, 100)}

    def fn(x, index, scale=2.0):
        return (x @ params["w"])[index] * scale

    function = shipped(unjax.trace(fn, X, index=3), "jax", file)
    assert_same(jax.jit(jax.grad(function))(X, 5), jax.grad(fn)(X, 5))
    assert "%arg0: tensor<4x100xf32>" in function.lower(X, 1).as_text()


def test_the_files_can_move_together_and_need_no_jax(tmp_path):
    fn = functools.partial(forward, tree(1))
    for folder in ("a/code", "a/data"):
        (tmp_path / folder).mkdir(parents=True)
    program = unjax.trace(fn, X)
    program.save(tmp_path / "a/code/far.py", "numpy", weights=tmp_path / "a/data/w.safetensors")
    program.save(tmp_path / "a/code/near.py", "numpy", weights="w.safetensors")
    shutil.move(tmp_path / "a", tmp_path / "b")
    script = (
        "import sys; sys.modules['jax'] = sys.modules['unjax'] = None; sys.path += ['b/code']; "
        f"import far, near; print(*far.forward({X.tolist()}), *near.forward({X.tolist()}))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    assert_same(np.float32(printed.split()), np.tile(fn(X), 2))


def test_the_file_is_versioned_and_repeatable_and_only_ours_is_replaced(file):
    program = unjax.trace(functools.partial(forward, tree(1)), X)
    shipped(program, "numpy", file)
    data, stored = file.read_bytes(), load_file(file)
    shipped(program, "c", file)
    assert file.read_bytes() == data
    with safe_open(file, "numpy") as opened:
        metadata = opened.metadata()
    assert metadata["unjax_format_version"].startswith("1+")
    for kept in (None, metadata):
        save_file(stored | {"layers.0.b": X}, file, kept)
        with pytest.raises(unjax.UnjaxError, match="unjax did not write that file"):
            program.save(file.with_name("new.py"), weights=file)
        assert_same(load_file(file)["layers.0.b"], X)
    assert not file.with_name("new.py").exists()


def test_the_weights_are_those_of_the_trace(file):
    holder = Plain(tree(1))
    program, expected = unjax.trace(holder.predict, X), holder.predict(X)
    holder.params["scale"] = later = jnp.float32(7)
    assert_same(shipped(program, "numpy", file)(X), expected)
    assert holder.params["scale"] is later


def test_a_function_that_has_changed_is_refused(file):
    w, power = random(0, 4), 2
    program = unjax.trace(lambda x: (x * w) ** power, X)
    power = 3
    with pytest.raises(unjax.UnjaxError, match="no longer computes what was traced"):
        shipped(program, "numpy", file)


def test_an_array_whose_values_are_needed_stays_in_the_code(file):
    params, sizes = {"w": random(0, 4), "variance": np.float32([1, 4, 9, 16])}, np.int32([4])

    def fn(x):
        return x[: int(sizes[0])] * params["w"] / np.sqrt(params["variance"])

    with pytest.warns(unjax.UnjaxWarning, match="the weights file lacks variance: the function"):
        function = shipped(unjax.trace(fn, X), "numpy", file)
    assert_same(function(X), fn(X))
    save_file(load_file(file) | {"variance": X}, file)
    with pytest.raises(ValueError, match="the model has no variance"):
        function.load_weights(file)


def test_what_a_swap_could_get_wrong_warns(file):
    w, times = random(0, 4), np.float64([1e9, 1e9 + 1, 1e9 + 2, 1e9 + 3])
    hidden = iter([w] * 9)
    with pytest.warns(unjax.UnjaxWarning, match="also holds a constant that equals w"):
        shipped(unjax.trace(lambda x: x * w + next(hidden), X), "numpy", file)
    with pytest.warns(unjax.UnjaxWarning, match="has times in 32 bits"):
        shipped(unjax.trace(lambda x: x * (times - times[0]), X), "numpy", file)


@every_target
def test_the_constants_of_a_jaxpr_are_numbered(target, file):
    w = random(0, 4, 4)
    function = shipped(unjax.from_jaxpr(jax.make_jaxpr(lambda x: x @ w)(X)), target, file)
    assert_same([function(X), load_file(file)["constants.0"]], [X @ w, w])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "w.safetensors"}, r"holds no weights.*functools\.partial"),
        ({"weights": "w.npz"}, r"path of a \.safetensors file"),
        ({"name": "my model"}, "cannot name a function.*'my_model'"),
    ],
)
def test_wrong_options_are_refused(options, message, tmp_path):
    with pytest.raises(unjax.UnjaxError, match=message):
        unjax.trace(forward, tree(1), X).save(tmp_path / "f.py", **options)
    assert list(tmp_path.iterdir()) == []


def test_embedding_megabytes_in_c_warns_before_the_work(file):
    w = random(0, 4, 300_000)
    program = unjax.trace(lambda x: x @ w, X)
    with pytest.raises(unjax.UnjaxWarning, match=r"5 MB of constants.*weights="):
        program.source("c")
    shipped(program, "c", file)
    assert file.with_name("shipped.c").stat().st_size < 50_000
