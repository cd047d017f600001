"""Playing the parts of a generation, in this process or in several."""

import pickle
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack
from functools import cache, partial
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
from stable_baselines3.common.utils import set_random_seed

from sb3_ext.algorithms.mars.grounds import Ground, Player
from sb3_ext.core.randomness import one_thread, random_streams_kept
from sb3_ext.policies.agent import Agent
from sb3_ext.policies.members import Members
from sb3_ext.util.errors import InputError
from sb3_ext.util.process_pool import process_pool
from sb3_ext.util.signals import ignore_stop_signals


class Task(NamedTuple):
    work: Any
    agent: Agent
    offsets: dict[str, np.ndarray]  # [members, *shape] from the agent's parameters
    seed: int  # for players that sample


def _play(player: Player, task: Task) -> Any:
    with random_streams_kept(), one_thread():
        set_random_seed(task.seed)
        return player.play(task.work, Members(task.agent, task.offsets))


@cache
def _player_of_worker(pickled_maker: bytes) -> Player:
    return pickle.loads(pickled_maker)()


def _play_in_worker(pickled_maker: bytes, pickled_task: bytes) -> Any:
    return _play(_player_of_worker(pickled_maker), pickle.loads(pickled_task))


class Crew:
    def __init__(self, ground: Ground, n_processes: int) -> None:
        self.ground = ground
        self.n_processes = n_processes
        self._resources = ExitStack()
        if n_processes == 1:
            self._player = ground.own_player()
            self._resources.callback(self._player.close)
        else:
            self._job = partial(_play_in_worker, cloudpickle.dumps(ground.player_for_workers()))
            self._pool = self._resources.enter_context(process_pool(n_processes, ignore_stop_signals))

    def play(self, tasks: Iterable[Task]) -> Iterator[Any]:
        """What the ground's player gives for each, in their order."""
        if self.n_processes == 1:
            yield from (_play(self._player, task) for task in tasks)
            return
        try:
            futures: deque[Future] = deque(self._pool.submit(self._job, cloudpickle.dumps(task)) for task in tasks)
            while futures:
                yield futures.popleft().result()
        except BrokenProcessPool:
            raise InputError(
                "A process of n_jobs has died. If memory ran out, lower n_jobs. "
                "A script must call learn() under `if __name__ == '__main__':`."
            ) from None

    def close(self) -> None:
        self._resources.close()
