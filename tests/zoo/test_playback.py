"""The zoo's own playback shows an agent what it was trained on."""

import gymnasium as gym
import numpy as np
import pytest
import torch as th

from sb3_ext import MPPO
from sb3_ext.core.wrappers import with_stacked_frames, wrapped_with_mask
from sb3_ext.export.graphs import export_torchscript
from tests.algorithms.test_sight import Pictures

gym.register("Pictures-v0", Pictures)
RECIPE = "default: {policy: MlpPolicy, n_timesteps: 256, n_steps: 32, n_epochs: 1, evaluation: {freq: -1}, %s}"


@pytest.fixture
def first_observation(zoo_enjoy, monkeypatch):
    def enjoy(env_id, *flags):
        seen = []
        predict = MPPO.predict
        monkeypatch.setattr(MPPO, "predict", lambda model, obs, **kw: seen.append(obs) or predict(model, obs, **kw))
        zoo_enjoy(env_id, "-n", "2", *flags)
        return seen[0]

    return enjoy


def test_a_checkpoint_plays_under_its_own_statistics(train, first_observation):
    train("CartPole-v1", RECIPE % "normalize: true", "--save-freq", "32", "--seed", "0")
    mean, std = MPPO.load("logs/mppo/CartPole-v1_1/rl_model_32_steps.zip").preprocessing.mean_and_std["obs"]
    raw, _ = gym.make("CartPole-v1").reset(seed=0)
    np.testing.assert_allclose(first_observation("CartPole-v1", "--load-checkpoint", "32")[0], (raw - mean) / std, 1e-3)


def test_stacked_images_with_a_mask_play_back(train, first_observation):
    model = train("Pictures-v0", RECIPE % "frame_stack: 2", "-n", "32")
    assert first_observation("Pictures-v0")["obs"].shape[1:] == model.observation_space["obs"].shape


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("mask_source", ["method", None])
def test_a_runs_stacked_images_are_exported_in_the_envs_layout(train, tmp_path, mask_source):
    settings = f"frame_stack: 2, env_kwargs: {{mask_source: {mask_source or 'null'}}}"
    model = train("Pictures-v0", RECIPE % settings, "-n", "32")
    export_torchscript("logs/mppo/Pictures-v0_1/Pictures-v0.zip", tmp_path / "agent.pt")
    exported = th.jit.load(tmp_path / "agent.pt")
    raw = wrapped_with_mask(Pictures(mask_source=mask_source))
    env = with_stacked_frames(MPPO._wrap_env(raw), 2)
    seen, state = env.reset(), ()
    for _ in range(3):
        own = env.unwrapped._obs_from_buf()
        image = th.from_numpy(own["obs"][0] if isinstance(own, dict) else own[0])
        assert exported.get_value(image, *state) == pytest.approx(model.policy.predict_values(seen).item(), abs=1e-5)
        state = exported.predict(image, th.ones(4, dtype=th.bool), *state)[1:]
        seen, *_ = env.step(np.array([3]))


def test_a_recipes_python_sees_the_names_that_the_zoo_offers(train):
    recipe = RECIPE % """policy_kwargs: "dict(activation_fn=get_class_by_name('torch.nn.ELU'))\""""
    assert train("CartPole-v1", recipe, "-n", "32").policy.activation_fn.__name__ == "ELU"
