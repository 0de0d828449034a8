"""Greedy generation, for any version of the model's step."""

from pathlib import Path

import numpy as np


def add_prompt_options(parser):
    parser.add_argument("prompt", nargs="?", default="The best way to ship a model is")
    parser.add_argument("--count", type=int, default=20, help="tokens to generate")
    parser.add_argument("--out", type=Path, default=Path("build"), help="the saved model's folder")


def generate(step, cache, tokenizer, options):
    prompt = tokenizer.encode(options.prompt).ids
    if not prompt or len(prompt) + options.count > cache.shape[3]:
        raise SystemExit(f"The prompt and the new tokens must number 1 to {cache.shape[3]}.")
    tokens = list(prompt)
    seen = 0
    for _ in range(options.count):
        logits, cache = step(cache, np.array(tokens[seen:], np.int32), seen)
        seen = len(tokens)
        tokens.append(int(logits.argmax()))
    print("prompt:", *prompt)
    print("tokens:", *tokens[len(prompt) :])
    print(tokenizer.decode(tokens, skip_special_tokens=False))
