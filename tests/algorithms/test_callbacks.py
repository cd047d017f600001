"""What callbacks and subclasses can do with sb3-contrib's classes, they can do with ours."""

import numpy as np
import pytest
import torch as th
from sb3_contrib import QRDQN, MaskablePPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env as make_sb3_env

from sb3_ext import MPPO, MQRDQN, MuZero, make_vec_env
from tests.algorithms.test_family import QUICK
from tests.tiny_games import Match


class Calling(BaseCallback):
    def __init__(self, on_step=lambda _: None, on_rollout_end=lambda _: None):
        super().__init__()
        self.calls = on_step, on_rollout_end

    def _on_step(self):
        self.calls[0](self)
        return True

    def _on_rollout_end(self):
        self.calls[1](self)


def add_bonus(callback):
    callback.locals["rewards"] += 10


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", QUICK)
def test_a_bonus_that_a_callback_adds_is_learned_from(algorithm):
    model = algorithm("MlpPolicy", "CartPole-v1", gamma=0, seed=0, **QUICK[algorithm]).learn(16, Calling(add_bonus))
    if algorithm in (MQRDQN, MuZero):
        assert model.replay_buffer._records["reward"][:15].tolist() == [11] * 15
    else:
        assert model.rollout_buffer.returns == pytest.approx([11] * 16)


def outline(value):
    return (type(value), tuple(value.shape)) if hasattr(value, "shape") else value


@pytest.mark.parametrize(
    ("ours", "stock", "settings", "names"),
    [
        (MPPO, MaskablePPO, {"n_steps": 32}, "values log_probs obs_tensor action_masks n_steps n_rollout_steps"),
        (MQRDQN, QRDQN, {"train_freq": 8}, "buffer_actions num_collected_steps train_freq"),
    ],
)
def test_callbacks_find_the_same_locals_at_the_same_moment(ours, stock, settings, names):
    def outlines(algorithm):
        seen = []

        def look(callback):
            shown = [outline(callback.locals[name]) for name in f"actions new_obs rewards dones {names}".split()]
            is_before_the_step = callback.model._last_obs is not callback.locals["new_obs"]
            seen.append((shown, is_before_the_step, len(callback.model.ep_info_buffer), callback.num_timesteps))

        env = make_sb3_env(Match, 2, env_kwargs={"mask_source": "method" if ours is MPPO else None})
        algorithm("MlpPolicy", env, **settings).learn(64, Calling(look))
        return seen

    assert outlines(ours) == outlines(stock)


def test_a_waiting_seat_has_its_place_among_the_locals():
    seen = []
    MPPO("MlpPolicy", make_vec_env("Nim-v0", 2), n_steps=2).learn(4, Calling(lambda c: seen.append(dict(c.locals))))
    assert [(each["values"][:, 0] != 0).tolist() for each in seen[:2]] == [[True, False], [False, True]]


def test_the_buffer_shows_sb3s_arrays_and_takes_up_changed_rewards():
    ticks = []

    def note(callback):
        ticks.append({name: np.array(callback.locals[name]) for name in ("obs_tensor", "actions", "rewards")})

    def double(callback):
        buffer = callback.model.rollout_buffer
        for ours, name in ((buffer.observations, "obs_tensor"), (buffer.actions[:, 0], "actions")):
            assert np.array_equal(ours, np.concatenate([tick[name] for tick in ticks]))
        assert np.flatnonzero(buffer.episode_starts).tolist() == [0, 1, 20, 21]
        assert buffer.action_masks.sum(axis=1).tolist() == [3] * 24
        buffer.rewards *= 2
        buffer.compute_returns_and_advantage(callback.locals["values"], callback.locals["dones"])

    model = MPPO("MlpPolicy", make_sb3_env(Match, 2), n_steps=12, gamma=0, seed=0).learn(24, Calling(note, double))
    rewards = np.concatenate([tick["rewards"] for tick in ticks])
    assert rewards.any() and model.rollout_buffer.returns == pytest.approx(2 * rewards, abs=1e-6)


def test_updates_count_the_epochs_that_were_begun():
    model = MPPO("MlpPolicy", Match(), 0.1, 16, 16, n_epochs=50, target_kl=1e-6, seed=0).learn(16)
    assert model._n_updates == 2


def test_sb3s_hooks_are_called():
    calls = []

    class Mine(MQRDQN):
        def _on_step(self):
            super()._on_step()
            calls.append("step")

        def _update_learning_rate(self, optimizers):
            calls.append("rate")

    Mine("MlpPolicy", Match(), learning_starts=0, train_freq=2).learn(2)
    assert calls == ["step", "step", "rate"]


def test_a_policy_that_is_put_in_the_models_place_plays_and_learns():
    model, other = (MPPO("MlpPolicy", Match(), n_steps=16, seed=seed) for seed in (0, 1))
    model.policy = other.policy
    before = th.tensor(other.policy.parameters_to_vector())
    assert not th.tensor(model.learn(16).policy.parameters_to_vector()).equal(before)
    assert model._collector.policy is other.policy


def test_a_subclass_is_told_of_a_method_that_is_no_longer_called():
    with pytest.warns(UserWarning, match="does not call policy_losses of Mine"):
        type("Mine", (MPPO,), {"policy_losses": None})
    mixin = type("Mixin", (), {"ppo_losses": None})
    with pytest.warns(UserWarning, match="does not call ppo_losses of Mixed"):
        type("Mixed", (mixin, MPPO), {})
