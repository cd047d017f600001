import gymnasium as gym
import numpy as np
import pygame
import pytest
import torch as th

from sb3_ext import MPPO, InputError, make_vec_env
from sb3_ext.core.hexes import MOVE, WAIT
from sb3_ext.envs.window import Window
from sb3_ext.evaluation.human import play_human
from sb3_ext.evaluation.matches import Contest
from sb3_ext.games.hexbattle import HexBattleGame, drawing, pointer
from sb3_ext.networks.hexbattle.battle_features import mask_in, records_of
from tests.games.hexbattle.test_rules import at, battle_of, on


def game_at(red, blue, **settings):
    game = HexBattleGame(1, **settings)
    game.reset(0, (None, None))
    game.battles[0] = battle_of(red, blue)
    game._movers[0] = game.battles["stacks"]["side"][0, game.battles["active"][0]]
    return game


def test_the_observations_layout():
    game = game_at([("Dwarf", 20, at(3, 1))], [("Pikeman", 1, at(0, 14)), ("Royal Griffin", 200, at(4, 9))])
    observation = game.observe(np.arange(2))
    assert np.array_equal(*observation["obs"])
    assert observation["mask"].any(axis=1).tolist() == [False, True]
    stacks, field = (each[0].numpy() for each in records_of(th.tensor(observation["obs"])))
    assert stacks[11, :52].nonzero()[0].tolist() == [1 + 11, 22 + 4, 34 + 9, 51]
    assert not stacks[11, 52::2].any()
    limits = [2000, 80, 80, 32, 100, 100, 1300, 1300, 30, 1, 15, 2, 1, 40000, 7, 7, 1, 100, 1, 1, 1, 1, 1]
    np.testing.assert_allclose(
        stacks[11, 53::2] * limits, [200, 9, 9, 0, 3, 3, 25, 25, 9, 0, 0, 2, 1, 448, 0, 0, 1] + [0] * 6, 1e-6
    )
    assert stacks[0, 53 + 2 * 10] == pytest.approx(2 / 15)
    assert stacks[1].nonzero()[0].tolist() == [0, 21, 33, 49, *range(52, 98, 2)]
    assert field[at(4, 10)].nonzero()[0].tolist() == [4, 11 + 10, 30 + MOVE, 45 + 11]
    assert field[at(10, 0)].nonzero()[0].tolist() == [10, 11, 26, 44]


def test_the_observation_repeats_the_mask():
    env = make_vec_env("HexBattle-v0", 8, seed=0)
    env.reset()
    for _ in range(40):
        observation, *_ = env.step(env.bot_actions("tactician"))
        assert np.array_equal(mask_in(th.tensor(observation["obs"])), observation["mask"])


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, lambda gain, lead, army: 1000 * np.tanh((gain + lead) / army)),
        ({"reward_clip_tanh_army_frac": 0, "reward_army_value_ref": 0}, lambda gain, lead, army: gain + lead),
        (
            {"step_reward_mult": 2, "step_reward_fixed": -100, "term_reward_mult": 0, "reward_army_value_ref": 500},
            lambda gain, lead, army: 500 * np.tanh((2 * gain - 100) / army),
        ),
    ],
)
def test_the_reward_by_hand(settings, expected):
    game = game_at([("Crusader", 10, at(5, 4))], [("Swordsman", 3, at(5, 5))], **settings)
    tick = game.step(np.array([on(at(5, 4), 1), 0]))  # 70, an answer of 5, and the last 35
    gain, army = 3 * 445 + 5 * (105 - 5), (5880 + 1335) / 2
    assert tick.rewards[:, 0] == pytest.approx([expected(gain, 5880, army), expected(-gain, -5880, army)])
    assert tick.rewards[0, 1:4] == pytest.approx([1335 / army, 100, 1])
    assert (tick.terminated[0], game.winner(0), game.stats(0, 1)["net_value"]) == (True, 0, -1335)


def test_in_self_play_each_side_is_paid_for_everything_once():
    env = make_vec_env("HexBattle-v0", 4, seed=0, opponents="self")
    env.reset()
    infos = [info for _ in range(150) for info in env.step(env.bot_actions("stupid"))[3] if "match" in info]
    assert len(infos) >= 6
    for first, second in zip(infos[::2], infos[1::2], strict=True):
        assert first["is_success"] != second["is_success"]
        assert first["match"]["rewards"]["damage"] == -second["match"]["rewards"]["damage"]
        assert first["match"]["rewards"]["value"] * 1e5 == pytest.approx(first["match"]["stats"]["net_value"], rel=0.35)


def test_an_illegal_action_costs_100_changes_nothing_and_counts_towards_the_time_out():
    env = gym.make("HexBattle-v0", max_steps=3)
    first, _ = env.reset(seed=0)
    steps = [env.step(0) for _ in range(3)]
    assert [step[1:4] for step in steps] == [(-100, False, False)] * 2 + [(-100, False, True)]
    assert np.array_equal(steps[-1][0]["obs"], first["obs"])
    with pytest.raises(InputError, match="outside"):
        env.step(2312)


def test_the_lead_sums_to_the_result_less_the_lead_at_the_start():
    game, paid = game_at([("Titan", 3, at(5, 0))], [("Giant", 2, at(5, 14))]), np.zeros(2)
    while game.to_move().any():
        paid += game.step(game.bot_actions("stupid", np.arange(2))).rewards[:, game.reward_names.index("lead")]
    assert paid == pytest.approx(np.array([1, -1]) * (1 - (22_500 - 7436) / (22_500 + 7436)))


def test_a_time_out_is_valued_only_for_the_side_to_move():
    env = make_vec_env("HexBattle-v0", 2, seed=0, opponents="self", max_steps=2)
    env.reset()
    while not (step := env.step(np.stack(env.env_method("bot_actions", "random"))))[2].any():
        pass
    assert sorted(info["TimeLimit.truncated"] for info in step[3]) == [False, True]


def test_clicks_and_keys():
    battle = battle_of([("Vampire", 1, at(5, 2))], [("Dwarf", 1, at(5, 5)), ("Dwarf", 1, at(5, 14))])

    def click(hex_id, dx=0):
        return pointer.action_for(battle, tuple(drawing.CENTRES[hex_id] + (dx, 0)))

    assert click(at(4, 3)) == on(at(4, 3), MOVE)
    assert [click(at(5, 5), dx) for dx in (-12, 12)] == [on(at(5, 4), 1), on(at(5, 6), 4)]
    assert [click(at(5, 14)), click(at(0, 14)), click(at(5, 14), 150)] == [None] * 3
    assert [pointer.action_for(battle, key) for key in "wdx"] == [WAIT, on(at(5, 2), MOVE), None]
    picture = drawing.draw(battle)
    reachable, beyond = (
        picture[*drawing.CENTRES[hex_id].astype(int)[::-1]].tolist() for hex_id in (at(4, 3), at(0, 14))
    )
    assert reachable[1] > reachable[0] and beyond[1] < beyond[0]


def test_a_person_plays_a_whole_battle_in_a_window(tmp_path, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    MPPO("AttentionPolicy", make_vec_env("HexBattle-v0")).save(tmp_path / "agent.zip")
    wait, gestures = Window.wait_for_gesture, []

    def miss_then_defend(window):
        click = pygame.event.Event(pygame.MOUSEBUTTONDOWN, button=1, pos=(700, 5))
        pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=pygame.K_d) if len(gestures) % 2 else click)
        gestures.append(wait(window))
        return gestures[-1]

    monkeypatch.setattr(Window, "wait_for_gesture", miss_then_defend)
    report = play_human(Contest(str(tmp_path / "agent.zip"), "self", env_kwargs={"max_steps": 20}), fps=1000)
    assert gestures[:8] == [(700, 5), "d"] * 4
    assert report["outcome"] <= 0 < report["length"]


def test_a_person_needs_no_agent_to_play_a_bot(run, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr("sb3_ext.evaluation.runs.newest_model", None)
    monkeypatch.setattr(Window, "wait_for_gesture", lambda _: "d")
    assert "You have lost" in run("enjoy", "--human", "--opponent", "stupid", "--fps", 1000)
