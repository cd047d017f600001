"""Doing something in the middle of a run without moving its random numbers on."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch as th


@contextmanager
def random_streams_kept() -> Iterator[None]:
    """Whatever the block draws or seeds in torch, numpy and Python, training goes on as if it had not run."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    gpus = range(th.cuda.device_count()) if th.cuda.is_initialized() else ()
    try:
        with th.random.fork_rng(devices=gpus):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
