"""The zoo's own playback shows an agent what it was trained on."""

import importlib
import sys

import gymnasium as gym
import numpy as np
import pytest

from sb3_ext import MPPO
from tests.algorithms.test_sight import Pictures

gym.register("Pictures-v0", Pictures)
RECIPE = "default: {policy: MlpPolicy, n_timesteps: 256, n_steps: 32, n_epochs: 1, evaluation: {freq: -1}, %s}"


@pytest.fixture
def first_observation(monkeypatch):
    def enjoy(env_id, *flags):
        seen = []
        predict = MPPO.predict
        monkeypatch.setattr(MPPO, "predict", lambda model, obs, **kw: seen.append(obs) or predict(model, obs, **kw))
        monkeypatch.setattr(sys, "argv", ["enjoy", "--algo", "mppo", "--env", env_id, "--no-render", "-n", "2", *flags])
        importlib.import_module("rl_zoo3.enjoy").enjoy()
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


def test_a_recipes_python_sees_the_names_that_the_zoo_offers(train):
    recipe = RECIPE % """policy_kwargs: "dict(activation_fn=get_class_by_name('torch.nn.ELU'))\""""
    assert train("CartPole-v1", recipe, "-n", "32").policy.activation_fn.__name__ == "ELU"
