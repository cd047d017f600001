"""Whole episodes of any `VecEnv`, in which each env is played by its own member."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import unwrap_vec_normalize

from sb3_ext.core.fixtures import Episode
from sb3_ext.core.layout import has_decision
from sb3_ext.core.preprocessing import Observation
from sb3_ext.experience.collector import Collector, Orders, Played
from sb3_ext.policies.members import Members


class MemberCollector(Collector[Orders]):
    """A `VecEnv` steps all its envs, so one that has finished plays on, uncounted, until the last has too."""

    seconds = 0.0  # that the latest round spent in the env

    def play_round(self, orders: Orders, team: Members, members: np.ndarray, seed: int) -> list[Episode]:
        """One episode in each of the first envs, for these members. Under one seed, an env has the same start."""
        self.orders = orders
        self.n_steps = 0
        self.seconds = 0.0
        self._is_counted = np.arange(self.env.num_envs) < len(members)
        self._members = np.resize(members, self.env.num_envs)
        self._actor = team.in_rows(self._members).actor
        self._normalizer = unwrap_vec_normalize(self.env)
        self._episodes: list[Episode] = []
        self.env.seed(seed)
        self.begin(self.env.reset())
        n_steps = 0
        while self._is_counted.any():
            played = self._play()
            n_steps += int((has_decision(played.observation["mask"]) & self._is_counted).sum())
            self._record(played)
        self.n_steps = n_steps
        return self._episodes

    def _forget_episodes(self) -> None:
        shape = self.policy.actor.state_shape
        self._states = None if shape is None else np.zeros((self.env.num_envs, *shape), np.float32)
        self._returns = np.zeros(self.env.num_envs)

    def _decide(self, observation: Observation) -> tuple[np.ndarray, int]:
        actions = self._actor.act(observation, states=self._states)
        return actions, int(np.count_nonzero(has_decision(observation["mask"])))

    def _credit(self, played: Played) -> None:
        self.seconds += played.seconds
        # A scale that moves between the two halves of a pair would tell them apart.
        self._returns += played.rewards if self._normalizer is None else self._normalizer.get_original_reward()
        for seat in np.flatnonzero(played.dones & self._is_counted).tolist():
            info = {name: x for name, x in played.infos[seat].items() if name in ("episode", "is_success", "match")}
            total = np.nan if info.get("match", {}).get("forfeit") else float(self._returns[seat])
            self._episodes.append(Episode(int(self._members[seat]), total, info))

    def _end(self, seats: np.ndarray) -> None:
        self._is_counted[seats] = False

    def _cut_short(self, seats: np.ndarray, last: Observation) -> None:
        """Nothing is bootstrapped."""

    def _watch_for_lost_rewards(self, is_dropped: np.ndarray) -> None:
        """Every reward counts."""

    def _finish(self, is_whole: bool) -> Any:
        return self._episodes
