import dataclasses
import gzip
import itertools
import json

import numpy as np
import pytest
from luxai_s2.state import State

from sb3_ext import InputError
from sb3_ext.games.lux import Simulator
from sb3_ext.games.lux.official import PLAYERS, match_for_config, to_json, write_config
from tests.games.lux.oracle import assert_same, compare_game, compare_maps, official_env, official_step


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seed", "style", "turns"),
    [(1, "scripted", 1000), (2, "random", 400), (3, "random", 200), (4, "invalid", 1000), (5, "invalid", 300)],
)
def test_state_equals_the_official_engines_after_every_turn(seed, style, turns):
    assert compare_game(seed, style, turns) > 0.9 * turns


@pytest.mark.slow
def test_the_recorded_expert_game(data_folder):
    game = json.loads(gzip.decompress((data_folder / "lux_expert_game.json.gz").read_bytes()))
    simulator = Simulator.from_observation(game["first_observation"], game["env_cfg"])
    env = official_env(verbose=0, validate_action_space=False)
    env.reset(seed=0)
    env.set_state(State.from_obs(game["first_observation"], env.env_cfg))
    for turn, actions in enumerate(game["actions"]):
        simulator.step(actions)
        assert_same(simulator.observation(), official_step(env, actions)[0], f"turn {turn}")
        if turn % 250 == 100:  # an observation is all the state that there is
            simulator = Simulator.from_observation(json.loads(to_json(simulator.observation())), game["env_cfg"])
    assert_same(simulator.observation(), game["last_observation"])
    assert simulator.done


@pytest.mark.slow
def test_maps_match_the_official_statistics():
    for name, (theirs, ours) in compare_maps(200).items():
        assert abs(ours.mean() - theirs.mean()) < 0.35 * theirs.std(), name
        assert 0.5 < ours.std() / theirs.std() < 1.4, name  # ours lack the official maps' rare extremes


@pytest.fixture
def opened():
    """The official engine at turn 1, with one factory and one light robot a side."""
    env = official_env(map_size=24, MIN_FACTORIES=1, MAX_FACTORIES=1)
    env.reset(seed=0)
    obs, *_ = official_step(env, {player: {"faction": "FirstMars", "bid": 0} for player in PLAYERS})
    for _ in PLAYERS:
        site = np.argwhere(obs["board"]["valid_spawns_mask"])[0]
        obs, *_ = official_step(env, {player: {"spawn": site, "water": 150, "metal": 150} for player in PLAYERS})
    obs, *_ = official_step(env, {"player_0": {"factory_0": 0}, "player_1": {"factory_1": 0}})
    return env, obs


@pytest.mark.slow
def test_every_kind_of_crowded_collision(opened):
    env, start = opened
    rng = np.random.default_rng(0)
    for weights in itertools.product(("LIGHT", "HEAVY", None), repeat=5):
        obs = json.loads(to_json(start))
        obs["units"], obs["global_id"] = {player: {} for player in PLAYERS}, 20
        places = [(0, 15, 15), (1, 15, 16), (2, 14, 15), (3, 15, 14), (4, 16, 15)]
        for number, (weight, (direction, x, y)) in enumerate(zip(weights, rng.permutation(places), strict=True)):
            if weight:
                side = int(rng.integers(2))
                obs["units"][PLAYERS[side]][f"unit_{10 + number}"] = {
                    **start["units"]["player_0"]["unit_2"],
                    **{"unit_id": f"unit_{10 + number}", "team_id": side, "unit_type": weight, "pos": [x, y]},
                    **{"power": int(rng.choice([130, 141, 150])), "action_queue": [[0, direction, 0, 0, 0, 1]]},
                }
        simulator = Simulator.from_observation(obs, env.env_cfg)
        env.set_state(State.from_obs(obs, env.env_cfg))
        simulator.step({})
        assert_same(simulator.observation(), official_step(env, {"player_0": {}, "player_1": {}})[0], str(weights))


@pytest.mark.parametrize(
    "action",
    [
        {"unit_99": []},
        {"unit_3": []},  # the other player's
        {"factory_0": 3},
        {"unit_2": [0, 1, 0, 0, 0, 1]},
        {"unit_2": [[0, 1, 0, 0, 0, 0]]},
        {"unit_2": [[6, 1, 0, 0, 0, 1]]},
        {"unit_2": [[1, 1, 4, 5000, 0, 1]]},
        {"unit_2": [[0, 1, 0, 0, 0, 1]] * 21},
        None,
    ],
)
def test_a_malformed_action_forfeits_as_in_the_official_engine(opened, action):
    env, obs = opened
    simulator = Simulator.from_observation(obs, dataclasses.asdict(env.env_cfg))
    actions = {"player_0": action, "player_1": {"unit_3": [[0, 2, 0, 0, 0, 1]]}}
    simulator.step(actions)
    theirs, rewards, done, _ = official_step(env, actions)
    assert (simulator.rewards, simulator.done) == (rewards, done) == ({"player_0": -1000, "player_1": 0}, True)
    assert list(simulator.forfeits) == ["player_0"]
    assert_same(simulator.observation(), theirs)
    with pytest.raises(InputError, match="over"):
        simulator.step({})


def test_a_copy_goes_its_own_way(opened):
    env, obs = opened
    simulator = Simulator.from_observation(obs, env.env_cfg)
    twin = simulator.copy()
    twin.step({"player_0": {"unit_2": np.array([[0, 2, 0, 0, 0, 1]])}})
    assert_same(simulator.observation(), obs)
    assert (
        twin.observation()["units"]["player_0"]["unit_2"]["pos"][0] == obs["units"]["player_0"]["unit_2"]["pos"][0] + 1
    )


def test_an_observation_that_cannot_be_played_is_refused(opened):
    env, obs = opened
    with pytest.raises(InputError, match="48x48 as map_size says"):
        Simulator.from_observation(obs, {})
    with pytest.raises(InputError, match="between 16 and 64"):
        Simulator.from_observation(obs, {"map_size": 128})
    with pytest.raises(InputError, match="one player"):
        Simulator.from_observation({"player_0": obs}, env.env_cfg)
    for config in ({"ROBOTS": {"HEAVY": {"CARGO_SPACE": 2**31}}}, {"CYCLE_LENGTH": 0}):
        with pytest.raises(InputError, match="must be between"):
            Simulator.from_observation(obs, config)
    with pytest.raises(InputError, match="rubble must be 0 to 30,000"):
        Simulator.from_observation(obs | {"board": obs["board"] | {"rubble": np.full((24, 24), 2**15)}}, env.env_cfg)
    obs["units"]["player_0"]["unit_2"]["pos"] = [24, 0]
    with pytest.raises(InputError, match="position of unit_2"):
        Simulator.from_observation(obs, env.env_cfg)


def test_competition_bots_get_the_official_configuration():
    config = dataclasses.asdict(official_env(verbose=0).env_cfg)
    assert write_config(match_for_config({})[0]) == config == write_config(match_for_config(config)[0])
