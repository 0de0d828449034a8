"""Generates text from the saved PyTorch module. It needs no JAX and no unjax."""

import argparse
import importlib
import json
import sys

import torch
from sampling import add_prompt_options, generate
from tokenizers import Tokenizer

parser = argparse.ArgumentParser(description=__doc__)
add_prompt_options(parser)
parser.add_argument("--device", default="cpu")
options = parser.parse_args()

sys.path.insert(0, str(options.out))
model = importlib.import_module("gpt2_torch").gpt2.to(options.device)
cache = torch.zeros(json.loads((options.out / "cache.json").read_text()), device=options.device)
tokenizer = Tokenizer.from_file(str(options.out / "tokenizer.json")).compile()


def step(cache, tokens, position):
    return model(cache, *(torch.tensor(x, device=options.device) for x in (tokens, position)))


generate(step, cache, tokenizer, options)
