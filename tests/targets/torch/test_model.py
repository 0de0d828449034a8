"""`class Model` and `compile("torch")`, as a user of PyTorch meets them."""

import copy
import functools
import json
import pickle
import subprocess
import sys

import flax.linen as linen
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from flax.traverse_util import flatten_dict
from jax import lax
from safetensors.numpy import load_file, save_file

import unjax
from benchmarks.applications import APPLICATIONS
from tests.cases import derivative, elementwise, indexing, linalg, normal, random, reduce, shape
from tests.support import as_numpy, assert_lint_free, assert_same, import_file
from unjax.runtime.torch.weights import Weights
from unjax.targets.torch.model import is_reserved

X = normal(3, 4)
TRAINING = """
import json, sys
sys.modules["jax"] = sys.modules["unjax"] = sys.modules["numpy"] = None
import torch
from safetensors.torch import load_file
from network import Model

model, data = Model(), load_file("data.safetensors")
optimizer, losses = torch.optim.SGD(model.parameters(), lr=0.05), []
for _ in range(20):
    optimizer.zero_grad()
    loss = ((model(data["x"]) - data["y"]) ** 2).mean()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
print(json.dumps(losses))
"""


@pytest.fixture
def saved(tmp_path):
    def save(program, **options):
        program.save(tmp_path / "network.py", "torch", **options)
        return import_file(tmp_path / "network.py")

    return save


@pytest.fixture(params=["saved", "compiled"])
def model_of(request, saved):
    return lambda x: saved(x).Model() if request.param == "saved" else x.compile("torch")


@pytest.mark.parametrize("name", ["transformer_forward", "residual_convnet", "lstm_sequence"])
def test_training_without_jax_follows_the_losses_of_jax(name, tmp_path):
    apply, (variables, x) = APPLICATIONS[name]()
    x = x[:, :32]
    unjax.trace(functools.partial(apply, variables), x).save(tmp_path / "network.py", "torch")
    y = 0.5 + normal(*jax.eval_shape(apply, variables, x).shape) / 4
    save_file({"x": np.array(x), "y": y}, tmp_path / "data.safetensors")
    printed = subprocess.check_output([sys.executable, "-c", TRAINING], cwd=tmp_path)

    @jax.jit
    def step(params):
        def loss(params):
            return ((apply({**variables, "params": params}, x) - y) ** 2).mean()

        value, grads = jax.value_and_grad(loss)(params)
        return value, jax.tree.map(lambda p, g: p - 0.05 * g, params, grads)

    params, losses = variables["params"], []
    for _ in range(20):
        value, params = step(params)
        losses.append(float(value))
    np.testing.assert_allclose(json.loads(printed), losses, rtol=1e-4, atol=1e-7)
    assert losses[-1] < 0.998 * losses[0]
    source = (tmp_path / "network.py").read_text()
    assert_lint_free(source)
    assert name != "transformer_forward" or len(source.splitlines()) <= 130


class Network(linen.Module):
    @linen.compact
    def __call__(self, tokens):
        x = linen.Embed(7, 8)(tokens) + jnp.sin(jnp.arange(tokens.shape[1]))[:, None]
        mask = linen.make_causal_mask(tokens)
        x = x + linen.MultiHeadDotProductAttention(2)(linen.LayerNorm()(x), mask=mask)
        x = linen.BatchNorm(use_running_average=True)(linen.Conv(4, (2,))(x))
        return linen.Dense(3)(linen.gelu(x))


TOKENS = np.int32([[1, 6, 0, 2, 2], [3, 3, 5, -1, 4]])


@functools.cache
def network():
    variables = Network().init(jax.random.key(0), TOKENS)
    return functools.partial(Network().apply, variables), variables


def test_the_state_has_the_paths_of_jax_and_only_parameters_are_trained(model_of):
    fn, variables = network()
    model, paths = model_of(unjax.trace(fn, TOKENS)), flatten_dict(variables, sep=".")
    assert isinstance(model, torch.nn.Module)
    assert_same(dict(model.state_dict()), paths, 0)
    assert {x for x, _ in model.named_buffers()} == {x for x in paths if "batch_stats" in x}
    model(torch.tensor(TOKENS).long()).sum().backward()
    expected = jax.grad(lambda x: Network().apply(x, TOKENS).sum())(variables)
    expected = flatten_dict({"params": expected["params"]}, sep=".")
    assert_same({name: x.grad for name, x in model.named_parameters()}, expected, 1e-4)


def test_tables_integers_and_stopped_weights_are_buffers(model_of):
    table = normal(4)
    params = {"w": normal(4, 4), "order": np.int32([1, 0, 3, 2]), "frozen": normal(4), "mean": X[0]}

    def fn(x):
        y = (x @ params["w"])[:, params["order"]]
        return y + table * lax.stop_gradient(params["frozen"]) - params["mean"]

    model = model_of(unjax.trace(fn, X))
    assert {name for name, _ in model.named_parameters()} == {"w", "mean"}
    assert {name for name, _ in model.named_buffers()} == {"order", "frozen", "table"}
    assert_same(model(X), fn(X))


def test_any_key_can_name_a_weight(model_of):
    params = {"type": X[0], "h.0.w": X[1], "training": {"tree": X[2], "keys": [X[0] * 2]}}

    def fn(x):
        return sum(x * w**n for n, w in enumerate(jax.tree.leaves(params), 1))

    model = model_of(unjax.trace(fn, X))
    assert set(model.state_dict()) == {"type", "h.0.w", "training.tree", "training.keys.0"}
    assert_same(model.eval()(X), fn(X))
    assert [name for name in dir(Weights({})) if not is_reserved(name)] == []


def test_a_model_can_be_copied_and_pickled():
    model = unjax.trace(network()[0], TOKENS).compile("torch")
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert_same(twin(TOKENS), model(TOKENS), 0)
        torch.nn.init.zeros_(twin.params.Dense_0.kernel)
        assert not twin(TOKENS).any() and model(TOKENS).any()


def test_a_wrong_checkpoint_is_refused_and_changes_nothing(saved, tmp_path):
    model = saved(unjax.trace(network()[0], TOKENS)).Model()
    stored, before = load_file(tmp_path / "network.safetensors"), model(TOKENS)
    doubled = {name: 2 * x for name, x in stored.items()}
    for wrong in ({"params.Dense_0.bias": X}, {"params.Dense_9.bias": X}):
        save_file(doubled | wrong, tmp_path / "other.safetensors")
        with pytest.raises(ValueError, match=next(iter(wrong))):
            model.load_weights(tmp_path / "other.safetensors")
    assert_same(model(TOKENS), before, 0)


def test_saving_again_spares_trained_weights(saved, tmp_path):
    program = unjax.trace(network()[0], TOKENS)
    saved(program), saved(program)
    file = tmp_path / "network.safetensors"
    save_file({name: x + 1 for name, x in load_file(file).items()}, file)
    with pytest.raises(unjax.UnjaxError, match="unjax did not write that file"):
        saved(program)


def test_source_alone_holds_small_weights_and_large_constants_get_a_file(saved, tmp_path):
    fn, namespace = network()[0], {}
    exec(unjax.trace(fn, TOKENS).source("torch"), namespace)
    assert_same(namespace["Model"]()(TOKENS), fn(TOKENS))
    table = normal(300, 300)

    @jax.jit
    def looked_up(i):
        return lax.cond(i > 0, lambda: jnp.asarray(table * 2)[i], lambda: jnp.zeros(300)) * X[0, 0]

    for _ in range(2):
        assert_same(saved(unjax.trace(looked_up, 1)).looked_up(5), looked_up(5))


CASES = {
    f"{family.__name__.rpartition('.')[2]}.{name}": case
    for family in (elementwise, shape, indexing, reduce, linalg, random)
    for name, case in family.CASES.items()
    if "torch" in case.targets and name != "writes"  # Its `apply` loops while indices repeat.
}


class OnlyMeta(torch.utils._python_dispatch.TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        results = function(*args, **kwargs or {})
        assert all(x.is_meta for x in jax.tree.leaves(results) if torch.is_tensor(x)), function
        return results


@pytest.mark.parametrize("name", [*CASES, "network"])
def test_no_tensor_is_made_on_a_fixed_device(name, saved):
    fn, args, _, x64 = CASES.get(name) or (network()[0], (TOKENS,), None, False)
    with jax.enable_x64(x64):
        program = unjax.trace(fn, *args)
    model = saved(program).Model()
    tensors = [
        torch.empty(x.shape, dtype=getattr(torch, x.dtype.name), device="meta")
        for x in map(as_numpy, args)
    ]
    expected = model(*map(as_numpy, args))
    with OnlyMeta():
        got = model.to("meta")(*tensors)
    assert jax.tree.map(lambda x: (x.shape, x.dtype), got) == jax.tree.map(
        lambda x: (x.shape, x.dtype), expected
    )


def recurrent():
    model, x = linen.RNN(linen.LSTMCell(3)), normal(2, 5, 4)
    return functools.partial(model.apply, model.init(jax.random.key(0), x)), (x,)


def mixture():
    w = normal(4, 4)

    def fn(state, key):
        x, i = state["x"] @ w, state["i"]
        x = jnp.where(jax.random.bernoulli(key, 0.5, x.shape), x, jnp.abs(x))
        x = lax.scan(lambda total, row: (total + row,) * 2, x[i], x)[1].at[i].mul(2.0)
        x = lax.dynamic_update_slice(x, lax.dynamic_slice(x, (i, 0), (2, 2)), (0, i))
        return {"y": x.at[jnp.argsort(x[0])].set(1.0)[:, i] + lax.top_k(x, 2)[0].sum()}

    return fn, ({"x": X, "i": np.int32(1)}, jax.random.PRNGKey(0))


def ruled():
    w = normal(4)

    def fn(x):
        y = jax.checkpoint(derivative.grows)(x * w)
        return derivative.clipped(0.1, y) + jnp.linalg.solve(jnp.eye(3) * 3 + x[:, :3], x)

    return fn, (X,)


MODELS = {
    "network": lambda: (network()[0], (TOKENS,)),
    "recurrent": recurrent,
    "mixture": mixture,
    "ruled": ruled,
}


def results_and_gradients(function, model, args):
    results = jax.tree.leaves(function(*args))
    return results, torch.autograd.grad(
        sum((x**2).sum() for x in results), list(model.parameters())
    )


@pytest.mark.parametrize("name", MODELS)
def test_a_model_compiles_whole_and_exports(name, model_of):
    fn, args = MODELS[name]()
    model = model_of(unjax.trace(fn, *args))
    tensors = jax.tree.map(lambda x: torch.tensor(np.array(x)), args)
    torch.compiler.reset()
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    eager = results_and_gradients(model, model, tensors)
    assert_same(eager[0], fn(*args), 1e-4)
    assert_same(results_and_gradients(compiled, model, tensors), eager, 1e-4)
    assert_same(torch.export.export(model, tensors).module()(*tensors), fn(*args), 1e-4)


def test_symbolic_sizes_export_as_dynamic_ones(model_of):
    fn = network()[0]
    model = model_of(unjax.trace(fn, *jax.export.symbolic_args_specs((TOKENS,), "batch, length")))
    tokens, free = torch.tensor(TOKENS), torch.export.Dim.DYNAMIC
    shapes = torch.export.ShapesCollection()
    shapes[tokens] = (free, free)
    exported = torch.export.export(model, (tokens,), dynamic_shapes=shapes).module()
    longer = np.tile(TOKENS, (2, 3))
    assert_same(exported(torch.tensor(longer)), fn(longer), 1e-4)


def test_arguments_are_checked(model_of):
    model = model_of(unjax.trace(network()[0], TOKENS))
    with pytest.raises(TypeError, match=r"expected int32\[2,5\], got .*float32\[2, 5\]"):
        model(torch.zeros(2, 5))
    with pytest.raises(OverflowError, match="outside its range"):
        model(torch.full((2, 5), 2**40))
    assert_same(model(TOKENS[:, ::-1]), network()[0](TOKENS[:, ::-1]))


def test_a_result_can_be_changed_without_harm(saved):
    table = np.arange(10, dtype=np.float32)
    function = saved(
        unjax.trace(lambda x: (jnp.broadcast_to(x, (2, 3)), table * 3), 1.0), name="f"
    ).f
    for result in function(1.0):
        result[0] += 1
    assert_same(function(1.0), (np.ones((2, 3), "f"), table * 3))


def test_a_type_that_pytorch_lacks_is_refused_by_name():
    with pytest.raises(unjax.UnsupportedPrimitiveError, match="cannot compute with int4"):
        unjax.trace(lambda x: x.astype(jnp.int4), X).source("torch")
