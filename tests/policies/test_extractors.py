import warnings

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.callbacks import MaskableEvalCallback
from sb3_contrib.common.maskable.evaluation import evaluate_policy
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.torch_layers import CombinedExtractor

from sb3_ext import MPPG, MPPO, MPPOLSTM, MQRDQN, CnnPolicy, InputError, MaskInObservation, MultiDiscreteArray, MuZero
from sb3_ext.core.spaces import mask_space
from sb3_ext.export.portable import Portable
from sb3_ext.policies.policies import MultiInputPolicy
from sb3_ext.util import errors
from tests.policies.pictures import IMAGE, SHORT, SMALL_CNN, VECTOR, Noise, Normed, masked

PICTURED = spaces.Dict(picture=IMAGE, clock=VECTOR)
OFF_POLICY = {"buffer_size": 64, "learning_starts": 8, "batch_size": 4}


def shapes_of(policy):
    return [weight.shape for weight in policy.parameters()]


@pytest.mark.parametrize(
    ("policy", "space", "kwargs"),
    [
        ("CnnPolicy", IMAGE, SMALL_CNN),
        ("CnnPolicy", IMAGE, {**SMALL_CNN, "share_features_extractor": False, "net_arch": [4]}),
        ("MultiInputPolicy", PICTURED, {"features_extractor_class": CombinedExtractor}),
        (MaskableActorCriticPolicy, VECTOR, {"features_extractor_class": Normed}),
    ],
)
def test_the_same_arguments_build_sb3_contribs_network(policy, space, kwargs):
    ours, theirs = (each(policy, masked(space), policy_kwargs=kwargs, **SHORT).policy for each in (MPPO, MaskablePPO))
    assert shapes_of(ours) == shapes_of(theirs)
    assert type(ours.features_extractor) is type(theirs.features_extractor)
    assert ours.share_features_extractor == theirs.share_features_extractor

    ours.load_state_dict(theirs.state_dict())
    observation, _ = theirs.obs_to_tensor(space.sample())
    th.testing.assert_close(ours.eval().extract_features(observation), theirs.eval().extract_features(observation))


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        (MPPG, {**SHORT, "n_policy_iterations": 1, "n_aux_epochs": 1}),
        (MPPOLSTM, SHORT),
        (MQRDQN, OFF_POLICY),
        (MuZero, {**OFF_POLICY, "search": {"n_simulations": 2}}),
    ],
)
def test_the_other_algorithms_train_a_cnn_and_reload_it_without_trust(algorithm, settings, tmp_path):
    model = algorithm("CnnPolicy", masked(IMAGE), policy_kwargs=SMALL_CNN, seed=0, **settings)
    kernel = model.policy.actor.network.features_extractor.cnn[0].weight
    before = kernel.clone()
    model.learn(32).save(tmp_path / "cnn.zip")
    assert not th.equal(kernel, before)
    loaded = algorithm.load(tmp_path / "cnn.zip", trusted=False)
    assert th.equal(loaded.policy.actor.network.features_extractor.cnn[0].weight, kernel)


def test_the_maskable_callback_and_evaluation_keep_to_an_action_maskers_mask(tmp_path):
    only_one = Monitor(masked(VECTOR, legal=[1]))
    model = MPPO("MlpPolicy", masked(VECTOR), policy_kwargs={"features_extractor_class": Normed}, **SHORT)
    callback = MaskableEvalCallback(only_one, eval_freq=8, best_model_save_path=tmp_path, verbose=0)
    model.learn(16, callback)
    assert callback.best_mean_reward == 1
    assert model.policy.features_extractor.norm.num_batches_tracked == 2  # in the updates alone
    assert evaluate_policy(MPPO.load(tmp_path / "best_model.zip"), only_one) == (1, 0)
    with pytest.raises(InputError, match="Normed"):
        MPPO.load(tmp_path / "best_model.zip", trusted=False)


def test_an_extractor_reads_the_image_of_an_env_whose_mask_was_lifted_and_is_exported():
    model = MPPO("CnnPolicy", MaskInObservation(masked(IMAGE)), policy_kwargs=SMALL_CNN, **SHORT)
    portable = Portable(model)
    traced = th.jit.trace(portable, portable.example_inputs(), check_trace=False)  # as the export does
    batch = {"obs": np.stack([IMAGE.sample() for _ in range(3)]), "mask": np.ones((3, 5), bool)}
    _, values = traced(*(th.from_numpy(batch[name]) for name in portable.input_names))
    th.testing.assert_close(values, model.policy.predict_values(model.policy.obs_to_tensor(batch)[0])[:, 0])


def test_an_extractor_sees_the_whole_mask_of_a_grid():
    actions = MultiDiscreteArray((2, 3), (2,))
    space = spaces.Dict(mask=mask_space(actions), obs=VECTOR)
    policy = MultiInputPolicy(space, actions, lambda _: 0.1, features_extractor_class="CombinedExtractor")
    mask = np.random.default_rng(0).random((4, 2, 3, 2)) < 0.3
    features = policy.extract_features({"mask": mask, "obs": np.zeros((4, 3), np.float32)})
    assert np.array_equal(features[:, :12], mask.reshape(4, 12))


def test_a_flattened_image_in_a_dictionary_is_warned_of(monkeypatch):
    monkeypatch.setattr(errors, "_warned", {})
    with pytest.warns(UserWarning, match="flattens the image 'picture'.*CombinedExtractor"):
        model = MPPO("MultiInputPolicy", Noise(PICTURED), **SHORT)
    assert model.policy.mlp_extractor.policy_net[0].in_features == 36 * 38 * 2 + 3
    monkeypatch.setattr(errors, "_warned", {})
    with warnings.catch_warnings(action="error"):
        MPPO("MlpPolicy", Noise(IMAGE), **SHORT)
        MPPO("MultiInputPolicy", Noise(PICTURED), policy_kwargs={"normalize_images": True}, **SHORT)


@pytest.mark.parametrize(
    ("space", "kwargs", "message"),
    [
        (spaces.Box(0, 255, (2, 6, 7), np.uint8), {}, "(?s)NatureCNN cannot be built.*use ResNetPolicy"),
        (VECTOR, {}, "only with images"),
        (PICTURED, {}, "Use MultiInputPolicy"),
        (VECTOR, {"features_extractor_class": "CombinedExtractor"}, "reads a Dict"),
        (VECTOR, {"features_extractor_class": "os:system"}, "Unknown features_extractor_class"),
        (VECTOR, {"features_extractor_class": Normed(VECTOR)}, "takes a class"),
        (VECTOR, {"features_extractor_class": th.nn.Identity}, "features_dim"),
        (VECTOR, {"features_extractor_class": Normed, "features_extractor_kwargs": {"depth": 2}}, "'depth'"),
    ],
)
def test_an_extractor_that_does_not_fit_is_refused(space, kwargs, message):
    with pytest.raises(InputError, match=message):
        CnnPolicy(space, spaces.Discrete(2), lambda _: 0.1, **kwargs)
