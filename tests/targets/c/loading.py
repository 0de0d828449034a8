"""Builds saved C that has a weights file, and calls it as a C program would."""

import ctypes
import re
import subprocess

import numpy as np

STRICT = ["-O1", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]


class Library:
    """The function must take arrays that are no scalars, and give one float32 array."""

    def __init__(self, source, name):
        built = source.with_suffix(".so")
        command = ["cc", "-std=c11", *STRICT, "-shared", "-fPIC", source, "-lm", "-o", built]
        subprocess.run(command, check=True)
        library, header = ctypes.CDLL(str(built)), source.with_suffix(".h").read_text()
        self._function, self._loader = library[name], library[f"{name}_load_weights"]
        fields = re.findall(r"^    const \w+ \*\w+(?:\[(\d+)\])?;", header, re.M)
        self._weights = (ctypes.c_void_p * sum(int(length or 1) for length in fields))()
        self._workspace = np.empty(int(re.search(r"WORKSPACE_SIZE (\d+)", header)[1]) // 8 + 1)
        shape = re.search(r"OUT_SHAPE \{(.*)\}", header)
        self._shape = tuple(map(int, shape[1].split(","))) if shape else ()

    def load_weights(self, path):
        data, message = np.fromfile(path, np.uint8), ctypes.create_string_buffer(256)
        if self._loader(self._weights, data.ctypes, ctypes.c_size_t(data.size), message):
            raise ValueError(message.value.decode(errors="replace"))
        self._data = data

    def __call__(self, *args):
        out = np.empty(self._shape, np.float32)
        pointers = [x.ctypes for x in (*args, out, self._workspace)]
        assert self._function(self._weights, *pointers) == 0
        return out
