"""Callbacks that a script can import, and that fail for some values."""

import os
import time

import numpy as np


def fragile(x):
    if np.max(np.abs(x)) > 5:
        os.abort()
    return np.asarray(x)


def picky(x):
    if np.max(np.abs(x)) > 5:
        raise ValueError("too large to handle")
    return np.asarray(x)


def stuck(x):
    while True:
        time.sleep(1)
