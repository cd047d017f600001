"""Keeping runs and games repeatable, whatever else is done in the middle of them."""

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


@contextmanager
def one_thread() -> Iterator[None]:
    """With more, torch adds in another order, and a game can take another course."""
    n_threads = th.get_num_threads()
    th.set_num_threads(1)
    try:
        yield
    finally:
        th.set_num_threads(n_threads)
