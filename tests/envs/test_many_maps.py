"""Several maps in one batch, for any game, and training that leans towards the even match-ups."""

import json
from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3.common.logger import configure

from sb3_ext import MARS, MPPO, Game, InputError, Tick, make_vec_env, mask_space
from sb3_ext.algorithms import learners
from sb3_ext.core.layout import sample_legal
from sb3_ext.core.packing import Packed
from sb3_ext.core.spaces import action_layout
from sb3_ext.core.unit_lists import Window
from sb3_ext.envs.arena import Arena
from sb3_ext.envs.map_mixture import MapMixture, build_game
from sb3_ext.games.padding import corner
from sb3_ext.registry import make_game, register_game
from sb3_ext.runs.plan import Plan
from sb3_ext.runs.run import Run
from tests.distributed.teams_in_turn import TeamInTurn
from tests.envs.test_sparse_path import assert_lists_match_boards, assert_same_batches
from tests.errands import Errands
from tests.tiny_games import Nim

ODDS = {"downhill": 1.0, "level": 0.5, "uphill": 0.0}
TINY = {"n_steps": 16, "batch_size": 128, "n_epochs": 1, "seed": 0}


class Toss(Game):
    """It knows of one map only. That gives the chance of beating `random`; against `steady`, every map is level."""

    reward_names = ("win",)
    default_reward_weights = {"win": 1}  # noqa: RUF012
    bot_names = ("random", "steady")
    action_space = spaces.Discrete(2)
    observation_space = spaces.Dict(obs=spaces.Box(0, 1, (1,), np.float32), mask=mask_space(action_space))

    def __init__(self, n_matches, map="level"):
        super().__init__(n_matches)
        self.odds = ODDS[map]
        self.winners = np.zeros(n_matches, int)

    def reset(self, match, bots):
        side = bots.index(None)
        wins = self.rngs[match].random() < (self.odds if "random" in bots else 0.5)
        self.winners[match] = side if wins else 1 - side

    def observe(self, seats):
        return {"obs": np.full((len(seats), 1), self.odds, np.float32), "mask": np.ones((len(seats), 2), bool)}

    def step(self, actions):
        wins = np.where(self.winners[:, None] == np.arange(2), 1.0, -1.0)
        return Tick(wins.reshape(-1, 1), np.ones(self.n_matches, bool), np.zeros(self.n_matches, bool))

    def winner(self, match):
        return int(self.winners[match])


@pytest.fixture(scope="module", autouse=True)
def toss():
    register_game("Toss-v0", Toss, opponents="random")
    yield
    del gym.registry["Toss-v0"]


def games_played(env, ticks):
    """Counts by opponent and map."""
    env.reset()
    steps = (env.step(env.bot_actions("random"))[3] for _ in range(ticks))
    return Counter((info["match"]["opponent"], info["match"]["map"]) for infos in steps for info in infos if info)


@pytest.mark.parametrize("maps", [{"level": 3, "uphill": 1, "downhill": 0}, ["level", "uphill", "level", "level"]])
def test_games_are_shared_out_as_asked_and_a_seed_repeats_them(maps):
    first, again = (games_played(make_vec_env("Toss-v0", 8, 0, map=maps), 60) for _ in range(2))
    assert first == again
    assert set(first) == {("random", "level"), ("random", "uphill")}
    assert first["random", "level"] / first.total() == pytest.approx(0.75, abs=0.06)


@pytest.mark.parametrize(("rule", "favourite"), [("even", "level"), ("hardest", "uphill")])
def test_each_opponent_is_met_on_the_maps_that_the_rule_favours(rule, favourite):
    env = make_vec_env("Toss-v0", 4, 0, map=list(ODDS), opponents=["random", "steady"], map_sampling=rule)
    played = games_played(env, 300)
    assert played["random", favourite] > 0.65 * 600
    assert all(played["random", name] > 0 and played["steady", name] > 120 for name in ODDS)


@pytest.mark.parametrize("count", [1, 2])
def test_training_logs_each_match_up_and_all_learners_lean_on_the_same_scores(count, monkeypatch, tmp_path):
    monkeypatch.setattr(learners, "team_of", TeamInTurn)
    env = make_vec_env("Toss-v0", 8, 0, map=list(ODDS), map_sampling="even")
    model = MPPO("MlpPolicy", env, learners=count, **TINY)
    model.set_logger(configure(str(tmp_path), ["json", "log"]))
    played = []
    model.learn(4 * 128, lambda seen, _: played.extend(info["match"]["map"] for info in seen["infos"]) or True)
    logged = json.loads((tmp_path / "progress.json").read_text().splitlines()[-1])
    assert (logged["match_up/downhill/random"], logged["map_score/uphill"]) == (1, 0)
    assert logged["match_up/level/random"] == pytest.approx(0.5, abs=0.15)
    assert "uphill" in (tmp_path / "log.txt").read_text()
    scores = env.arena.map_scores()["random"]
    assert scores["uphill"] < 0.05 and scores["downhill"] > 0.95
    assert played[-128:].count("level") > 100


def test_a_copy_of_the_env_draws_by_the_scores_that_it_is_given():
    env = make_vec_env("Toss-v0", 64, 0, map=list(ODDS), map_sampling="even")
    env.arena.take_map_scores({"random": {"level": 1, "uphill": 0, "gone": 0.5}, "gone": {}})
    assert games_played(env, 1)["random", "downhill"] > 50


def test_a_resumed_run_keeps_the_scores_and_evaluation_gives_a_row_for_each_map(tmp_path, run):
    recipe = {"policy": "MlpPolicy", "n_timesteps": 256, "n_envs": 8, "n_steps": 16, "evaluation": {"freq": -1}}
    recipe["env_kwargs"] = {"map": {"uphill": 1, "level": 0, "downhill": 2}, "map_sampling": "even"}
    with Run.at(Plan("mppo", "Toss-v0", recipe), tmp_path / "run") as first:
        first.train()
        scores = first.model.env.arena.map_scores()
    with Run.resume(tmp_path / "run") as second:
        assert second.model.env.arena.map_scores() == scores != {"random": {"uphill": 0.5, "downhill": 0.5}}
    rows = json.loads(run("evaluate", tmp_path / "run", "--opponents", "random", "--episodes", "4", "--json"))
    assert {row["map"]: row["wins"] for row in rows} == {"uphill": 0, "downhill": 4}


def test_both_members_of_a_pair_play_on_the_same_map():
    env = make_vec_env("Toss-v0", 2, 0, map=list(ODDS), map_sampling="even")
    fixtures = env.arena.series().draw(10, 2, np.random.default_rng(0))
    assert [each.map for each in fixtures[::2]] == [each.map for each in fixtures[1::2]]
    assert {each.map for each in fixtures} == set(ODDS)
    MARS("MlpPolicy", env, n_delta=16, n_eval_episodes=2, seed=0).learn(64)
    scores = env.arena.map_scores()["random"]
    assert scores["uphill"] < 0.4 and scores["downhill"] > 0.6


@pytest.mark.parametrize(
    ("env_id", "maps", "settings"),
    [
        ("HexBattle-v0", ["3stack-20K", "7stack-300K"], {}),
        ("Battle-v0", ["pillars", "gate"], {"team_size": 3}),
        ("LuxS2-v0", ["LuxS2Small-v0", "LuxS2-v0"], {"max_episode_length": 20}),
        ("MicroRTS-v0", ["NoWhereToRun9x8", "random8x12", "basesWorkers16x16A"], {"details": True}),
        ("MicroRTS-v0", ["random12x8", "basesWorkers8x8A"], {"partial_observability": True, "skip_idle_ticks": False}),
    ],
)
def test_a_match_among_others_is_the_match_that_its_map_gives_alone(env_id, maps, settings):
    mixed = make_vec_env(env_id, 2 * settings.get("team_size", 1), map=maps, opponents="random", **settings).game
    for names in (maps[:2], maps[::-1][:2], maps[-2:]):
        alone = [
            make_game(name, **settings) if "Lux" in name else make_game(env_id, map=name, **settings) for name in names
        ]
        for match, (name, game) in enumerate(zip(names, alone, strict=True)):
            mixed.map_set.order(match, name)
            for each, index in ((mixed, match), (game, 0)):
                each.rngs[index] = np.random.default_rng(match)
                each.reset(index, (None, None))
        for tick in range(8):
            play_a_tick_alike(mixed, alone, np.random.default_rng(tick))
        assert [mixed.map_of(match) for match in range(2)] == names
        assert np.array_equal(mixed.render(1), alone[1].render(0))


def play_a_tick_alike(mixed, alone, rng):
    seats = np.arange(mixed.n_seats)[::-1].copy()
    if mixed.can_list(Window(5, 11)):
        assert_lists_match_boards(mixed, seats, Window(5, 11))
    observation = {name: values[::-1].copy() for name, values in mixed.observe_later(seats)().items()}
    actions = np.zeros((mixed.n_seats, *mixed.action_space.shape), mixed.step_dtype)
    rewards = []
    for match, game in enumerate(alone):
        own = mixed.seat_table.seats_in(match)
        for name, values in game.observe(np.arange(game.n_seats)).items():
            place = corner(values.shape[1:], own)
            assert np.array_equal(observation[name][place], values)
            observation[name][place] = 0
        masks = game.observe(np.arange(game.n_seats))["mask"]
        chosen = sample_legal(action_layout(game.action_space), masks, rng).astype(game.step_dtype)
        chosen = chosen.reshape(game.n_seats, *game.action_space.shape)
        actions[corner(chosen.shape[1:], own)] = chosen
        rewards.append(game.step(chosen).rewards)
    assert not any(values.any() for values in observation.values()), "padding is zero"
    assert np.array_equal(mixed.step(actions).rewards, np.concatenate(rewards))


def errands(n_matches, map="3"):
    return Errands(n_matches, n_units=int(map))


def test_a_users_game_of_mixed_sizes_keeps_its_lists_and_its_units_rewards():
    arena = Arena(errands, 4, None, map=["2", "5"], opponents="wise")
    arena.seed(0)
    arena.report_units()
    arena.reset()
    assert arena.game.action_space.shape == (5, 1, 1) and arena.can_list("targets")
    sizes = [int(arena.game.map_of(match)) for match in range(4)]
    assert set(sizes) == {2, 5}
    dense = Packed.from_observation(arena.observe())
    units = {
        name: dense.per_row.pop(name)[dense.rows, dense.per_cell["cell"], 0]
        for name in ("obs", "targets", "kinds", "priors")
    }
    assert_same_batches(Packed.from_units(arena.acting_units("targets")), dense.with_cells(**units))
    arena.step(arena.bot_actions("wise"))
    assert np.bincount(arena.last_units().rows).tolist() == sizes


def test_games_are_used_again_so_their_number_stays_small():
    built = []
    game = MapMixture(lambda **settings: built.append(settings) or Toss(**settings), 2, list(ODDS))
    for turn in range(200):
        game.reset(turn % 2, (None, "random"))
        assert game.games[0] is not game.games[1]
    assert len(built) == 2 * len(ODDS)


def test_a_game_whose_one_map_is_a_list_still_gets_that_list():
    def from_rows(n_matches, map=None):
        assert map[0][-1] == map[1][0] == "#"
        return Nim(n_matches, most_stones=len("".join(map)))

    assert build_game(from_rows, 1, map=["..#", "#.."]).most_stones == 6


def test_maps_that_differ_in_more_than_size_are_refused():
    with pytest.raises(InputError, match=r"cannot be played together.*2 has .*3 has"):
        build_game(lambda n_matches, map: Errands(n_matches, n_targets=int(map)), 1, map=["2", "3"])


@pytest.mark.parametrize(
    ("env_id", "settings", "message"),
    [
        ("Battle-v0", {"map": []}, "at least one name"),
        ("Battle-v0", {"map": {"gate": 0}}, "at least one name"),
        ("Battle-v0", {"map": {"gate": -1}}, "share of map 'gate'"),
        ("Battle-v0", {"map": ["gate", "pilars"]}, "Did you mean 'pillars'"),
        ("Battle-v0", {"map": [["gate"], 3]}, "a list of names"),
        ("Battle-v0", {"map": list(map(str, range(10_001)))}, "the most is 10,000"),
        ("Battle-v0", {"map_sampling": "evenly"}, "map_sampling"),
        ("LuxS2-v0", {"map": ["LuxS2Smal-v0", "LuxS2-v0"]}, "Did you mean 'LuxS2Small-v0'"),
    ],
)
def test_a_bad_setting_is_named(env_id, settings, message):
    with pytest.raises(InputError, match=message):
        make_vec_env(env_id, **settings)
