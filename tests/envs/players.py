"""Players of Nim, as a user would write them."""

import numpy as np


def perfect(observation):
    return max(int(observation["obs"].argmax()) % 4, 1) - 1


class SeesOneGame:
    """It fails if the heap ever grows, as it would for an instance that two matches share."""

    def __init__(self):
        self.stones = np.inf

    def __call__(self, observation):
        stones = observation["obs"].argmax()
        assert stones < self.stones
        self.stones = stones
        return 0


def crashes(observation):
    raise KeyError("no such thing")


def takes_three(observation):
    return 2


def chats(observation):
    return "two"
