"""Lists of acting units give the numbers that whole boards give, and whoever needs the boards still gets them."""

import copy
import pickle

import numpy as np
import pytest
import torch as th
from stable_baselines3.common.callbacks import CallbackList, EveryNTimesteps
from stable_baselines3.common.vec_env import VecEnvWrapper, VecNormalize

from sb3_ext import MPPO, MPPOLSTM, make_vec_env
from sb3_ext.core.deferred import Deferred, DeferredDict
from sb3_ext.core.packing import Packed
from sb3_ext.core.spaces import mask_shape
from sb3_ext.core.unit_lists import FarView, Window
from sb3_ext.core.wrappers import VecObsFrameStack
from sb3_ext.envs.arena import Arena
from sb3_ext.games.lux import LuxGame, observation
from sb3_ext.networks.network import Input
from sb3_ext.networks.window import WindowNetwork
from tests.algorithms.test_callbacks import Calling

SMALL = {"map_size": 24, "min_factories": 2, "max_factories": 2, "max_episode_length": 12}
NETWORK = {"window": 5, "window_planes": 11, "net_arch": [16]}


def lux(n_envs=4, **settings):
    return make_vec_env("LuxS2-v0", n_envs, seed=0, **SMALL | settings)


def learner(env, algorithm=MPPO, **settings):
    return algorithm(
        "WindowPolicy", env, n_steps=10, batch_size=20, n_epochs=1, policy_kwargs=NETWORK, seed=0, **settings
    )


@pytest.fixture
def boards(monkeypatch):
    """How many boards each dense encoding has made."""
    counts = []
    encode = observation.observe
    monkeypatch.setattr(observation, "observe", lambda *args: counts.append(len(args[1])) or encode(*args))
    return counts


def on_both_paths(monkeypatch, train):
    sparse = train()
    monkeypatch.setattr(Arena, "can_list", lambda *_: False)
    return sparse, train()


def assert_same_batches(ours, theirs):
    assert ours.n_rows == theirs.n_rows and ours.rows.equal(theirs.rows)
    for one, other in ((ours.per_row, theirs.per_row), (ours.per_cell, theirs.per_cell)):
        th.testing.assert_close(one, other, rtol=0, atol=0)


def assert_lists_match_boards(game, seats, view):
    inputs = {name: Input(space.shape) for name, space in game.observation_space.items() if name != "mask"}
    window = view.window if isinstance(view, FarView) else view
    far = {"far_planes": view.planes, "far_blocks": view.blocks} if isinstance(view, FarView) else {}
    network = WindowNetwork(inputs, mask_shape(game.action_space)[:-1], *window, net_arch=[1], **far)
    assert network.view() == view
    packed = network.pack(Packed.from_observation(game.observe(seats)))
    assert_same_batches(Packed.from_units(game.acting_units(seats, view)), packed)


def test_lux_lists_what_the_network_would_cut_from_its_boards():
    game = LuxGame(2, map_size=32, max_episode_length=400)
    for match in range(2):
        game.reset(match, (None, None))
    seats = np.array([3, 0, 2])
    for turn in range(400):
        if turn % 21 == 0:
            for window in (Window(7, 11), Window(5, observation.N_PLANES), Window(3, 4), Window(9, 20), Window(1, 11)):
                assert_lists_match_boards(game, seats, window)
        later, now = (game.observe_later(seats), game.observe(seats)) if turn % 57 == 0 else (dict, {})
        game.step(np.concatenate([game.bot_actions("planner", np.arange(3)), game.bot_actions("random", seats[:1])]))
        np.testing.assert_equal(later(), now)
    assert game.stats(0, 0)["lichen"] and game.stats(0, 0)["robots"] > 5


@pytest.mark.parametrize(
    ("algorithm", "env_settings", "settings"),
    [
        (MPPO, {}, {"unit_credit": {"share": 0.5}}),
        (MPPO, {"opponents": ["self", "pool", "scripted"], "mirror": False, "stagger": 9}, {}),
        (MPPO, {"opponents": "random"}, {"warm_start": {"bot": "planner", "steps": 40}}),
        (MPPOLSTM, {"opponents": "pool"}, {}),
    ],
)
def test_both_paths_train_the_same_weights(monkeypatch, algorithm, env_settings, settings):
    def train():
        return learner(VecNormalize(lux(**env_settings), norm_obs=False), algorithm, **settings).learn(120)

    sparse, dense = on_both_paths(monkeypatch, train)
    assert isinstance(sparse._last_obs, DeferredDict) and type(dense._last_obs) is dict
    assert_same_batches(sparse.rollout_buffer.finished().batch, dense.rollout_buffer.finished().batch)
    assert np.array_equal(sparse.policy.parameters_to_vector(), dense.policy.parameters_to_vector())
    episodes = [[(each["r"], each["l"]) for each in model.ep_info_buffer] for model in (sparse, dense)]
    assert episodes[0] and episodes[0] == episodes[1]


def test_training_makes_no_board_after_the_first(boards, tmp_path):
    learner(lux()).save(tmp_path / "rival.zip")
    env = VecNormalize(lux(6, opponents=["self", "pool", str(tmp_path / "rival.zip")], mirror=False), norm_obs=False)
    idle = CallbackList([Calling(lambda c: c.locals["rewards"]), EveryNTimesteps(5, Calling())])
    model = learner(env)
    boards.clear()
    model.learn(180, idle)
    assert boards == [6] and len(model.ep_info_buffer) == 12


@pytest.mark.parametrize("looks_at_once", [True, False])
def test_callbacks_find_everything_dense_whenever_they_look(monkeypatch, looks_at_once):
    def dense_parts(shown):
        lasts = [info["terminal_observation"] for info in shown["infos"] if "terminal_observation" in info]
        tensors = {name: values.numpy() for name, values in shown["obs_tensor"].items()}
        observations = [dict(each) for each in (shown["new_obs"], shown["before"], *lasts)]
        return [*observations, tensors, shown["actions"], shown["action_masks"], str(shown["actions"].dtype)]

    def train():
        seen = []

        def look(callback):
            shown = DeferredDict(before=callback.model._last_obs)
            shown.update(callback.locals)
            seen.append(dense_parts(shown) if looks_at_once else shown)

        learner(lux()).learn(80, Calling(look))
        return seen if looks_at_once else [dense_parts(shown) for shown in seen]

    np.testing.assert_equal(*on_both_paths(monkeypatch, train))


def test_what_a_callback_changes_in_an_observation_counts():
    def blind(callback):
        callback.locals["new_obs"]["obs"][:] = 0

    batch = learner(lux()).learn(80, Calling(blind)).rollout_buffer.finished().batch
    assert len(batch.rows) and not batch.per_cell["window"].any()


class Darkened(VecEnvWrapper):
    def reset(self):
        return self.venv.reset()

    def step_async(self, actions):
        assert actions.shape == (4, 24, 24, 6)
        super().step_async(actions)

    def step_wait(self):
        obs, *rest = self.venv.step_wait()
        return obs | {"obs": obs["obs"] // 2}, *rest


@pytest.mark.parametrize(
    "wrap", [Darkened, lambda env: VecObsFrameStack(env, 2), lambda env: VecNormalize(env, norm_obs_keys=["obs"])]
)
def test_a_wrapper_that_needs_boards_gets_them(boards, wrap):
    model = learner(wrap(lux()))
    boards.clear()
    model.learn(40)
    assert boards == [4] * 11 and type(model._last_obs) is dict


def test_a_game_that_changes_its_observation_is_not_asked_for_its_parents_lists():
    class Foggy(LuxGame):
        def observe(self, seats):
            return super().observe(seats) | {"globals": np.zeros((len(seats), observation.N_GLOBALS), np.float32)}

    class Renamed(LuxGame):
        pass

    assert [Arena(game, 2, None, **SMALL).can_list(Window(5, 11)) for game in (Foggy, Renamed)] == [False, True]


def test_after_training_the_env_is_dense_again():
    env = lux()
    model = learner(env).learn(40)
    assert np.array_equal(env.unwrapped.action_masks(), model._last_obs["mask"])
    obs, *_ = env.step(model.predict(model._last_obs)[0])
    assert type(obs) is dict and obs["obs"].shape == (4, 24, 24, observation.N_PLANES)


@pytest.mark.parametrize(
    "plain",
    [
        dict,
        copy.copy,
        copy.deepcopy,
        lambda d: pickle.loads(pickle.dumps(d)),
        lambda d: {**d},
        lambda d: d.copy(),
        lambda d: d | {},
        lambda d: {} | d,
        lambda d: dict(d.items()),
        lambda d: dict(zip(d, d.values(), strict=True)),
        lambda d: {"x": d.get("x")},
        lambda d: {"x": d.pop("x")},
        lambda d: {"x": d.setdefault("x")},
        lambda d: dict([d.popitem()]),
        lambda d: d,
    ],
)
def test_no_way_of_reading_a_deferred_dictionary_shows_its_workings(plain):
    assert plain(DeferredDict(x=Deferred(abs, -1))) == {"x": 1}
