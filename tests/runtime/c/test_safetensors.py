"""Fuzzes the C loader of weights under the sanitizers, with the safetensors library as judge."""

import os
import random
import shutil
import subprocess

import jax.numpy as jnp
import numpy as np
import pytest
import safetensors

import unjax
from tests.test_weights import with_header

MUTANTS = int(os.environ.get("UNJAX_FUZZED_FILES", 20_000))
WEIGHTS = {
    "a": {"w": jnp.arange(6.0).reshape(2, 3), "é\U0001f600\n": jnp.float32(2)},
    "mask": jnp.array([True, False, True]),
    "unread": jnp.ones(1),
}
TYPES = {"a.w": ("F32", [2, 3]), "a.é\U0001f600\n": ("F32", []), "mask": ("BOOL", [3])}
# Each file gets a block of exactly its size, so that the sanitizer sees any read beyond it.
MAIN = """
#include <stdio.h>
#include <stdlib.h>
#include "model.h"
int main(void) {
    for (uint32_t size; fread(&size, 4, 1, stdin) == 1;) {
        void *bytes = malloc(size);
        char *message = (char *)malloc(MODEL_MESSAGE_SIZE);
        model_weights weights;
        float out = 0;
        if (fread(bytes, 1, size, stdin) != size) return 1;
        const int status = model_load_weights(&weights, bytes, size, message);
        if (status != model_load_weights(&weights, bytes, size, NULL)) return 1;
        if (status == 0) model(&weights, &out, NULL);
        if (status != 0 && !message[0]) return 1;
        printf("%d %a\\n", status, out);
        free(bytes);
        free(message);
    }
    return 0;
}
"""
PIECES = [
    *(b'"', b"\\", b"\\u", b"\\ud83d", b"\\u0000", b"{", b"}", b"[", b"]", b",", b":", b" ", b"\0"),
    *(b"0", b"4", b"-1", b"18446744073709551615", b"9" * 30, b"null", b"\xff", b"x" * 300),
    *(b'"unread":{"dtype":"U8","shape":[0],"data_offsets":[0,0]},', b'"shape":[],'),
]


def model():
    w, scale = WEIGHTS["a"].values()
    return jnp.where(WEIGHTS["mask"], w * scale, 0).sum()


def mutant(data, rng):
    size = int.from_bytes(data[:8], "little")
    header, body = bytearray(data[8 : 8 + size]), data[8 + size :]
    for _ in range(rng.choice([1, 1, 2, 5])):
        at, start = rng.randrange(len(header) + 1), rng.randrange(len(header) + 1)
        pieces = [rng.choice(PIECES), rng.randbytes(1), header[start : start + 60], b""]
        header[at : at + rng.choice([0, 0, 1, 1, 3, 1000])] = rng.choice(pieces)
    header += b" " * (-len(header) % 8) * (rng.random() < 0.9)
    stated = len(header) if rng.random() < 0.9 else rng.choice([0, 1, size, 2**63, 2**64 - 8])
    whole = stated.to_bytes(8, "little") + header + body
    return whole if rng.random() < 0.9 else whole[: rng.randrange(len(whole))]


def judged(data):
    """What the model gives with this file, or None if it is not a checkpoint of the model."""
    size = int.from_bytes(data[:8], "little")
    # The loader lets bad UTF-8 pass in the texts that it does not use.
    header = data[8 : 8 + size].decode(errors="surrogateescape").encode(errors="replace")
    try:
        tensors = dict(safetensors.deserialize(data[:8] + header + data[8 + size :]))
    except safetensors.SafetensorError:
        return None
    if {key: (x["dtype"], x["shape"]) for key, x in tensors.items() if key != "unread"} != TYPES:
        return None
    w, scale, mask = (
        np.frombuffer(tensors[key]["data"], bool if key == "mask" else np.float32) for key in TYPES
    )
    return float(np.where(mask, w.reshape(2, 3) * scale, 0).sum())


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_no_file_is_read_out_of_bounds_or_misread(compiler, tmp_path):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    unjax.trace(model).save(tmp_path / "model.c", weights="model.safetensors")
    (tmp_path / "main.c").write_text(MAIN)
    # Debian's clang comes without the sanitizers' libraries, but traps need none.
    checks = {"gcc": "-fsanitize=address,undefined", "clang": "-fsanitize-trap=all"}[compiler]
    flags = ["-O1", "-Wall", "-Wextra", "-Werror", "-fsanitize=undefined", "-fno-sanitize-recover"]
    command = [compiler, *flags, checks, "main.c", "model.c", "-lm", "-o", "fuzzed"]
    subprocess.run(command, cwd=tmp_path, check=True)

    written, rng = (tmp_path / "model.safetensors").read_bytes(), random.Random(compiler)
    valid = [written, with_header(written, dict)]
    valid += [with_header(written, lambda header: header | {"__metadata__": None})]
    files = valid + [mutant(rng.choice(valid), rng) for _ in range(MUTANTS)]
    stream = b"".join(len(data).to_bytes(4, "little") + data for data in files)
    lines = subprocess.check_output([tmp_path / "fuzzed"], input=stream).decode().splitlines()
    results = [(int(line.split()[0]), float.fromhex(line.split()[1])) for line in lines]
    assert results[: len(valid)] == [(0, float(model()))] * len(valid)
    assert {status for status, _ in results} == {0, 1, 2, 3}
    accepted = [
        (data, out) for data, (status, out) in zip(files, results, strict=True) if not status
    ]
    assert [data for data, out in accepted if judged(data) != out] == []
