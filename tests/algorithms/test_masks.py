"""A mask is used wherever it can be found, and is never lost without a word."""

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from sb3_contrib.common.maskable.evaluation import evaluate_policy as evaluate_masked
from stable_baselines3.common.env_util import make_vec_env as make_sb3_env
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnvWrapper, VecExtractDictObs, VecNormalize

from sb3_ext import MPPO, MQRDQN, InputError, MaskInObservation, MlpPolicy, MultiDiscreteArray, MuZero
from sb3_ext.core.spaces import as_mask
from sb3_ext.core.wrappers import wrapped_with_mask
from tests.algorithms.test_family import QUICK
from tests.algorithms.test_sight import IN_PROCESSES
from tests.tiny_games import Match

ONE_OF_EACH = [MPPO, MQRDQN, MuZero]
ONLY_THIRD = np.array([0, 0, 1, 0], bool)


def train(env, algorithm=MPPO, steps=64):
    """`Match` raises on an illegal action."""
    return algorithm("MlpPolicy", env, seed=0, **QUICK[algorithm]).learn(steps)


class BatchMasks(VecEnvWrapper):
    def reset(self):
        return self.venv.reset()

    def step_wait(self):
        return self.venv.step_wait()

    def action_masks(self):
        return np.stack(self.venv.env_method("_mask"))


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("algorithm", ONE_OF_EACH)
def test_a_vec_envs_own_masks_are_kept_to(algorithm):
    env = VecNormalize(BatchMasks(DummyVecEnv([lambda: Match(mask_source="private")] * 4)))
    assert train(env, algorithm).policy.mask_source == "method"


@pytest.mark.parametrize("source", ["info", "singular method"])
def test_training_keeps_to_a_mask_that_predict_cannot_see_and_says_so(source):
    with pytest.warns(UserWarning, match="Training keeps to this env's action_mask"):
        train(make_sb3_env(Match, 2, env_kwargs={"mask_source": source}), steps=200)


@pytest.mark.filterwarnings("error::UserWarning")
def test_pettingzoos_entry_serves_training_and_predict(tmp_path):
    train(Match(mask_source="pettingzoo"), steps=200).save(tmp_path / "model")
    observation = {"observation": np.zeros((50, 3), np.float32), "action_mask": np.tile(ONLY_THIRD, (50, 1))}
    assert set(MPPO.load(tmp_path / "model").predict(observation)[0]) == {2}


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: gym.wrappers.FlattenObservation(Match(mask_source="pettingzoo")), "FlattenObservation hides"),
        (lambda: gym.wrappers.FilterObservation(Match(mask_source="observation"), ["obs"]), "FilterObservation hides"),
        (lambda: VecExtractDictObs(DummyVecEnv([lambda: Match(mask_source="observation")]), "obs"), "DictObs hides"),
    ],
)
def test_a_wrapper_that_hides_the_mask_is_named(build, message):
    with pytest.warns(UserWarning, match=message):
        train(build(), steps=0)


class WithAttribute(Match):
    action_mask = np.ones(4, bool)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: gym.wrappers.FlattenObservation(Match(mask_source="pettingzoo")), "A wrapper hides"),
        (lambda: WithAttribute(mask_source=None), "In other processes it cannot be read"),
    ],
)
def test_a_mask_that_is_lost_in_another_process_gets_a_warning(build, message):
    env = make_sb3_env(build, **IN_PROCESSES)
    with pytest.warns(UserWarning, match=message):
        train(env, steps=0)
    env.close()


class Plural(Match):
    def _info(self):
        return {"action_masks": self._mask()}


class Late(Match):
    def _info(self):
        return {"action_mask": self._mask()} if self.ticks else {}


def test_the_plural_is_found_too_and_a_mask_that_only_steps_give_is_named():
    with pytest.warns(UserWarning, match="Training keeps to"):
        train(Plural(mask_source="private"), steps=100)
    with pytest.warns(UserWarning, match=r"since reset\(\) gives none"):
        train(Late(mask_source=None), steps=16)


def test_lifting_a_hidden_mask_is_refused_with_the_cause():
    with pytest.raises(InputError, match="FlattenObservation hides"):
        MaskInObservation(gym.wrappers.FlattenObservation(Match(mask_source="pettingzoo"))).reset()


@pytest.mark.slow
@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("source", ["pettingzoo", "observation", "method", "info"])
def test_a_recipes_wrappers_cannot_hide_the_mask(source):
    env = wrapped_with_mask(Match(mask_source=source), gym.wrappers.FlattenObservation)
    assert train(env, steps=200).observation_space["mask"].shape == (4,)


@pytest.mark.parametrize("algorithm", ONE_OF_EACH)
def test_a_model_that_trained_on_a_methods_masks_warns_when_it_gets_none(algorithm, tmp_path):
    model = train(Match(), algorithm, 16)
    model.save(tmp_path / "model")
    model.policy.save(tmp_path / "policy.pt")
    for player in (model, algorithm.load(tmp_path / "model"), type(model.policy).load(tmp_path / "policy.pt")):
        with pytest.warns(UserWarning, match="action masks, and got none"):
            player.predict(np.zeros(3, np.float32))


@pytest.mark.filterwarnings("error::UserWarning")
def test_there_is_no_warning_where_no_mask_is_lost():
    evaluate_masked(train(Match()), Match(), warn=False)
    train(Match(mask_source=None)).predict(np.zeros(3, np.float32))


@pytest.mark.parametrize("algorithm", QUICK)
@pytest.mark.parametrize("deterministic", [True, False])
def test_a_nan_in_the_observation_gives_a_legal_action_and_a_warning(algorithm, deterministic):
    model = algorithm("MlpPolicy", Match(), seed=0, **QUICK[algorithm])
    observations = np.float32([[np.nan, 0, 0], [0, 1, 0]])
    with pytest.warns(UserWarning, match="holds a NaN"):
        actions, _ = model.predict(observations, deterministic=deterministic, action_masks=ONLY_THIRD)
    assert actions.tolist() == [2, 2]


def test_a_nan_plays_no_illegal_action_before_it_stops_training():
    env = gym.wrappers.TransformObservation(Match((3, 5)), lambda obs: obs * np.nan, None)
    with pytest.warns(UserWarning, match="holds a NaN"), pytest.raises(FloatingPointError):
        train(env)


@pytest.mark.parametrize("wrong", [[0, 1, 2, 3], [0, -np.inf, 0, 0], [0.5, 0.5, 0, 0]])
def test_indices_logits_and_probabilities_are_not_taken_for_a_mask_in_silence(wrong):
    with pytest.warns(UserWarning, match="other values than 0 and 1"):
        as_mask(wrong, spaces.Discrete(4))


def test_an_entry_named_mask_that_the_method_contradicts_gets_a_warning():
    env = Match(mask_source="observation")
    env.action_masks = lambda: np.ones(4, bool)
    with pytest.warns(UserWarning, match=r"action_masks\(\) says otherwise"):
        train(env, steps=16)


@pytest.mark.parametrize(
    ("space", "given", "expected"),
    [
        (spaces.MultiDiscrete([2, 2]), np.array([[1, 0], [0, 1]]), [1, 0, 0, 1]),
        (spaces.MultiBinary(3), [[1, 0], [1, 1], [0, 1]], [1, 0, 1, 1, 0, 1]),
        (spaces.Discrete(4), np.array([[0, 1], [0, 0]], bool), [0, 1, 0, 0]),
        (spaces.Discrete(3), (True, False, True), [1, 0, 1]),
        (spaces.MultiDiscrete([3, 2]), (np.int8([1, 0, 1]), np.int8([0, 1])), [1, 0, 1, 0, 1]),
        (spaces.MultiDiscrete([2, 2]), (np.int8([1, 0]), np.int8([0, 1])), [1, 0, 0, 1]),
        (spaces.MultiDiscrete([3, 2]), [[True, False, True], [False, True]], [1, 0, 1, 0, 1]),
    ],
)
def test_masks_come_in_the_shapes_that_people_give(space, given, expected):
    assert as_mask(given, space).tolist() == [expected]
    assert as_mask([given] * 5, space).tolist() == [expected] * 5


@pytest.mark.parametrize(
    ("space", "given"),
    [
        (spaces.MultiDiscrete([3, 3]), np.ones((3, 2))),
        (spaces.MultiDiscrete([4, 2]), np.ones((2, 3))),
        (MultiDiscreteArray((4, 5), (3,)), np.ones((3, 4, 5))),
        (spaces.Discrete(2), ["up", "down"]),
        (spaces.Discrete(2), None),
    ],
)
def test_a_mask_whose_order_would_be_guessed_is_refused(space, given):
    with pytest.raises(InputError, match="mask"):
        as_mask(given, space)


def test_a_mask_for_each_component_serves_training_and_predict():
    env = Match((3, 5))
    env.action_masks = lambda: tuple(np.split(env._mask(), [3]))
    only = ([0, 1, 0], [0, 0, 0, 1, 0])
    assert train(env).predict(np.zeros(3, np.float32), action_masks=only)[0].tolist() == [1, 3]


def test_the_distribution_reads_as_sb3_contribs_does():
    observations = th.zeros(2, 3)
    policy = MlpPolicy(spaces.Box(0, 1, (3,)), spaces.Discrete(4), lambda _: 0)
    masks = np.array([[1, 0, 1, 0], [0, 0, 0, 1]])
    late = policy.get_distribution(observations)
    late.apply_masking(masks)
    for distribution in (policy.get_distribution(observations, masks), late):
        assert distribution.distribution.probs.tolist() == [[0.5, 0, 0.5, 0], [0, 0, 0, 1]]
        actions = distribution.get_actions(deterministic=True)
        assert actions.tolist() == [0, 3]
        assert distribution.log_prob(actions).exp().tolist() == [0.5, 1]

    policy = MlpPolicy(spaces.Box(0, 1, (3,)), spaces.MultiDiscrete([2, 2]), lambda _: 0)
    first, second = policy.get_distribution(observations, masks).distributions
    assert (first.probs[0].tolist(), second.probs[1].tolist()) == ([1, 0], [0, 1])
