"""Saves GPT-2 as NumPy, PyTorch and C, and prints what JAX itself generates.

python export.py [--model NAME_OR_FOLDER] [--out FOLDER] [PROMPT]
"""

import argparse
import functools
import json
import shutil
import time
from pathlib import Path

import jax
import numpy as np
from huggingface_hub import snapshot_download
from model import step
from safetensors.numpy import load_file
from sampling import add_prompt_options, generate
from tokenizers import Tokenizer

import unjax

FILES = ["config.json", "model.safetensors", "tokenizer.json"]


def load_parameters(folder):
    """The checkpoint as nested dictionaries, with a list of layers."""
    params = {}
    for name, array in load_file(folder / "model.safetensors").items():
        *steps, last = name.split(".")
        node = functools.reduce(lambda node, key: node.setdefault(key, {}), steps, params)
        node[last] = array
    layers = params["transformer"]["h"]
    params["transformer"]["h"] = [layers[str(index)] for index in range(len(layers))]
    return jax.device_put(params)


def write_vocabulary(tokenizer_file, path):
    """For the C program: the bytes of each token, after their count."""
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [byte for byte in range(256) if byte not in visible]
    byte_of = {chr(x): x for x in visible} | {chr(256 + at): x for at, x in enumerate(hidden)}
    numbers = json.loads(tokenizer_file.read_text(encoding="utf-8"))["model"]["vocab"]
    tokens = sorted(numbers, key=numbers.get)
    path.write_bytes(b"".join(bytes([len(x), *map(byte_of.get, x)]) for x in tokens))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--length", type=int, default=256, help="tokens that the cache holds")
    add_prompt_options(parser)
    options = parser.parse_args()

    folder, out = Path(options.model), options.out
    if not folder.is_dir():
        folder = Path(snapshot_download(options.model, allow_patterns=FILES))
    config, params = json.loads((folder / "config.json").read_text()), load_parameters(folder)
    heads, length = config["n_head"], min(options.length, config["n_positions"])
    cache = np.zeros((config["n_layer"], 2, heads, length, config["n_embd"] // heads), np.float32)

    out.mkdir(exist_ok=True)
    shape = jax.export.symbolic_shape("length", constraints=[f"length <= {length}"])
    tokens = jax.ShapeDtypeStruct(shape, np.int32)
    program = unjax.trace(functools.partial(step, params), cache, tokens, np.int32(0))
    for file, target in (("gpt2.py", "numpy"), ("gpt2_torch.py", "torch"), ("gpt2.c", "c")):
        start = time.perf_counter()
        program.save(out / file, target, weights="gpt2.safetensors", name="gpt2")
        print(f"saved {out / file} in {time.perf_counter() - start:.1f} s")

    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
    shutil.copyfile(folder / "tokenizer.json", out / "tokenizer.json")
    write_vocabulary(folder / "tokenizer.json", out / "vocabulary.bin")
    (out / "cache.json").write_text(json.dumps(cache.shape))
    original = functools.partial(jax.jit(step), params)
    generate(original, cache, tokenizer, options)


if __name__ == "__main__":
    main()
