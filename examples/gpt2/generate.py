"""Generates text from the saved NumPy module. It needs no JAX and no unjax."""

import argparse
import importlib
import json
import sys

import numpy as np
from sampling import add_prompt_options, generate
from tokenizers import Tokenizer

parser = argparse.ArgumentParser(description=__doc__)
add_prompt_options(parser)
options = parser.parse_args()

sys.path.insert(0, str(options.out))
gpt2 = importlib.import_module("gpt2").gpt2
cache = np.zeros(json.loads((options.out / "cache.json").read_text()), np.float32)
tokenizer = Tokenizer.from_file(str(options.out / "tokenizer.json")).compile()
generate(gpt2, cache, tokenizer, options)
