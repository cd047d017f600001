import io
import json
import zipfile

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env as make_sb3_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import SubprocVecEnv

from sb3_ext import MPPO, CompactRolloutBuffer, InputError, MlpPolicy, MultiDiscreteArray, WindowPolicy, make_vec_env
from sb3_ext.evaluation.matches import Contest, evaluate
from sb3_ext.storage.archive import MANIFEST
from tests.tiny_games import Match

QUICK = {"n_steps": 32, "batch_size": 64, "n_epochs": 4, "learning_rate": 5e-3, "seed": 0}


def weights(model):
    return model.policy.parameters_to_vector()


@pytest.mark.slow
@pytest.mark.parametrize("nvec", [(4,), (3, 5)])
@pytest.mark.parametrize("mask_source", ["observation", "method", None])
def test_it_learns_ordinary_envs_without_an_illegal_action(nvec, mask_source):
    env = make_sb3_env(Match, 4, env_kwargs={"nvec": nvec, "mask_source": mask_source})
    model = MPPO("MlpPolicy", env, gamma=0.5, **QUICK).learn(1500)
    single = Match(nvec, mask_source)
    obs, _ = single.reset(seed=1)
    for _ in range(10):
        masks = single.action_masks() if mask_source == "method" else None
        obs, reward, *_ = single.step(model.predict(obs, deterministic=True, action_masks=masks)[0])
        assert reward == 1


def test_with_everything_legal_an_update_equals_sb3s_ppo():
    settings = {
        "n_steps": 64,
        "batch_size": 128,
        "n_epochs": 3,
        "ent_coef": 0.01,
        "clip_range": 0.001,
        "clip_range_vf": 0.1,
    }
    ours, theirs = (kind("MlpPolicy", make_sb3_env("CartPole-v1", 2), seed=0, **settings) for kind in (MPPO, PPO))
    th.nn.utils.vector_to_parameters(th.tensor(weights(ours)), theirs.policy.parameters())
    ours.learn(0)
    ours.collect_rollouts(ours.env, ours._init_callback(None), ours.rollout_buffer, 64)
    (samples,) = ours.rollout_buffer.get()
    buffer = theirs.rollout_buffer
    fields = {
        "observations": samples.observations.per_row["obs"],
        "actions": samples.actions,
        "values": samples.old_values,
    }
    fields |= {"log_probs": samples.old_log_prob, "advantages": samples.advantages, "returns": samples.returns}
    for name, values in fields.items():
        getattr(buffer, name)[:] = values.reshape(getattr(buffer, name).shape).numpy()
    buffer.full, before = True, weights(ours)
    theirs.set_logger(configure(format_strings=[]))
    ours.train()
    theirs.train()
    assert ours.logger.name_to_value["train/clip_fraction"] > 0
    np.testing.assert_allclose(weights(ours) - before, weights(theirs) - before, atol=2e-6)


def test_a_ratio_per_cell_starts_with_the_joint_ratios_gradient():
    model = MPPO("WindowPolicy", make_vec_env("LuxS2Small-v0", 2), n_steps=16, learning_rate=0, seed=0).learn(32)
    (samples,) = model.rollout_buffer.get()
    assert len(samples.actions) > len(samples.returns)
    gradients = []
    for model.per_cell_ratio in (False, True):
        model._learner.settings = model._settings()
        loss = model._learner.ppo_losses(samples)["loss"]
        gradients.append(th.autograd.grad(loss, list(model.policy.actor_critic.network.parameters())))
    th.testing.assert_close(*gradients, atol=1e-5, rtol=1e-3)


@pytest.mark.slow
def test_self_play_masters_a_turn_based_game(nim_model):
    model, stones = MPPO.load(nim_model), np.array([1, 2, 3, 5, 6, 7, 9, 10, 11])
    observation = {"obs": np.eye(12, dtype=np.float32)[stones], "mask": np.arange(1, 4) <= stones[:, None]}
    assert (model.predict(observation, deterministic=True)[0] + 1).tolist() == (stones % 4).tolist()


@pytest.mark.slow
def test_a_team_whose_agents_die_learns_to_focus_its_blows(tmp_path):
    model = MPPO("MlpPolicy", make_vec_env("Brawl-v0", 24, opponents="random"), **QUICK)
    model.learn(18_000).save(tmp_path / "m.zip")
    assert evaluate(Contest(str(tmp_path / "m.zip"), "random"), 100)["wins"] >= 90


def test_steps_count_decisions_and_waiting_seats_cost_no_network_call():
    model = MPPO("MlpPolicy", make_vec_env("Nim-v0", 4), n_steps=8, n_epochs=1, seed=0)
    rows = []
    model.policy.actor_critic.register_forward_hook(lambda _, args, __: rows.append(args[0].n_rows))
    model.learn(0)
    model.collect_rollouts(model.env, model._init_callback(None), model.rollout_buffer, 8)
    assert model.num_timesteps == 32
    assert rows == [2] * 17  # sixteen ticks with one mover in each of two matches, and the last values


@pytest.mark.parametrize(("truncated", "expected"), [(True, 1 + 0.5 * 7), (False, 1)])
def test_only_a_time_out_is_bootstrapped(truncated, expected):
    class OneStep(Match):
        def step(self, action):
            return self._observe(), 1.0, not truncated, truncated, {}

    model = MPPO("MlpPolicy", OneStep(), n_steps=4, gamma=0.5, learning_rate=0)
    th.nn.init.zeros_(model.policy.actor_critic.value_net.weight)
    th.nn.init.constant_(model.policy.actor_critic.value_net.bias, 7)
    assert model.learn(4).rollout_buffer.returns.tolist() == [expected] * 4


@pytest.mark.slow
def test_stock_maskable_ppo_trains_our_policies():
    env = make_sb3_env(Match, 4, env_kwargs={"nvec": (3, 5), "mask_source": "method"})
    model = MaskablePPO(MlpPolicy, env, gamma=0.5, rollout_buffer_class=CompactRolloutBuffer, **QUICK).learn(1500)
    assert np.mean([episode["r"] for episode in model.ep_info_buffer][-20:]) > 9

    model = MaskablePPO(WindowPolicy, make_vec_env("LuxS2-v0", 2), rollout_buffer_class=CompactRolloutBuffer, **QUICK)
    before = weights(model)
    assert not np.array_equal(weights(model.learn(64)), before)


def test_schedules_reach_the_optimizer_the_buffer_and_the_env():
    seen = []

    class Watch(BaseCallback):
        def _on_step(self):
            return True

        def _on_rollout_end(self):
            buffer, arena = self.model.rollout_buffer, self.training_env.arena
            seen.append(
                (
                    buffer.gamma,
                    buffer.gae_lambda,
                    arena.reward_weights.values[0],
                    self.model.policy.optimizer.param_groups[0]["lr"],
                )
            )

    env = make_vec_env("Nim-v0", 2, reward_weights={"win": {"linear": [0, 8]}})
    settings = {
        "gamma": {"linear": [0.5, 0.9]},
        "gae_lambda": "lin_1",
        "ent_coef": "lin_1",
        "learning_rate": "lin_1e-3",
    }
    model = MPPO("MlpPolicy", env, n_steps=8, **settings).learn(64, Watch())
    assert seen[2] == pytest.approx((0.7, 0.5, 4, 7.5e-4))  # the rate is that of the update before
    assert model.logger.name_to_value["train/ent_coef"] == 0.25


@pytest.mark.slow
def test_a_warm_start_clones_policy_and_value_once():
    env = make_vec_env("Nim-v0", 16, opponents="random")
    model = MPPO("MlpPolicy", env, warm_start={"bot": "perfect", "steps": 6000, "learning_rate": 5e-3}, **QUICK).learn(
        6000
    )
    stones = np.arange(1, 12)
    observation = {"obs": np.eye(12, dtype=np.float32)[stones], "mask": np.arange(1, 4) <= stones[:, None]}
    assert model.predict(observation, deterministic=True)[0].tolist() == (np.maximum(stones % 4, 1) - 1).tolist()
    values = model.policy.predict_values(observation)[:, 0]
    assert values[stones % 4 > 0].min() > 0.8 > values[stones == 4] > 0  # from four, only a blunder lets it win
    assert "train/policy_gradient_loss" in model.learn(1).logger.name_to_value


@pytest.mark.slow
def test_the_same_seed_gives_the_same_run():
    def run(seed):
        env = make_vec_env("LuxS2Small-v0", 6, opponents={"self": 3, "pool": 2, "random": 1}, max_episode_length=20)
        return weights(MPPO("WindowPolicy", env, n_steps=16, n_epochs=1, seed=seed).learn(300))

    assert np.array_equal(run(3), run(3))
    assert not np.array_equal(run(3), run(4))


@pytest.mark.filterwarnings("error:No sb3_ext algorithm")
def test_self_play_reaches_envs_in_other_processes():
    env = make_sb3_env("Nim-v0", 2, vec_env_cls=SubprocVecEnv, vec_env_kwargs={"start_method": "fork"})
    MPPO("MlpPolicy", env, n_steps=8).learn(32)
    assert all(arena.learner is not None for arena in env.get_attr("arena"))
    env.close()


def test_a_checkpoint_holds_its_configuration_and_goes_on_training(tmp_path):
    env = make_vec_env("LuxS2Small-v0", 2, max_episode_length=30)
    model = MPPO("WindowPolicy", env, gamma="lin_0.9", per_cell_ratio=True, policy_kwargs={"window": 3}, **QUICK).learn(
        64
    )
    model.save(tmp_path / "é model")
    assert [path.name for path in tmp_path.iterdir()] == ["é model.zip"]
    with zipfile.ZipFile(tmp_path / "é model.zip") as archive:
        assert json.loads(archive.read(MANIFEST)) == {"format_version": 2, "algo": "mppo", "env_id": "LuxS2Small-v0"}
        assert "_last_obs" not in json.loads(archive.read("data"))

    loaded = MPPO.load(tmp_path / "é model")
    assert (loaded.env_kwargs, loaded.per_cell_ratio, loaded.gamma) == ({"max_episode_length": 30}, True, model.gamma)
    assert np.array_equal(weights(loaded), weights(model))
    loaded.set_env(env)
    assert loaded.learn(64, reset_num_timesteps=False).num_timesteps == 128

    model.save(buffer := io.BytesIO())
    assert np.array_equal(weights(MPPO.load(buffer)), weights(model))


def test_an_agent_plays_and_trains_on_another_map_size(tmp_path):
    MPPO("WindowPolicy", make_vec_env("LuxS2Small-v0", 2), **QUICK).save(tmp_path / "small.zip")
    large = make_vec_env("LuxS2Large-v0", 2, max_episode_length=5)
    assert evaluate_policy(MPPO.load(tmp_path / "small.zip"), large, 2, return_episode_rewards=True)[1] == [5, 5]
    assert MPPO.load(tmp_path / "small.zip", large).learn(64).action_space.shape == (64, 64, 6)


@pytest.mark.slow
def test_checkpoints_that_cannot_be_used_are_refused_by_name(nim_model, tmp_path):
    with pytest.raises(InputError, match=r"nim\.zip does not fit this env"):
        MPPO.load(nim_model, make_vec_env("Brawl-v0"))
    with open(nim_model, "rb") as whole:  # noqa: PTH123
        (tmp_path / "cut.zip").write_bytes(whole.read(3000))
    with pytest.raises(InputError, match=r"cut\.zip.*cut short"):
        MPPO.load(tmp_path / "cut.zip")
    with zipfile.ZipFile(tmp_path / "new.zip", "w") as archive:
        archive.writestr(MANIFEST, '{"format_version": 3}')
    with pytest.raises(InputError, match=r"format 3.*Upgrade"):
        MPPO.load(tmp_path / "new.zip")


def test_a_failed_save_leaves_the_old_checkpoint(nim_model, tmp_path, monkeypatch):
    model, path = MPPO.load(nim_model), tmp_path / "model.zip"
    path.write_bytes(b"old")

    def full_disk(_):
        raise OSError("No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        model.save(path)
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [("model.zip", b"old")]


@pytest.mark.parametrize(("reward", "message"), [(np.nan, "env gave a reward"), (1e30, "value_loss inf")])
def test_a_nan_stops_training_before_it_reaches_the_weights(reward, message):
    model = MPPO("MlpPolicy", gym.wrappers.TransformReward(Match(), lambda _: reward), n_steps=8)
    with pytest.raises(FloatingPointError, match=message):
        model.learn(8)
    assert np.isfinite(weights(model)).all()


@pytest.mark.parametrize(
    ("policy", "settings", "message"),
    [
        ("WindwPolicy", {}, "Did you mean 'WindowPolicy'"),
        ("WindowPolicy", {}, "needs MultiDiscreteArray actions"),
        ("MlpPolicy", {"policy_kwargs": {"net_arc": [8]}}, "Did you mean 'net_arch'"),
        ("MlpPolicy", {"discount_per": "step"}, "decision, tick"),
        ("MlpPolicy", {"gamma": 9.9}, "gamma must be between 0 and 1"),
        ("MlpPolicy", {"warm_start": {"bot": "perfct", "steps": 9}}, "Did you mean 'perfect'"),
    ],
)
def test_bad_settings_are_refused_before_training(policy, settings, message):
    with pytest.raises(InputError, match=message):
        MPPO(policy, make_vec_env("Nim-v0"), **settings)


def test_a_mask_of_the_wrong_shape_is_refused():
    env = Match(mask_source="observation")
    env.observation_space["mask"] = gym.spaces.MultiBinary(5)
    with pytest.raises(InputError, match=r"mask has shape \(5,\).*needs \(4,\)"):
        MPPO("MlpPolicy", env)
    env = Match()
    env.action_masks = lambda: np.ones(3, bool)
    with pytest.raises(InputError, match=r"mask has shape \(1, 3\).*needs \(4,\)"):
        MPPO("MlpPolicy", env).learn(1)


def test_a_time_out_is_valued_under_the_last_mask_when_masks_come_from_a_method():
    class OneCell(gym.Env):
        action_space, observation_space = MultiDiscreteArray((4, 4), (2,)), gym.spaces.Box(0, 1, (4, 4, 1))

        def reset(self, *, seed=None, options=None):
            return np.ones((4, 4, 1), np.float32), {}

        def step(self, action):
            return self.reset()[0], 0.0, False, True, {}

        def action_masks(self):
            return np.arange(32).reshape(4, 4, 2) < 2

    buffer = MPPO("WindowPolicy", OneCell(), n_steps=4, gamma=1, seed=0).learn(4).rollout_buffer
    np.testing.assert_allclose(buffer.returns, buffer.values, atol=1e-6)
