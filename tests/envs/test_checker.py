import gymnasium as gym
import numpy as np
import pytest

from sb3_ext import InputError, MaskInObservation
from sb3_ext.envs.checker import check_env
from sb3_ext.libraries import make_any
from tests.tiny_games import Match, Nim

SOURCES = ["observation", "method", "singular method", "info", "pettingzoo"]


@pytest.mark.parametrize("source", SOURCES)
def test_the_wrapper_lifts_a_mask_from_every_usual_place(source):
    env = MaskInObservation(Match((3, 5), source))
    observation, _ = env.reset(seed=0)
    for _ in range(10):
        assert observation in env.observation_space
        assert observation.keys() == {"obs", "mask"}
        assert np.array_equal(observation["mask"], env.unwrapped._mask())
        observation, *_ = env.step(np.full(2, env.unwrapped.wanted))


def test_the_wrapper_refuses_an_env_with_no_mask():
    with pytest.raises(InputError, match="gives no action_masks"):
        MaskInObservation(Match(mask_source=None)).reset()


@pytest.mark.slow
def test_sound_envs_of_every_kind_pass():
    games = (
        make_any("Brawl-v0"),
        make_any("MicroRTS8x8-v0", max_steps=50),
        make_any("tests.tiny_games:Nim", n_matches=1),
    )
    for env in (*(Match(mask_source=source) for source in SOURCES), make_any("classic/connect_four-v3"), *games):
        report = check_env(env, 200)
        assert (report.problems, report.notes, report.steps) == ({}, [], 200)
    assert "no mask" in check_env(gym.make("CartPole-v1"), 50).notes[0]


def broken(kind=Match, *args, **methods):
    return type("Broken", (kind,), methods)(*args)


@pytest.mark.parametrize(
    ("env", "kind", "message"),
    [
        (broken(_mask=lambda _: np.ones(5, bool)), "mask shape", "shape (5,)"),
        (broken(_mask=lambda _: np.array([0, -np.inf, 0, 0])), "mask type", "-inf"),
        (broken(_mask=lambda self: np.arange(4) == (3 if self.ticks < 4 else 9)), "no legal action", "At step 5"),
        (broken(_observe=lambda self: 2 * Match._observe(self)), "observation", "is 2.0 at"),
        (broken(_observe=lambda self: Match._observe(self).astype(float)), "observation", "float64"),
        (broken(reset=lambda self, seed: Match.reset(self)), "seed ignored", "same seed"),
        (broken(_mask=lambda _: np.ones(4, bool)), "error", "illegal action"),
        (broken(step=lambda self, _: (self._observe(), np.nan, True, False, {})), "reward", "nan"),
        (broken(Nim, 1, observe=lambda self, seats: Nim.observe(self, seats * 0)), "mask out of turn", "to_move"),
        (gym.make("Blackjack-v1"), "observation space", "Flatten"),
        (gym.make("Pendulum-v1"), "error", "Actions must be Discrete"),
    ],
)
def test_each_fault_is_named(env, kind, message):
    problems = check_env(env, 100).problems
    assert list(problems) == [kind]
    assert message in problems[kind]


def test_the_command_finds_a_users_module_and_fails_on_a_problem(python, run, capsys, tmp_path):
    (tmp_path / "mine.py").write_text("from tests.tiny_games import Match\ndef make(): return Match()")
    assert "no problems" in run("check", "Match-v0", "--gym-packages", "tests.tiny_games")
    assert run("check", "Pendulum-v1") == 1
    assert "1 problems" in capsys.readouterr().out
    assert "Cannot build mine:mak" in python("-m", "sb3_ext", "check", "mine:mak", succeeds=False)
