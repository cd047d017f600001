"""What a user's own module might hold."""

import enum
from dataclasses import dataclass
from typing import NamedTuple

import torch as th

import sb3_ext


class Colour(enum.Enum):
    RED = "red"


class Point(NamedTuple):
    x: int
    y: tuple


@dataclass(frozen=True, slots=True)
class Slotted:
    size: int


@dataclass
class Doubled:
    size: int

    def __post_init__(self):
        self.size *= 2


class Decay:
    def __init__(self, start):
        self.start = start

    def __call__(self, progress_remaining):
        return self.start * progress_remaining**2


class Bag(dict):
    pass


class Swish(th.nn.SiLU):
    pass


class OwnPolicy(sb3_ext.MlpPolicy):
    pass


def constant(progress_remaining):
    return 0.125
