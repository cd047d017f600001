"""Augmented random search (arXiv:1803.07055) on the returns of whole games, with masks and self-play."""

import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch as th
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback, Schedule, TrainFreq, TrainFrequencyUnit
from stable_baselines3.common.utils import safe_mean
from stable_baselines3.common.vec_env import VecEnv

from sb3_ext.algorithms.base import MaskedAlgorithm
from sb3_ext.algorithms.mars.ascent import direction_weights
from sb3_ext.algorithms.mars.crew import Crew, Task
from sb3_ext.algorithms.mars.grounds import Harvest, Part, ground_for
from sb3_ext.algorithms.mars.trained_part import TrainedPart, check_patterns, check_scales
from sb3_ext.algorithms.settings import count, optional, schedule
from sb3_ext.experience.collector import Orders
from sb3_ext.experience.member_collector import MemberCollector
from sb3_ext.policies.policies import MaskedPolicy
from sb3_ext.util.capacity import check_memory, n_cores
from sb3_ext.util.errors import InputError, as_count, as_mapping, check_flag, keywords_of
from sb3_ext.util.process_pool import MAX_JOBS

_MOST_DIRECTIONS = 65_536
_MOST_EPISODES = 1024
_ALL_CORES = -1


def _check_jobs(name: str, value: Any) -> int:
    if (jobs := as_count(name, value, _ALL_CORES, MAX_JOBS)) == 0:
        raise InputError(f"{name} must be 1 or more, or {_ALL_CORES} for all cores; got 0.")
    return jobs


class Generation(NamedTuple):
    """n directions, and how their members fared."""

    part: TrainedPart
    directions: np.ndarray  # [n, D], before `delta_std`
    returns: np.ndarray  # [n, 2] the means of the members that went with and against each
    opponents: list[str]  # [n]


class MARS(MaskedAlgorithm):
    """sb3-contrib's `ARS` for masked policies and for games: it moves weights by the results of whole games.

    Each generation draws directions, and plays the weights plus and minus each. Against "self" these two play each
    other. Against any other opponent they get the same start and side. A process plays `n_envs` games at once.

    :param n_delta: directions in a generation
    :param n_top: how many of the best make the step; by default, all
    :param learning_rate: the step is this times the mean of the directions, each weighted by its standardised result
    :param delta_std: the deviation of each weight in a direction. It may be a schedule, as may `learning_rate`.
    :param n_eval_episodes: games for each member
    :param trained: names or patterns of the parameters to train; by default, all that bear on the actions
    :param delta_scales: names or patterns, each with a factor on its parameters' directions, and so on their steps
    :param n_averaged: the policy is a moving average of about so many generations' weights
    :param deterministic: the policy always plays its best option, in training and wherever it is used afterwards
    :param n_jobs: how many processes play, or -1 for one on each core. It does not change the result.
    """

    algo_name = "mars"
    trains_critic = False
    takes_over_policies = True
    checks: ClassVar = {
        "n_delta": count(1, _MOST_DIRECTIONS),
        "n_top": optional(count()),
        "learning_rate": schedule(),
        "delta_std": schedule(),
        "n_eval_episodes": count(1, _MOST_EPISODES),
        "trained": optional(check_patterns),
        "delta_scales": check_scales,
        "n_averaged": count(),
        "deterministic": check_flag,
        "n_jobs": _check_jobs,
    }
    schedules: ClassVar = ("learning_rate", "delta_std")
    search_space: ClassVar = {
        "learning_rate": {"log": [3e-3, 1]},
        "delta_std": {"log": [1e-2, 1]},
        "n_delta": [8, 16, 32, 64],
    }
    policy: MaskedPolicy
    _crew: Crew | None = None

    def __init__(
        self,
        policy: str | type[MaskedPolicy],
        env: GymEnv | str | None,
        n_delta: int = 32,
        n_top: int | None = None,
        learning_rate: float | Schedule = 0.05,
        delta_std: float | Schedule = 0.05,
        n_eval_episodes: int = 1,
        trained: str | Sequence[str] | None = None,
        delta_scales: Mapping[str, float] | None = None,
        n_averaged: int = 1,
        deterministic: bool = True,
        n_jobs: int = 1,
        policy_kwargs: dict[str, Any] | None = None,
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        seed: int | None = None,
        verbose: int = 0,
        device: th.device | str = "cpu",
        _init_setup_model: bool = True,
    ) -> None:
        super().__init__(
            self._policy_class(policy),
            env,
            learning_rate,
            policy_kwargs,
            stats_window_size,
            tensorboard_log,
            verbose,
            device,
            support_multi_env=True,
            seed=seed,
        )
        self.n_delta = n_delta
        self.n_top = n_top
        self.delta_std = delta_std
        self.n_eval_episodes = n_eval_episodes
        self.trained = trained
        self.delta_scales: Any = delta_scales
        self.n_averaged = n_averaged
        self.deterministic = deterministic
        self.n_jobs = n_jobs
        self.num_games = 0
        #: By parameter, how far the centre of the search is ahead of the policy, which is its average.
        self._lead: dict[str, np.ndarray] = {}
        if _init_setup_model:
            self._setup_model()

    @classmethod
    def setting_names(cls) -> set[str]:
        return keywords_of(*(parent for parent in cls.__mro__ if issubclass(parent, MARS)))

    # Setting up

    def _build(self) -> None:
        self._setup_lr_schedule()
        self.set_random_seed(self.seed)
        self.policy_kwargs = as_mapping("policy_kwargs", self.policy_kwargs)
        spaces = (self.observation_space, self.action_space)
        self.policy = self.policy_class(*spaces, self.lr_schedule, **self.policy_kwargs).to(self.device)  # type: ignore[assignment]
        self._trained_part()

    def _trained_part(self) -> TrainedPart:
        part = TrainedPart(self.policy.actor, self.trained, self.delta_scales)
        check_memory("A generation's directions", 16 * self.n_delta * part.size, "n_delta, or name a part in trained")
        return part

    def _new_collector(self, env: VecEnv) -> MemberCollector:
        return MemberCollector(env, self.policy)

    def _new_learner(self) -> Any:
        """There is no loss."""

    def _join_policy(self) -> None:
        self.policy.actor.is_greedy = self.deterministic
        super()._join_policy()

    def _take_up(self, name: str) -> None:
        super()._take_up(name)
        if name == "deterministic":
            self.policy.actor.is_greedy = self.deterministic
        if name in ("n_jobs", "env"):
            self._dismiss_crew()

    def _setup_learn(
        self, total_timesteps: int, callback: Any = None, reset_num_timesteps: bool = True, *args: Any
    ) -> tuple[int, BaseCallback]:
        if reset_num_timesteps:
            self.num_games = 0
        self._unseen_infos: list[dict[str, Any]] = []
        return super()._setup_learn(total_timesteps, callback, reset_num_timesteps, *args)

    def _new_crew(self) -> Crew:
        return Crew(ground_for(self._collector), n_cores() if self.n_jobs == _ALL_CORES else self.n_jobs)

    def _dismiss_crew(self) -> None:
        if self._crew is not None:
            self._crew.close()
        self._crew = None

    def _end_learning(self) -> None:
        self._dismiss_crew()
        super()._end_learning()

    # A generation

    def _orders(self, length: TrainFreq, use_masking: bool) -> Orders:
        return Orders(
            step=self.num_timesteps,
            progress_remaining=self._rollout_progress,
            length=length,
            gamma=1.0,
            discount_ticks=False,
            use_masking=use_masking,
        )

    def _tasks(
        self, parts: list[Part], part: TrainedPart, deltas: np.ndarray, rng: np.random.Generator
    ) -> Iterator[Task]:
        agent = self.as_agent().snapshot()
        agent.actor.cpu()
        lead = part.joined(self._lead)
        for members, work in parts:
            directions, halves = np.divmod(members, 2)
            signs = (1 - 2 * halves).astype(np.float32)
            offsets = lead + signs[:, None] * deltas[directions]
            yield Task(work, agent, part.by_name(offsets), int(rng.integers(2**31)))

    def _show(self, harvest: Harvest, callback: BaseCallback) -> bool:
        """Count a part's games. Callbacks time themselves by their calls, so they get one for every `n_envs` steps."""
        infos = [episode.info for episode in harvest.episodes]
        self._note_episodes(infos, np.ones(len(infos), bool))
        self._unseen_infos += infos
        self._game_seconds += harvest.game_seconds
        self.num_games += harvest.n_games
        end = self.num_timesteps + harvest.n_steps
        for step in range(self.num_timesteps - self.num_timesteps % self.n_envs + self.n_envs, end + 1, self.n_envs):
            self.num_timesteps = step
            if self._unseen_infos or len(callback.locals.get("infos", [None])):
                callback.update_locals({"infos": self._unseen_infos, "dones": np.ones(len(self._unseen_infos), bool)})
                self._unseen_infos = []
            if not callback.on_step():
                return False
        self.num_timesteps = end
        return True

    def collect_generation(self, callback: BaseCallback) -> Generation | None:
        """Play every member's games. None if a callback has stopped training."""
        self._rollout_progress = self._current_progress_remaining
        orders = self._orders(TrainFreq(self.n_eval_episodes, TrainFrequencyUnit.EPISODE), use_masking=True)
        self._collector.prepare(orders)
        self._mask_source = self.policy.mask_source = self._collector.mask_source
        callback.on_rollout_start()
        crew = self._crew = self._crew or self._new_crew()

        rng = np.random.default_rng(np.random.randint(2**31, size=4))
        part = self._trained_part()
        directions = rng.standard_normal((self.n_delta, part.size), np.float32) * part.scales
        deltas = directions * np.float32(self._scheduled(self.delta_std))
        parts = crew.ground.plan(self.n_delta, self.n_eval_episodes, orders, rng)
        returns: list[list[float]] = [[] for _ in range(2 * self.n_delta)]
        opponents = [""] * self.n_delta
        for index, played in enumerate(crew.play(self._tasks(parts, part, deltas, rng))):
            harvest = crew.ground.harvest(index, played)
            for member, total_reward, info in harvest.episodes:
                returns[member].append(total_reward)
                opponents[member // 2] = info.get("match", {}).get("opponent", "")
            if not self._show(harvest, callback):
                return None
        if self.num_timesteps == orders.step:
            raise InputError("A whole generation's games gave the policy no decision to make.")
        crew.ground.end_generation()
        callback.on_rollout_end()
        return Generation(part, directions, np.mean(returns, axis=1).reshape(-1, 2), opponents)

    def train(self, generation: Generation) -> None:
        """Move the centre of the search up the estimated gradient, and the policy after it."""
        weights = direction_weights(generation.returns, generation.opponents, self.n_top)
        learning_rate = self._learning_rate_now()
        step = np.einsum("n,nd->d", (learning_rate * weights).astype(np.float32), generation.directions)
        if not np.isfinite(step).all():
            raise FloatingPointError(f"The gradient is not finite at step {self.num_timesteps}.")
        lead = generation.part.joined(self._lead) + step
        generation.part.add(lead / self.n_averaged)
        self._lead = generation.part.by_name(lead - lead / self.n_averaged) if self.n_averaged > 1 else {}
        self._n_updates += 1

        self.logger.record("train/learning_rate", learning_rate)
        self.logger.record("train/delta_std", self._scheduled(self.delta_std))
        self.logger.record("train/step_size", float(np.sqrt(np.mean(step**2))))
        self.logger.record("train/tied_pairs", float(np.mean(generation.returns[:, 0] == generation.returns[:, 1])))
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")

    def dump_logs(self, *args: Any) -> None:
        seconds = max((time.time_ns() - self.start_time) / 1e9, sys.float_info.epsilon)
        if self.ep_info_buffer:
            self.logger.record("rollout/ep_rew_mean", safe_mean([info["r"] for info in self.ep_info_buffer]))
            self.logger.record("rollout/ep_len_mean", safe_mean([info["l"] for info in self.ep_info_buffer]))
        if self.ep_success_buffer:
            self.logger.record("rollout/success_rate", safe_mean(self.ep_success_buffer))
        self._match_log.record(self.logger)
        self.logger.record("time/games", self.num_games)
        self.logger.record("time/game_seconds", self._game_seconds)
        self.logger.record("time/fps", int((self.num_timesteps - self._num_timesteps_at_start) / seconds))
        self.logger.record("time/time_elapsed", int(seconds), exclude="tensorboard")
        self.logger.record("time/total_timesteps", self.num_timesteps, exclude="tensorboard")
        self.logger.dump(step=self.num_timesteps)

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int | None = 1,
        tb_log_name: str = "MARS",
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """A step is one decision of a member's seat. The last generation is played to its end."""
        total, callback = self._setup_learn(total_timesteps, callback, reset_num_timesteps, tb_log_name, progress_bar)
        callback.on_training_start(locals(), globals())
        try:
            while self.num_timesteps < total and (generation := self.collect_generation(callback)) is not None:
                self.train(generation)
                self._update_current_progress_remaining(self.num_timesteps, total)
                if log_interval is not None and self._n_updates % log_interval == 0:
                    self.dump_logs()
        finally:
            self._end_learning()
        callback.on_training_end()
        return self

    # Checkpoints

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_crew", "_unseen_infos"]

    def set_parameters(
        self, load_path_or_dict: Any, exact_match: bool = True, device: th.device | str = "auto"
    ) -> None:
        """As in SB3, but another algorithm's optimisers are passed over."""
        parameters = load_path_or_dict
        if not isinstance(parameters, dict):
            _, parameters, _ = load_from_zip_file(parameters, load_data=False, device=device)
        wanted = {name: state for name, state in parameters.items() if not name.endswith("optimizer")}
        super().set_parameters(wanted, exact_match, device)
