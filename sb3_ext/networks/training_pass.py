"""Marks training's own passes through a network, which may take shortcuts that are only good for them."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch as th

_is_training_pass = ContextVar("is_training_pass", default=False)


@contextmanager
def training_pass() -> Iterator[None]:
    """Outside it, a network is plain torch in float32, and gives the same answers on any processor."""
    token = _is_training_pass.set(True)
    try:
        yield
    finally:
        _is_training_pass.reset(token)


def is_training_pass() -> bool:
    return not th.compiler.is_compiling() and _is_training_pass.get()
