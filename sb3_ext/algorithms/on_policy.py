"""Rollouts for the PPO family, with warm starts and credit for units."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import torch as th
from sb3_contrib import MaskablePPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv

from sb3_ext.algorithms.base import MaskedAlgorithm
from sb3_ext.algorithms.rollout_workers import RolloutWorkers
from sb3_ext.algorithms.settings import MOST_EPOCHS, check_buffer_kwargs, count, number, optional, parsed_by, schedule
from sb3_ext.algorithms.unit_credit import UnitCredit
from sb3_ext.algorithms.warm_start import WarmStart
from sb3_ext.errors import InputError, as_mapping, check_flag
from sb3_ext.experience.rollout_buffer import CompactRolloutBuffer, FinishedRollout
from sb3_ext.layout import has_decision
from sb3_ext.mask_sources import NOWHERE
from sb3_ext.packing import STATE, Packed
from sb3_ext.policies.policies import MaskedPolicy
from sb3_ext.preprocessing import Observation
from sb3_ext.schedules import parse_schedule

_USERS_OF = {"separate_critic": "mppg and mppo_dna", "lstm_hidden_size": "mppo_lstm"}


class MaskedOnPolicyAlgorithm(MaskedAlgorithm, MaskablePPO):  # type: ignore[misc]
    """Subclasses set `algo_name`, `discount_per`, `warm_start` and `unit_credit`, and implement `train`."""

    checks: ClassVar = {
        **MaskedAlgorithm.checks,
        "n_steps": count(),
        "batch_size": optional(count()),
        "n_epochs": count(1, MOST_EPOCHS),
        "gae_lambda": schedule(1),
        "clip_range": schedule(),
        "clip_range_vf": optional(lambda name, value: parse_schedule(name, value, 0) or None),
        "normalize_advantage": check_flag,
        "ent_coef": schedule(),
        "vf_coef": number(),
        "max_grad_norm": number(),
        "target_kl": optional(number()),
        "per_cell_ratio": check_flag,
        "warm_start": parsed_by(WarmStart.parse),
        "unit_credit": parsed_by(UnitCredit.parse),
        "rollout_workers": count(0),
        "max_staleness": count(0),
    }
    schedules: ClassVar = (*MaskedAlgorithm.schedules, "clip_range", "ent_coef", "gae_lambda")
    #: The `policy_kwargs` that the algorithm needs, with their defaults.
    policy_parts: ClassVar[Mapping[str, Any]] = {}
    policy: MaskedPolicy
    rollout_buffer: CompactRolloutBuffer
    warm_start: WarmStart | None
    unit_credit: UnitCredit | None
    rollout_workers, max_staleness = 0, 4

    def _build(self) -> None:
        self.rollout_buffer_class = self.rollout_buffer_class or CompactRolloutBuffer
        if not issubclass(self.rollout_buffer_class, CompactRolloutBuffer):
            raise InputError("rollout_buffer_class must be CompactRolloutBuffer or a subclass of it.")
        self.policy_kwargs = {**self.policy_parts, **as_mapping("policy_kwargs", self.policy_kwargs)}
        for name, users in _USERS_OF.items():
            if bool(self.policy_kwargs.get(name)) != (name in self.policy_parts):
                raise InputError(f"{name} is needed by {users}, and taken by no other algorithm.")
        check_buffer_kwargs("rollout_buffer_kwargs", self.rollout_buffer_kwargs, self.rollout_buffer_class)
        super()._build()

    def _adopt(self, env: VecEnv) -> None:
        super()._adopt(env)
        if self.unit_credit is None and not self.is_cloning:
            return
        if self._arena is None:
            raise InputError("unit_credit and warm_start need a Game, and this env is not one.")
        if self.unit_credit is not None:
            self._arena.report_units()
            if self.policy.actor_critic.unit_value_net is None:
                raise InputError(f"With unit_credit, {self.policy_class.__name__} needs unit_values: true.")
        if self.is_cloning and self.warm_start is not None:
            self._arena.check_teacher(self.warm_start.bot)

    @property
    def is_cloning(self) -> bool:
        return self.warm_start is not None and self.cloned_steps < self.warm_start.steps

    def _forget_episodes(self) -> None:
        self.rollout_buffer.drop_open_decisions()
        shape = self.policy.actor.state_shape
        self._states = None if shape is None else th.zeros((self.n_envs, *shape))

    def _with_states(self, batch: Packed, seats: np.ndarray) -> Packed:
        return batch if self._states is None else batch.with_rows({STATE: self._states[seats]})

    @th.no_grad()
    def _values_of(self, seats: np.ndarray, observation: Observation, rows: np.ndarray) -> np.ndarray:
        """Of these rows of the observation, which are the seats'."""
        if not len(seats):
            return np.zeros(0, np.float32)
        batch = self.policy.actor.pack({name: values[rows] for name, values in observation.items()})
        return self.policy.predict_values(self._with_states(batch, seats))[:, 0].cpu().numpy()

    def _pack_deciding(self, everyone: Packed, seats: np.ndarray) -> Packed:
        """A copy, since the env may reuse its arrays. Packing can be dear, so seats that wait are left out first."""
        pack = self.policy.actor.network.pack
        return pack(everyone).select(seats) if len(seats) == everyone.n_rows else pack(everyone.select(seats))

    @th.no_grad()
    def _decide(self, env: VecEnv, observation: Observation) -> tuple[np.ndarray, int]:
        everyone = Packed.from_observation(observation)
        seats = everyone.deciding_rows()
        played = th.zeros((0, len(self.policy.actor.layout.nvec)), dtype=th.long)
        if len(seats):
            batch = self._with_states(self._pack_deciding(everyone, seats), seats)
            distribution, values, states = self.policy.heads(batch)
            played = recorded = distribution.sample()
            if self._rollout_is_cloned and self.warm_start is not None and self._arena is not None:
                advice = self._arena.bot_actions(self.warm_start.bot)
                recorded = everyone.gather(advice, played.shape[1]).to(self.device)
                by_bot = self.warm_start.played_by_bot(everyone.rows.numpy(), env.num_envs, self.cloned_steps)
                played = th.where(th.as_tensor(by_bot, device=self.device)[:, None], recorded, played)
                self.cloned_steps += len(seats)
            cell_log_probs = distribution.log_prob(recorded, per_cell=True)
            log_probs = distribution.sum_by_row(cell_log_probs).cpu().numpy()
            batch = batch.with_cells(action=recorded.cpu(), log_prob=cell_log_probs.cpu())
            if self.unit_credit is not None and values.units is not None:
                batch = batch.with_cells(unit_value=values.units.cpu())
            if self._states is not None and states is not None:
                self._states[seats] = states.cpu()
            self.rollout_buffer.add_decisions(seats, batch, values.seats.cpu().numpy(), log_probs)
        return everyone.spread(played, observation["mask"].shape[1:-1]), len(seats)

    def _record_tick(self, rewards: np.ndarray, dones: np.ndarray, infos: list[dict]) -> None:
        self.rollout_buffer.add_rewards(rewards)
        if self.unit_credit is not None and self._arena is not None:
            self.rollout_buffer.add_unit_rewards(self._arena.last_units(), dones)

    def _record_ends(self, seats: np.ndarray, cut_short: np.ndarray, last: Observation) -> None:
        if len(cut_short):
            can_act = has_decision(last["mask"])
            self.rollout_buffer.cut_short(cut_short, can_act, self._values_of(cut_short[can_act], last, can_act))
        self.rollout_buffer.close_decisions(seats)
        if self._states is not None:
            self._states[seats] = 0

    def collect_rollouts(  # type: ignore[override]
        self,
        env: VecEnv,
        callback: BaseCallback,
        rollout_buffer: CompactRolloutBuffer,
        n_rollout_steps: int,
        use_masking: bool = True,
    ) -> bool:
        """Step the env until its seats have made `n_rollout_steps` decisions each, on average."""
        self.rollout_buffer = rollout_buffer
        if not use_masking:
            self._mask_source = self.policy.mask_source = NOWHERE
        self.policy.set_training_mode(False)
        self._update_env(env, self.num_timesteps)
        self._rollout_is_cloned = self.is_cloning
        self._rollout_progress = self._current_progress_remaining
        self._cloned_before_rollout = self.cloned_steps
        rollout_buffer.reset()
        rollout_buffer.discount_ticks = self.discount_per == "tick"
        rollout_buffer.gamma, rollout_buffer.gae_lambda = self._scheduled(self.gamma), self._scheduled(self.gae_lambda)
        if self.unit_credit is not None:
            rollout_buffer.unit_gamma = self._scheduled(self.unit_credit.gamma)
        callback.update_locals(locals())
        callback.on_rollout_start()
        if self.rollout_workers:
            self._workers = self._workers or RolloutWorkers(self)
            goes_on = self._workers.collect(callback, n_rollout_steps, use_masking)
        else:
            goes_on = self._play_rollout(env, callback, n_rollout_steps)
        if goes_on:
            callback.on_rollout_end()
        return goes_on

    def _play_rollout(self, env: VecEnv, callback: BaseCallback, n_rollout_steps: int) -> bool:
        end = self.num_timesteps + n_rollout_steps * env.num_envs
        while self.num_timesteps < end:
            if not self._play_tick(env, callback):
                return False

        observation = self._observe(env)
        deciding = np.flatnonzero(has_decision(observation["mask"]))
        self.rollout_buffer.close_decisions(deciding, self._values_of(deciding, observation, deciding))
        self.rollout_buffer.finish()
        if (credit := self.unit_credit) is not None:
            self.rollout_buffer.finish_units(self._scheduled(credit.gae_lambda))
        return True

    def play_share(self, callback: BaseCallback, use_masking: bool) -> FinishedRollout:
        self.collect_rollouts(self.env, callback, self.rollout_buffer, self.n_steps, use_masking)  # type: ignore[arg-type]
        return self.rollout_buffer.finished()

    def take_shares(self, shares: list[tuple[int, FinishedRollout]]) -> None:
        self.rollout_buffer.fill([decisions for _, decisions in shares])
        if self.max_staleness and not self._rollout_is_cloned and len(self.rollout_buffer.returns):
            self.rollout_buffer.note_lags(self._log_probs_now)

    @th.no_grad()
    def _log_probs_now(self, batch: Packed) -> th.Tensor:
        return self.policy.actor_critic(batch).distribution.log_prob(batch.per_cell["action"], per_cell=True)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_states", "_cloned_before_rollout"]
