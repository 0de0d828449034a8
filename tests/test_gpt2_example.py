"""The GPT-2 example, as its README runs it, on a tiny random model."""

import json
import re
import shutil
import subprocess

import numpy as np
from safetensors.numpy import save_file

from tests.support import ROOT, TARGETS, run_shell

WIDTH, LAYERS, POSITIONS = 32, 2, 64


def write_model(folder):
    rng, folder = np.random.default_rng(0), folder / "tiny"
    characters = [chr(x) for x in (*range(33, 127), *range(161, 173), *range(174, 324))]
    shapes = {"wte": (len(characters), WIDTH), "wpe": (POSITIONS, WIDTH), "ln_f": (WIDTH,)}
    for layer in range(LAYERS):
        sizes = {
            "attn.c_attn": (1, 3),
            "attn.c_proj": (1, 1),
            "mlp.c_fc": (1, 4),
            "mlp.c_proj": (4, 1),
        }
        shapes |= {f"h.{layer}.{name}": (m * WIDTH, n * WIDTH) for name, (m, n) in sizes.items()}
        shapes |= {f"h.{layer}.ln_{number}": (WIDTH,) for number in (1, 2)}
    arrays = {f"{name}.weight": rng.normal(size=shape) for name, shape in shapes.items()}
    arrays |= {f"{name}.bias": rng.normal(size=shapes[name][-1]) for name in list(shapes)[2:]}
    folder.mkdir()
    save_file(
        {f"transformer.{k}": np.float32(x) for k, x in arrays.items()}, folder / "model.safetensors"
    )
    config = {"n_embd": WIDTH, "n_head": 4, "n_layer": LAYERS, "n_positions": POSITIONS}
    (folder / "config.json").write_text(json.dumps(config))
    steps = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    model = {"type": "BPE", "vocab": {x: at for at, x in enumerate(characters)}, "merges": []}
    tokenizer = {"version": "1.0", "model": model, "pre_tokenizer": steps, "decoder": steps}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))


def test_each_target_generates_the_tokens_of_jax(tmp_path):
    folder = shutil.copytree(
        ROOT / "examples/gpt2", tmp_path / "gpt2", ignore=shutil.ignore_patterns("build")
    )
    write_model(folder)
    export, numpy, torch, c = re.findall(
        r"^```sh\n(.*?)^```", (folder / "README.md").read_text(), re.S | re.M
    )[1:]
    printed = [run_shell(export.replace("export.py", "export.py --model tiny"), folder)]
    prompt = re.search("prompt: (.*)", printed[0])[1]
    printed += [run_shell(numpy, folder), run_shell(re.sub(r"(?<= 20 )[\d ]+", prompt, c), folder)]
    printed += [run_shell(torch, folder)] if "torch" in TARGETS else []
    jax_tokens, *others = (re.search("tokens: (.*)", text)[1].split() for text in printed)
    assert len(jax_tokens) == 20 and len(set(jax_tokens)) > 3
    assert others == [jax_tokens] * (len(TARGETS) - 1)
    assert all("The best way" in text for text in printed)
    for text in ("A", "A prompt of another length"):
        reference = run_shell(export.split('"')[0] + f'--model tiny --out other "{text}"', folder)
        numbers = re.search("prompt: (.*)", reference)[1]
        commands = numpy.split('"')[0] + f'"{text}"', c[c.rindex("build/gpt2 ") :].split(" 20 ")[0]
        outputs = run_shell(commands[0], folder), run_shell(f"{commands[1]} 20 {numbers}", folder)
        assert len({re.search("tokens: (.*)", x)[1] for x in (reference, *outputs)}) == 1
    assert "python" not in subprocess.check_output(["ldd", folder / "build/gpt2"], text=True)
