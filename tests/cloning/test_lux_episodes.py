import copy
import gzip
import json
from pathlib import Path

import numpy as np
import pytest

from sb3_ext.core.layout import as_labels
from sb3_ext.core.spaces import action_layout
from sb3_ext.experience.recordings.reading import Recording
from sb3_ext.games.lux import Simulator, official
from sb3_ext.games.lux.episodes import Episode
from sb3_ext.games.lux.observation import PLANES
from sb3_ext.games.lux.translation import Translation
from sb3_ext.registry import make_game

BOTH = np.arange(2)
PROGRAM = """
import json, sys
for line in sys.stdin:
    message = json.loads(line)
    obs = message["obs"]
    action = {name: 0 for name in obs["factories"][message["player"]]}
    action |= {name: [[0, 2, 0, 0, 1, 1]] for name in obs["units"][message["player"]]}
    if obs["real_env_steps"] < 0:
        site = [(x, y) for x, row in enumerate(obs["board"]["valid_spawns_mask"]) for y, ok in enumerate(row) if ok][0]
        action = dict(faction="FirstMars", bid=0, spawn=site, water=150, metal=150)
    print(json.dumps(action), flush=True)
"""


@pytest.fixture(scope="module")
def played():
    """A game between two of our bots, with what each turn showed, chose and paid."""
    game = make_game("LuxS2Small-v0", max_episode_length=80, record_replays=True)
    game.reset(0, (None, None))
    turns = []
    for _ in range(80):
        actions = np.concatenate([game.bot_actions("planner", BOTH[:1]), game.bot_actions("scripted", BOTH[1:])])
        turns.append((game.observe(BOTH), actions, game.step(actions).rewards))
    return game, Episode.from_replay(game.replay(0), official.write_config(game.matches[0])), turns


def as_kaggles(episode, teams=("Ants", "Bees"), status="DONE"):
    steps = [
        [{"action": by_player[name], "status": status} for name in official.PLAYERS] for by_player in episode.actions
    ]
    steps.insert(0, [{"action": {}, "observation": {"obs": json.dumps(episode.first)}}, {"action": {}}])
    steps[-1][0]["observation"] = {"obs": json.dumps(episode.last)}
    return json.dumps({"steps": steps, "info": {"TeamNames": teams}, "configuration": {"env_cfg": episode.config}})


def test_our_own_game_translates_back_to_what_its_agents_saw_and_chose(played):
    game, episode, turns = played
    layout = action_layout(game.action_space)
    translation = Translation(episode, layout)
    assert episode.winner() == game.winner(0)
    is_same = []
    for turn, (seen, actions, rewards) in zip(translation.turns([0, 1]), turns, strict=True):
        assert np.array_equal(turn.rewards, rewards)
        for side, decision in enumerate(turn.decisions):
            assert all(np.array_equal(values, seen[name][side]) for name, values in decision.observation.items())
            acts = seen["mask"][side].any(axis=2)
            found, chosen = (
                as_labels(layout, seen["mask"][side][acts], x[acts])[0] for x in (decision.grid, actions[side])
            )
            differs = (found != chosen).any(axis=1)
            assert (found[differs, 1] == 5).all()  # it waited for a friend who was bound for the same tile
            is_same += (~differs).tolist()
    assert np.mean(is_same) > 0.97 and translation.expressed.exact == translation.expressed.total >= len(is_same)


def test_a_queue_is_not_given_away_and_what_we_cannot_express_is_counted(played):
    game, episode, _ = played
    simulator = Simulator.from_observation(episode.first, episode.config)
    opening = episode.actions[:-80]
    for actions in opening:
        simulator.step(actions)
    (factory,) = simulator.observation()["factories"]["player_0"]
    robot = f"unit_{simulator.observation()['global_id']}"
    queue = [[2, 0, 4, 100, 0, 1], [0, 2, 0, 0, 0, 1], [0, 3, 0, 0, 0, 1], [4, 0, 0, 0, 0, 1]]
    turns = [{"player_0": action} for action in ({factory: 1}, {robot: queue}, {}, {}, {})]
    translation = Translation(episode._replace(actions=opening + turns), action_layout(game.action_space))
    shown = []
    kinds = []
    for turn in list(translation.turns([0]))[1:]:
        ((seen, grid, _),) = turn.decisions
        (tile,) = np.argwhere(seen["obs"][..., PLANES.index("own_robot")])
        shown.append([name for name, x in zip(PLANES, seen["obs"][*tile], strict=True) if x and "queued" in name])
        kinds.append(grid[*tile][1:3].tolist())
    assert kinds == [[2, 0], [0, 2], [0, 3], [4, 0]]
    assert shown == [[], [], ["queued_right"], ["queued_down"]]
    expressed = translation.expressed
    assert (expressed.exact, expressed.other_amount, expressed.masked) == (5 + 2, 1, {"self-destruct": 1})


def test_episodes_are_filtered_by_team_and_a_folders_strays_are_left_out(run, played):
    _, episode, _ = played
    Path("all").mkdir()
    Path("all/1.json.gz").write_bytes(gzip.compress(as_kaggles(episode).encode()))
    Path("all/1_info.json").write_text("{}")
    Path("all/2.json").write_text(as_kaggles(episode, ("Cats", "Dogs")))
    Path("all/3.json").write_text(as_kaggles(episode, status="TIMEOUT"))
    report = json.loads(run("record", "all", "--team", "bees", "--json"))
    assert (report["games"], report["decisions"], len(report["left_out"])) == (1, 80, 3)
    assert "the teams are Ants and Bees" in run("record", "all/1.json.gz", "--team", "Wasps")
    run("record", "all/1.json.gz", "--team", "Ants", "-o", "other.rec")
    (bees,), (ants,) = (Recording(Path(name)).tracks for name in ("games.rec", "other.rec"))
    assert bees.game == ants.game  # so one side of a game is never scored on after the other was learned


def test_a_damaged_episode_is_refused_with_the_cause(run, played):
    _, episode, _ = played
    altered = copy.deepcopy(episode.actions)
    altered[-80]["player_0"] = {}
    for contents, cause in [
        (as_kaggles(episode)[:-500].encode(), "cut short or damaged"),
        (gzip.compress(as_kaggles(episode).encode())[:-500], "cut short or damaged"),
        (as_kaggles(episode._replace(actions=altered)).encode(), "do not lead to its last position"),
        (b'{"name": "halite", "steps": []}', "an episode of halite"),
        (b"[]", "neither a Kaggle episode"),
    ]:
        Path("a.json").write_bytes(contents)
        error = run("record", "a.json")
        assert "Cannot import a.json" in error and cause in error


@pytest.mark.slow
def test_an_outside_program_is_recorded_but_cannot_advise(run):
    Path("main.py").write_text(PROGRAM)
    game = ("--env", "LuxS2Small-v0", "--env-kwargs", "max_episode_length:6")
    assert "1 game, 6 decisions" in run("record", "main.py", "--opponents", "scripted", "--episodes", 1, *game)
    actions = Recording(Path("games.rec")).tracks[0].chunk(0).actions
    assert actions[0, 0] == 1 and [0, 2] in actions[:, 1:3].tolist()
    assert "Record it with" in run("clone", "--teacher", "main.py", *game)


@pytest.mark.slow
def test_a_clone_of_one_team_in_kaggles_episodes_beats_both_baselines(run, data_folder):
    """The docs' commands, on less data."""
    episodes = [data_folder / f"lux_episodes/episode_{number}.json.gz" for number in (3, 4)]
    for episode, name in zip(episodes, ("train.rec", "test.rec"), strict=True):
        report = json.loads(run("record", episode, "--winners", "-o", name, "--json"))
        assert (report["wins"], report["losses"], report["decisions"]) == (1, 0, 1000)
        assert 0 < report["not_expressed"] < 0.1
    flags = ("--epochs", 5, "--batch-size", 16, "-params", "n_envs:2")
    scores = json.loads(run("clone", "train.rec", "--held-out", "test.rec", "--json", *flags))["held_out"]
    assert scores["accuracy"] > max(scores["commonest_legal"], scores["repeat_last"])
