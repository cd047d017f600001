"""An agent sees what it was trained on, or the user is told what differs."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3.common.env_util import make_vec_env as make_sb3_env
from stable_baselines3.common.vec_env import SubprocVecEnv, VecFrameStack, VecNormalize

from sb3_ext import MPPO, InputError, MaskInObservation, MuZero, make_vec_env
from sb3_ext.core.sight import WrapperRecord, records_of, wrap
from sb3_ext.core.wrappers import VecObsFrameStack, wrapped_with_mask
from sb3_ext.evaluation.matches import Contest, evaluate
from sb3_ext.export.graphs import export_torchscript
from sb3_ext.registry import load_agent
from sb3_ext.storage.trust import distrusting
from tests.tiny_games import Match, Nim

IN_PROCESSES = {"vec_env_cls": SubprocVecEnv, "vec_env_kwargs": {"start_method": "fork"}}
QUICK = {"n_steps": 16, "batch_size": 128, "n_epochs": 4, "learning_rate": 5e-3, "seed": 0}


class Rolled(gym.ObservationWrapper):
    def __init__(self, env, by):
        super().__init__(env)
        self.by = by

    def observation(self, observation):
        return {**observation, "obs": np.roll(observation["obs"], self.by)}


class ReversedMask(gym.ObservationWrapper):
    def observation(self, observation):
        return {**observation, "mask": observation["mask"][::-1]}


class ReversedActions(gym.ActionWrapper):
    def action(self, action):
        return 2 - action


class Remembering(gym.Wrapper):
    def step(self, action):
        return self.env.step(action)


class Peeking(gym.ObservationWrapper):
    def observation(self, observation):
        assert self.unwrapped.game.stones.size
        return observation


def nim_under(*wrappers, n_envs=1, **settings):
    wrapper = partial(wrapped_with_mask, wrap=partial(wrap, wrappers=wrappers))
    return make_sb3_env("Nim-v0", n_envs, 0, wrapper_class=wrapper, env_kwargs=settings)


def seen_by(actor):
    seen = []
    actor.register_forward_hook(lambda _, args, __: seen.append(args[0].per_row["obs"]))
    return seen


@pytest.mark.slow
@pytest.mark.filterwarnings("error::UserWarning")
def test_self_play_and_evaluation_keep_to_observation_and_action_wrappers(tmp_path):
    """Nim raises on an illegal move, and an agent that saw the wrong number of stones would lose."""
    wrappers = [(Rolled, {"by": 1}), (ReversedMask, {}), (ReversedActions, {})]
    env = nim_under(*wrappers, n_envs=8, opponents={"self": 1, "pool": 1})
    MPPO("MlpPolicy", env, **QUICK).learn(3000).save(path := str(tmp_path / "nim.zip"))
    assert evaluate(Contest(path, "random", deterministic=True), 100)["wins"] >= 85


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_self_opponent_sees_through_wrappers_that_no_checkpoint_could_build():
    def negated(observation):
        return {**observation, "obs": -observation["obs"]}

    model = MPPO("MlpPolicy", gym.wrappers.TransformObservation(gym.make("Nim-v0"), negated, None), **QUICK)
    seen = seen_by(model.policy.actor)
    model.learn(16)
    assert len(seen) > 30 and th.cat(seen).max() == 0
    assert model.env_wrappers == (WrapperRecord("TransformObservation"),)


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_flattened_game_with_stacked_frames_plays_from_its_checkpoint(tmp_path):
    env = VecObsFrameStack(VecNormalize(nim_under((gym.wrappers.FlattenObservation, {})), norm_obs_keys=["obs"]), 2)
    MPPO("MlpPolicy", env, **QUICK).learn(16).save(path := str(tmp_path / "nim.zip"))
    assert evaluate(Contest(path, "self"), 4)["episodes"] == 4


@pytest.mark.parametrize("wrapper", [Remembering, Peeking])
def test_a_wrapper_that_cannot_serve_another_seat_is_named(wrapper, tmp_path):
    with pytest.warns(UserWarning, match=f"without the wrapper {wrapper.__name__}"):
        MPPO("MlpPolicy", nim_under((wrapper, {})), **QUICK).learn(16).save(path := str(tmp_path / "nim.zip"))
    with pytest.warns(UserWarning, match=f"without the wrapper {wrapper.__name__}"):
        evaluate(Contest(path, "random"), 2)
    with pytest.warns(UserWarning, match=f"The export.*{wrapper.__name__}"):
        export_torchscript(path, tmp_path / "nim.pt")


def test_a_misfit_names_the_wrapper_that_it_comes_from(tmp_path):
    env = nim_under((gym.wrappers.TimeLimit, {"max_episode_steps": 9}), (gym.wrappers.TimeAwareObservation, {}))
    MPPO("MlpPolicy", env).save(tmp_path / "nim.zip")
    with pytest.raises(InputError, match="trained under the wrapper TimeAwareObservation"):
        load_agent(str(tmp_path / "nim.zip"), Nim(1))


def test_a_checkpoint_that_records_no_wrappers_is_checked_against_its_recipe(tmp_path):
    MPPO("MlpPolicy", make_vec_env("Nim-v0")).save(tmp_path / "nim.zip", exclude=["env_wrappers"])
    (tmp_path / "Nim-v0").mkdir()
    (tmp_path / "Nim-v0/config.yml").write_text("env_wrapper: mine.Negated")
    with pytest.warns(UserWarning, match="without the env_wrapper in"):
        load_agent(str(tmp_path / "nim.zip"), Nim(1))


def test_an_untrusted_checkpoint_builds_no_wrapper(tmp_path):
    MPPO("MlpPolicy", nim_under((Rolled, {"by": 1}))).save(tmp_path / "nim.zip")
    with distrusting(), pytest.raises(InputError, match=r"'env_wrappers' names .*:Rolled"):
        load_agent(str(tmp_path / "nim.zip"), Nim(1))


class Unprintable(Match):
    def __str__(self):
        return str(self.wanted)  # not there before a reset


@pytest.mark.parametrize(
    ("wrapper", "expected"),
    [
        (partial(Rolled, by=1), WrapperRecord("(some ObservationWrapper)")),
        (partial(wrap, wrappers=[(Rolled, {"by": 1})]), WrapperRecord("Rolled", f"{__name__}:Rolled", {"by": 1})),
    ],
)
def test_wrappers_in_other_processes_are_known_by_their_kind_or_by_their_recipe(wrapper, expected):
    env = make_sb3_env(Unprintable, wrapper_class=wrapper, **IN_PROCESSES)
    assert records_of(env) == (expected,)
    env.close()


class Scaled(gym.ObservationWrapper):
    def __init__(self, env, **settings):
        super().__init__(env)
        self.factor = settings.get("factor", 1)
        self.history = []

    def observation(self, observation):
        self.history.append(self.factor)
        return observation


@pytest.mark.parametrize("wrapper", [lambda env: Rolled(env, 2), partial(Scaled, factor=2)])
def test_a_wrapper_is_not_built_anew_with_arguments_that_are_only_guessed(wrapper):
    assert records_of(nim_under((wrapper, {})))[0].path is None


def test_the_self_opponent_leaves_the_state_of_the_learners_wrapper_alone():
    env = Scaled(gym.make("Nim-v0"))
    with pytest.warns(UserWarning, match="Scaled keeps a state"):
        model = MPPO("MlpPolicy", env, **QUICK).learn(16)
    monitor = model.env.envs[0]
    assert len(env.history) == monitor.total_steps + len(monitor.episode_lengths) + 1


def normalized(env):
    return VecNormalize(env, norm_obs_keys=["obs"])


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: nim_under((Rolled, {"by": 1}), opponents="random"), "VecNormalize normalised obs, and now nothing"),
        (lambda: normalized(nim_under((Rolled, {"by": 1}), opponents="random")), "has other statistics"),
        (lambda: normalized(nim_under((Rolled, {"by": 2}))), r"were Rolled\(by=1\), and are now Rolled\(by=2\)"),
        (lambda: normalized(nim_under()), "and are now none"),
    ],
)
def test_going_on_in_an_env_that_differs_gets_a_warning(other, message, tmp_path):
    model = MPPO("MlpPolicy", normalized(nim_under((Rolled, {"by": 1}))), **QUICK).learn(16)
    model.save(tmp_path / "nim.zip")
    with pytest.warns(UserWarning, match=message):
        MPPO.load(tmp_path / "nim.zip", other())
    with pytest.warns(UserWarning, match=message):
        model.set_env(other())


class Pictures(Match):
    def __init__(self, shape=(6, 8, 3), mask_source="method"):
        super().__init__(mask_source=mask_source)
        self.observation_space = spaces.Box(0, 255, shape, np.uint8)

    def _observe(self):
        super()._observe()
        return self.np_random.integers(256, size=self.observation_space.shape, dtype=np.uint8)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("build", [Pictures, Match])
@pytest.mark.parametrize("n_frames", [1, 3])
def test_an_export_takes_the_envs_own_observations_under_sb3s_stacking_and_transposing(build, n_frames, tmp_path):
    def new_env():
        env = make_sb3_env(build, seed=0)
        return VecFrameStack(env, n_frames) if n_frames > 1 else env

    model = MPPO("MlpPolicy", new_env(), policy_kwargs={"net_arch": [8]}, seed=0)
    model.save(tmp_path / "model.zip")
    export_torchscript(str(tmp_path / "model.zip"), tmp_path / "agent.pt")
    exported = th.jit.load(tmp_path / "agent.pt")
    raw, state, memories = make_sb3_env(build, seed=0), (), [None]
    own, wrapped = raw.reset(), model.env.reset()
    for _ in range(4):
        mask = raw.env_method("action_masks")[0]
        inputs = th.from_numpy(own[0])
        value = model.policy.predict_values(wrapped).item()
        assert exported.get_value(inputs, *state) == pytest.approx(value, abs=1e-5)
        seen, memories = model.preprocessing({"obs": own, "mask": mask[None]}, memories)
        assert np.array_equal(seen["obs"], wrapped)
        if n_frames > 1:
            state = exported.predict(inputs, th.from_numpy(mask), *state)[1:]
        action = np.flatnonzero(mask)[:1]
        own, wrapped = raw.step(action)[0], model.env.step(action)[0]


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(6, 8, 3), (3, 6, 8)])
def test_muzeros_resnet_reads_an_images_channels_as_channels(shape, tmp_path):
    model = MuZero("ResNetPolicy", MaskInObservation(Pictures(shape)), learning_starts=0, train_freq=4).learn(8)
    model.save(tmp_path / "model.zip")
    tower = MuZero.load(tmp_path / "model.zip", model.env).policy.planner.network
    assert (tower.stem.in_channels, tower.state_shape[1:]) == (3, (6, 8))
