import gymnasium
import numpy as np
import pytest

from sb3_ext import MPPO, InputError, make_vec_env, register_openspiel
from sb3_ext.envs.checker import check_env
from sb3_ext.evaluation.matches import Contest, evaluate
from sb3_ext.games.openspiel import OpenSpielGame
from sb3_ext.libraries import make_any

NAMED = (
    *("othello", "breakthrough", "hex", "go(board_size=5)", "chess", "backgammon"),
    *("leduc_poker", "liars_dice", "goofspiel", "oshi_zumo", "pig(players=3)", "hanabi"),
)


@pytest.mark.parametrize("source", NAMED)
def test_a_game_passes_the_check_and_trains(source):
    assert not check_env(make_any(f"openspiel/{source}"), 200).problems
    register_openspiel("Spiel-v0", source)
    env = make_vec_env("Spiel-v0", 4, opponents={"self": 2, "random": 2})
    model = MPPO("MlpPolicy", env, n_steps=32, n_epochs=1, policy_kwargs={"net_arch": [8]}).learn(128)
    assert model.num_timesteps >= 128  # the adapter raises at an illegal move


@pytest.fixture(autouse=True)
def forget_the_id():
    yield
    gymnasium.registry.pop("Spiel-v0", None)


def test_connect_four_is_seen_from_the_movers_side_and_pays_at_its_end():
    game = make_any("Connect4-v0")
    seats = np.arange(2)
    game.reset(0, (None, None))
    for move in range(7):
        assert game.observe(seats)["mask"].sum(axis=1).tolist() == [[7, 0], [0, 7]][move % 2]
        tick = game.step(np.array([3, 4]))
    assert (tick.rewards[:, 0].tolist(), tick.terminated[0], game.winner(0)) == ([1, -1], True, 0)
    first, second = game.observe(seats)["obs"]
    assert np.array_equal(first[[1, 0, 2]], second)
    assert game.render(0).shape[2] == 3


def test_chance_has_openspiels_odds_and_follows_the_seed():
    def deals(seed):
        game = OpenSpielGame("kuhn_poker", 1)
        game.rngs[0] = np.random.default_rng(seed)
        for _ in range(600):
            game.reset(0, (None, None))
            yield tuple(game.states[0].history())

    _, counts = np.unique(list(deals(0)), axis=0, return_counts=True)
    assert len(counts) == 6
    assert (abs(counts - 100) < 30).all()
    assert list(deals(1)) == list(deals(1)) != list(deals(2))


def test_a_player_is_shown_its_information_state_where_something_is_hidden():
    game = OpenSpielGame("leduc_poker", 1)
    game.reset(0, (None, None))
    assert game.observe(np.array([1]))["obs"][0].tolist() == game.states[0].information_state_tensor(1)


def test_a_simultaneous_game_takes_both_moves_at_once():
    game = OpenSpielGame("matrix_rps", 1)
    game.reset(0, (None, None))
    assert game.to_move().all()
    assert game.step(np.array([0, 1])).rewards[:, 0].tolist() == [-1, 1]  # paper covers rock


def test_the_table_follows_the_game():
    assert OpenSpielGame("pig", 1, {"players": 3}).seat_table.team_sizes == (1, 1, 1)
    assert OpenSpielGame("hanabi", 1).seat_table.team_sizes == (2,)
    assert OpenSpielGame("euchre", 1, teams=[[0, 2], [1, 3]]).players == [0, 2, 1, 3]


def test_tree_search_beats_random_play():
    assert evaluate(Contest("mcts-100", "random", "Connect4-v0", is_bot=True), 32)["wins"] >= 30


def test_an_illegal_move_never_reaches_openspiel():
    game = OpenSpielGame("tic_tac_toe", 1)
    game.reset(0, (None, None))
    game.step(np.array([4, 0]))
    with pytest.raises(InputError, match="Action 4 of player 1 is not legal"):
        game.step(np.array([0, 4]))


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        ("othelo", {}, "othello"),
        ("go(size=9)", {}, "cannot build go"),
        ("mfg_garnet", {}, "mean-field"),
        ("goofspiel", {"opponents": "mcts-10"}, "needs a game of turns"),
        ("othello", {"opponents": "mcts-0"}, "simulations"),
        ("othello", {"teams": [[0]]}, "hold each of"),
    ],
)
def test_what_cannot_be_played_is_refused_with_the_reason(source, settings, message):
    register_openspiel("Spiel-v0", source)
    with pytest.raises(InputError, match=message):
        make_vec_env("Spiel-v0", **settings)
