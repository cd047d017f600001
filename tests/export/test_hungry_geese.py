"""The example, against Kaggle's own environment."""

import random

import kaggle_environments
import numpy as np
import pytest
from kaggle_environments.envs.hungry_geese import hungry_geese as official
from kaggle_environments.utils import Struct

import sb3_ext
from examples.hungry_geese.game import HungryGeese
from examples.hungry_geese.translator import Translator, ages_of
from examples.hungry_geese.view import AHEAD, BACK, DIRECTIONS, LEFT, RIGHT, WINDOW, view
from tests.conftest import ROOT

SEATS = np.arange(4)
CONFIGURATION = kaggle_environments.make("hungry_geese").configuration


class OfficialMatch:
    """Kaggle's interpreter without the checks of its runner, which take a hundred times as long."""

    configuration = CONFIGURATION

    def __init__(self):
        self.done = True
        self.state = [Struct(status="ACTIVE", reward=0, observation=Struct(index=seat)) for seat in range(4)]
        self.steps = [official.interpreter(self.state, self)]
        self.done = False

    def debug_print(self, message):
        pass

    def observation(self, seat):
        return official.Observation({**self.state[0].observation, "index": seat, "step": len(self.steps) - 1})

    def step(self, moves):
        self.state = [Struct(**{**agent, "action": move}) for agent, move in zip(self.state, moves, strict=True)]
        self.steps.append(official.interpreter(self.state, self))
        self.done = len(self.steps) >= CONFIGURATION.episodeSteps or all(x.status == "DONE" for x in self.state)


def take_food(game, match):
    game.food[0] = np.isin(np.arange(77), match.observation(0).food)


def start(seed):
    random.seed(seed)
    game = HungryGeese(1)
    game.reset(0, (None,) * 4)
    match = OfficialMatch()
    game.geese[0] = ages_of(match.observation(0).geese)
    take_food(game, match)
    return game, match


def test_the_rules_and_the_translated_view_are_the_official_ones():
    lengths, wins = [], []
    for seed in range(36):
        game, match = start(seed)
        rng = np.random.default_rng(seed)
        translators = [Translator() for _ in SEATS]
        paid = np.zeros(4)
        while not match.done:
            ours = game.observe(SEATS)
            for seat in SEATS[game.alive()] if seed < 4 else ():
                for name, values in translators[seat].from_kaggle(match.observation(seat), CONFIGURATION).items():
                    assert np.array_equal(values, ours[name][seat])
            actions = game.bot_actions("greedy" if seed % 3 else "random", SEATS)
            is_blunder = rng.random(4) < 0.1 * (seed % 2)
            actions = np.where(is_blunder, rng.integers(4, size=4), actions)
            old_food = set(match.observation(0).food)
            match.step([each.to_kaggle(action) for each, action in zip(translators, actions, strict=True)])
            tick = game.step(actions)
            paid += tick.rewards[:, 0]

            assert np.array_equal(game.geese[0], ages_of(match.observation(0).geese))
            assert game.scores[0].tolist() == [agent.reward for agent in match.state]
            assert tick.terminated[0] == match.done
            assert game.food.sum() == 2 and not (game.food & game.geese.any(axis=1)).any()
            assert tick.rewards[:, 1].sum() >= len(old_food - set(match.observation(0).food))
            take_food(game, match)  # new food falls by chance
        rewards = [agent.reward for agent in match.state]
        assert game.ranks(0) == [sorted(rewards, reverse=True).index(reward) for reward in rewards]
        assert paid.tolist() == [1 if [reward] == [x for x in rewards if x >= reward] else -1 for reward in rewards]
        lengths.append(game.turns[0])
        wins.append(paid.max() == 1)
    assert max(lengths) > 80 and 0 < np.mean(wins) < 1  # through hunger, and to shared first places


def test_a_match_ends_at_the_official_last_turn():
    env = kaggle_environments.make("hungry_geese", {"episodeSteps": 4})
    random.seed(0)
    assert env.run([lambda: "NORTH"] * 2)[-1][0].observation.step == 3
    game, _ = start(0)
    game.geese[0] = ages_of([[0], [2], [4], [6]])
    game.turns[0] = CONFIGURATION.episodeSteps - 3
    assert [game.step(np.full(4, AHEAD)).terminated[0] for _ in range(2)] == [False, True]


def test_greedy_is_kaggles(monkeypatch):
    trapped = []
    for seed in range(8):
        game, match = start(seed)
        agents = [official.GreedyAgent(official.Configuration(CONFIGURATION)) for _ in SEATS]
        while not match.done:
            actions = game.bot_actions("greedy", SEATS)
            moves = [DIRECTIONS[direction] for direction in (game.headings[0] + actions) % 4]
            for seat in SEATS[game.alive()]:
                ours = official.Action[moves[seat]]
                monkeypatch.setattr(official, "choice", lambda _, ours=ours: trapped.append(ours) or ours)
                assert agents[seat](match.observation(seat)) == moves[seat]
            match.step(moves)
            game.step(actions)
            take_food(game, match)
    assert len(set(trapped)) > 1


@pytest.mark.parametrize(
    ("heading", "neck", "to_the_right", "far_ahead"), [(0, 11, 1, 55), (1, 10, 11, 2), (2, 66, 10, 22), (3, 1, 66, 9)]
)
def test_a_goose_looks_up_from_the_middle_and_across_the_edges(heading, neck, to_the_right, far_ahead):
    geese = ages_of([[0, neck], [to_the_right, 38], [], []])
    food = np.arange(77) == far_ahead
    seen = view(geese[None], food[None], np.array([heading]), np.array([5]))
    board = seen["obs"][0]
    middle = WINDOW // 2
    assert board[middle + 1, middle].tolist()[:2] == [1, 1]  # its tail
    assert board[middle, middle + 1].tolist()[:3] == [2, 0, 1]  # the rival's head
    assert board[middle - 2, middle, 4] == 1
    assert seen["mask"][0, [AHEAD, LEFT]].all() and not seen["mask"][0, [RIGHT, BACK]].any()


def test_from_training_to_a_submission_that_the_official_runner_accepts(run, python):
    env = sb3_ext.make_vec_env("HungryGeese-v0", 8, opponents={"greedy": 4, "self": 4})
    sb3_ext.MPPO("MlpPolicy", env, n_steps=16, n_epochs=1, seed=0).learn(100).save("goose.zip")
    translator = "examples.hungry_geese.translator:Translator"
    assert "Wrote" in run("export", "goose.zip", "--format", "kaggle", "--translator", translator)
    # The script blocks sb3_ext, and fails unless the runner takes every move.
    printed = python(ROOT / "scripts/official_geese.py", "submission.tar.gz", "--games", 2, PYTHONPATH="")
    assert "of 2 games" in printed
