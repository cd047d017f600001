"""An outside program can neither hang us nor hand us a win."""

import sys

import numpy as np
import pytest

from sb3_ext import MPPO, InputError, make_vec_env
from sb3_ext.games.lux import LuxGame
from sb3_ext.games.program import MAX_RELAYED_BYTES, Program, ProgramFailed, is_program

BOT = """
import json, sys, time
for line in sys.stdin:
    message = json.loads(line)
    obs = message["obs"]
    if obs["real_env_steps"] >= {from_turn}:
        {deed}
    elif obs["real_env_steps"] < 0:
        site = [(x, y) for x, row in enumerate(obs["board"]["valid_spawns_mask"]) for y, ok in enumerate(row) if ok][0]
        print(json.dumps(dict(faction="FirstMars", bid=0, spawn=site, water=150, metal=150)), flush=True)
    else:
        print("{{}}", flush=True)
"""


def write_bot(folder, deed="pass", from_turn=9999):
    """It does the deed from that turn on, and until then plays properly."""
    (folder / "main.py").write_text(BOT.format(deed=deed, from_turn=from_turn))
    return str(folder / "main.py")


def last_step(bot, **settings):
    env = make_vec_env("LuxS2Small-v0", seed=0, opponents=str(bot), reward_weights={"win": 1}, **settings)
    env.reset()
    infos = [{}]
    while "match" not in infos[0]:
        _, rewards, _, infos = env.step(env.bot_actions("idle"))
    env.close()
    return rewards[0], infos[0]


@pytest.mark.parametrize(
    ("misdeed", "from_turn", "reason"),
    [
        ("raise SystemExit", -99, "crashed"),
        ("1 / 0", 3, "ZeroDivisionError"),
        ("print('hello')", -99, "not JSON"),
        ("print('hello')", 3, "not JSON"),
        ("print(json.dumps({'unit_999': []}))", -99, "bad bid"),
        ("print(json.dumps({'unit_999': []}))", 3, "unit_999"),
        ("print(json.dumps({'x' * 10**6: []}))", 3, "xxx"),
        ("print(json.dumps(dict(faction='FirstMars', bid=0, spawn=[-1e30, 5], water=1e300, metal=1)))", -99, "bad pl"),
        ("print('[' * 10**6)", 3, "nested more than 16"),
        ("print('[' * 17 + ']' * 17)", 3, "nested more than 16"),
        ("[print('x' * 10**6, end='') for _ in iter(int, 1)]", 3, "longer than 4,194,304 bytes"),
    ],
)
def test_a_bot_that_misbehaves_forfeits_and_we_win_nothing(tmp_path, caplog, misdeed, from_turn, reason):
    reward, info = last_step(write_bot(tmp_path, misdeed, from_turn))
    assert reason in info["match"]["forfeit"] and len(info["match"]["forfeit"]) < 3000
    assert (reward, info["match"]["outcome"], info["episode"]["l"]) == (0, 0, max(from_turn, 0) + 1)
    assert info["TimeLimit.truncated"] and "is_success" not in info
    assert "main.py forfeits" in caplog.text


def test_a_bot_that_hangs_runs_out_of_the_time_that_it_was_given(tmp_path):
    (tmp_path / "main.py").write_text("import time; time.sleep(600)")
    _, info = last_step(tmp_path / "main.py", bot_turn_seconds=0.2, bot_reserve_seconds=0.3)
    assert "did not answer in time (0.5 seconds)" in info["match"]["forfeit"]


def test_a_program_that_never_reads_does_not_block_us(tmp_path):
    (tmp_path / "main.py").write_text("while True: print('{}')")
    program = Program(str(tmp_path / "main.py"))
    with pytest.raises(ProgramFailed, match="in time"):
        program.ask("x" * 10**7, seconds=0.5)  # more than a pipe holds
    program.close()


def test_a_bot_is_told_its_reserve(tmp_path):
    bot = write_bot(tmp_path, "sys.exit(str(message['remainingOverageTime']))", from_turn=-99)
    assert last_step(bot, bot_reserve_seconds=1234)[1]["match"]["forfeit"].endswith("1234.0")


def test_only_the_start_of_a_flood_of_error_output_is_shown(tmp_path, capsys):
    bot = write_bot(tmp_path, "sys.stderr.write('#' * 10**7); print('{}')", from_turn=0)
    _, info = last_step(bot, max_episode_length=3)
    assert info["match"]["forfeit"] is None and info["episode"]["l"] == 3
    assert capsys.readouterr().err.count("#") == MAX_RELAYED_BYTES


def test_a_bot_may_be_any_executable(tmp_path):
    write_bot(tmp_path)
    (script := tmp_path / "run").write_text(f'#!/bin/sh\nexec "{sys.executable}" main.py\n')
    with pytest.raises(InputError, match=r"chmod \+x"):
        last_step(script)
    script.chmod(0o755)
    _, info = last_step(script, max_episode_length=3)
    assert info["match"]["forfeit"] is None and info["episode"]["l"] == 3
    script.write_text("no interpreter is named")
    with pytest.raises(InputError, match="Cannot start"):
        last_step(script)


def test_a_checkpoint_that_is_marked_executable_is_no_program(tmp_path):
    (checkpoint := tmp_path / "model").write_bytes(b"PK\x03\x04")
    checkpoint.chmod(0o755)
    assert not is_program(str(checkpoint))


def test_training_stops_with_the_error_of_a_bot_that_cannot_start(tmp_path):
    (tmp_path / "main.py").write_text("import a_missing_module")
    env = make_vec_env("LuxS2Small-v0", opponents=str(tmp_path / "main.py"))
    with pytest.raises(InputError, match=r"(?s)max_forfeits.*No module named 'a_missing_module'"):
        MPPO("WindowPolicy", env, n_steps=8).learn(8)
    env.close()


def test_no_bot_sees_the_queues_that_the_other_gave_in_the_same_turn(tmp_path):
    deed = """units = obs['units']
        assert obs['real_env_steps'] > 1 or not any(u['action_queue'] for own in units.values() for u in own.values())
        builds = dict.fromkeys(obs['factories'][message['player']], 0) if obs['real_env_steps'] == 0 else {}
        print(json.dumps(builds | dict.fromkeys(units[message['player']], [[0, 0, 0, 0, 1, 1]])), flush=True)"""
    bot = write_bot(tmp_path, deed, from_turn=0)
    game = LuxGame(1)
    game.reset(0, (bot, bot))
    for _ in range(2):
        game.step(game.bot_actions("idle", np.arange(2)))
    game.close()
    robots = game.matches[0].robots[: game.matches[0].n_robots]
    assert set(robots["side"][robots["queue_length"] > 0]) == {0, 1}
