"""`enjoy --human`, with the answers on standard input."""

import io
import re

import pytest

import sb3_ext
from sb3_ext.evaluation.terminal import _menu
from sb3_ext.registry import make_game


@pytest.fixture
def play(run, monkeypatch):
    def answering(answers, *flags):
        monkeypatch.setattr("sys.stdin", io.StringIO("".join(f"{answer}\n" for answer in answers)))
        return run("enjoy", "--human", *flags)

    return answering


def test_a_person_wins_at_connect_four_by_name_and_by_number(play, tmp_path, monkeypatch):
    (tmp_path / "leftmost.py").write_text("def move(view):\n    return view['mask'].argmax()\n")
    monkeypatch.syspath_prepend(tmp_path)
    shown = play(["x3", "x9", "", "4", " X3 ", "x3"], "--env", "Connect4-v0", "--opponent", "leftmost:move")
    assert re.search(r"1\) x0 +2\) x1", shown) and shown.count("Unknown move") == 2
    assert shown.endswith("...x...\no..x...\no..x...\no..x...\nYou, as player 0, won after 7 turns.\n")


def test_a_game_without_names_takes_numbers_and_an_agent_answers(play):
    sb3_ext.MPPO("MlpPolicy", sb3_ext.make_vec_env("Nim-v0", most_stones=5)).save("nim.zip")
    shown = play(["0", "2", "1", "0"], "nim.zip", "--simulations", 100)
    assert "obs: 0 0 0 0 0 1\n0   1   2\n" in shown and "won after 3 turns" in shown


@pytest.mark.parametrize("answers", [["wait", "quit"], ["wait"]])
def test_a_person_may_leave_a_hex_battle(play, answers):
    shown = play(answers, "--terminal", "--opponent", "stupid")
    assert shown.count("Attacker (you)") == 2 and ", waited" in shown and "move to b" in shown
    assert "You, as player" not in shown


def test_a_pettingzoo_board_is_printed_from_the_observation(play):
    sb3_ext.register_pettingzoo("TypedTicTacToe-v0", "classic/tictactoe-v3")
    shown = play(["4"], "--env", "TypedTicTacToe-v0", "--opponent", "random")
    first, second = re.findall(r"each tile:\n(.*\n.*\n.*)", shown)
    assert first.split() == ["."] * 9 and second.split()[4] == "0" and second.count("1") == 1


def test_a_person_sees_no_hidden_card():
    sb3_ext.register_openspiel("TypedPoker-v0", "kuhn_poker")
    game = make_game("TypedPoker-v0")
    game.reset(0, (None, None))
    assert [game.position_text(seat) for seat in (0, 1)] == str(game.states[0]).split()


def test_moves_of_one_name_can_be_told_apart():
    assert _menu(["pass", "pass"], [(3,), (5,)]).answers == {"pass": (3,), "pass (2)": (5,), "1": (3,), "2": (5,)}


def test_a_game_of_armies_is_refused(play):
    assert "for turn-based games" in play([], "--env", "LuxS2Small-v0", "--opponent", "idle")
