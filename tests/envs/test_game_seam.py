"""What a game declares to the arena, and what the arena hands it."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3 import PPO

from sb3_ext import MPPO, InputError, make_pettingzoo_env, make_vec_env, register_game
from sb3_ext.envs.arena import Arena
from sb3_ext.games.seats import SeatTable
from tests.tiny_games import Brawl, Nim


@pytest.fixture
def registered():
    """Registers a game for this test alone, and returns its id."""

    def register(game):
        register_game("Seam-v0", game)
        return "Seam-v0"

    yield register
    gym.registry.pop("Seam-v0", None)


def arena_of(game, n_rows=1, **settings):
    arena = Arena(game, n_rows, None, **settings)
    arena.seed(0)
    arena.reset()
    return arena


def test_the_table_lists_seats_by_match_side_and_member():
    table = SeatTable(2, (1, 3, 2))
    assert table.match_of.tolist() == [0] * 6 + [1] * 6
    assert table.side_of.tolist() == [0, 1, 1, 1, 2, 2] * 2
    assert table.member_of.tolist() == [0, 0, 1, 2, 0, 1] * 2
    assert table.seats_from(1, 2).tolist() == [10, 11, 6, 7, 8, 9]
    assert table.first_seats(np.array([0, 1]), np.array([2, 1])).tolist() == [4, 7]
    assert table.next_sides(np.arange(3)).tolist() == [1, 2, 0]


def test_a_games_table_follows_its_team_size():
    game = Nim(2)
    assert game.n_seats == 4
    game.team_size = 3
    assert game.seat_table.side_of.tolist() == [0, 0, 0, 1, 1, 1] * 2


@pytest.mark.parametrize("dtype", [np.int64, np.int16])
def test_a_game_is_given_actions_of_its_spaces_dtype(registered, dtype):
    seen = set()

    class Typed(Nim):
        def __init__(self, n_matches):
            super().__init__(n_matches)
            self.action_space = spaces.Discrete(3, dtype=dtype)

        def step(self, actions):
            seen.add(actions.dtype)
            return super().step(actions)

    arena = arena_of(Typed, 2, opponents="random")
    arena.step(np.zeros(2, np.uint8))
    arena.alternates()
    front = make_pettingzoo_env(registered(Typed))
    front.reset()
    front.step(dtype(0))
    assert seen == {np.dtype(dtype)} == {arena.bot_actions("random").dtype, arena.bot_actions("perfect").dtype}


def test_our_boards_stay_narrow():
    env = make_vec_env("LuxS2Small-v0", opponents="idle")
    env.reset()
    assert env.game.step_dtype == env.bot_actions("random").dtype == np.uint8


@pytest.mark.parametrize("action", [np.int64(3), np.int64(-1), np.uint8(200), np.nan])
def test_an_action_outside_the_space_never_reaches_the_game(action):
    with pytest.raises(InputError, match="An action is outside Discrete"):
        arena_of(Nim, opponents="random").step(np.array([action]))


@pytest.mark.parametrize(
    ("answer", "message"),
    [([-1, -1], "from opponent 'perfect' is outside"), ([0, 0, 0], r"shape \(2,\) from opponent 'perfect'")],
)
def test_what_a_bot_hands_back_is_checked(answer, message):
    arena = arena_of(Nim, 2, opponents="perfect", side=1)
    arena.game.bot_actions = lambda name, seats: answer
    with pytest.raises(InputError, match=message):
        arena.step(np.zeros(2, int))


def test_a_bot_may_give_one_action_for_all_its_seats():
    arena = arena_of(Nim, 2, opponents="perfect", side=1)
    arena.game.bot_actions = lambda name, seats: 1
    before = arena.game.stones.copy()
    arena.step(np.zeros(2, int))
    assert (before - arena.game.stones).tolist() == [2, 2]


def test_a_game_that_says_its_turns_do_not_alternate_is_believed():
    class Declared(Nim):
        turns_alternate = False

    assert arena_of(Nim).alternates()
    assert not arena_of(Declared).alternates()


def test_a_game_that_says_they_do_must_still_be_zero_sum_and_truthful():
    class Declared(Nim):
        turns_alternate = True

    class Untruthful(Brawl):
        team_size = 1
        turns_alternate = True

        def to_move(self):
            return np.ones(2, bool)

    assert arena_of(Declared).alternates()
    assert not arena_of(Declared, reward_weights={"stones": 1}).alternates()
    with pytest.raises(InputError, match="Untruthful sets turns_alternate"):
        arena_of(Untruthful).alternates()


class FlakyNim(Nim):
    """Its games are forfeited, or not, by a pattern that repeats."""

    def __init__(self, n_matches, pattern=(True,)):
        super().__init__(n_matches)
        self.pattern = pattern
        self.n_games = np.zeros(n_matches, int)

    def reset(self, match, bots):
        super().reset(match, bots)
        self.n_games[match] += 1

    def step(self, actions):
        return super().step(np.zeros_like(actions))

    def forfeit_in(self, match):
        is_forfeited = self.pattern[(self.n_games[match] - 1) % len(self.pattern)]
        return "perfect forfeits: it tripped." if is_forfeited else None


def test_a_stock_algorithm_is_stopped_by_forfeits_in_a_row(registered):
    env = make_vec_env(registered(FlakyNim), opponents="perfect")
    with pytest.raises(InputError, match=r"max_forfeits allows \(2\). perfect forfeits: it tripped"):
        PPO("MultiInputPolicy", env, n_steps=64).learn(64)
    assert env.game.n_games[0] == 3


def test_occasional_forfeits_pay_nothing_and_are_no_results(registered):
    env = make_vec_env(registered(FlakyNim), seed=0, opponents="perfect", pattern=(True, True, False))
    env.reset()
    ends = []
    while len(ends) < 6:
        _, (reward,), (done,), (info,) = env.step(np.zeros(1, int))
        if done:
            ends.append((abs(reward), abs(info["match"]["outcome"]), "is_success" in info, info["TimeLimit.truncated"]))
    assert ends == [(0, 0, False, True), (0, 0, False, True), (1, 1, True, False)] * 2


def test_forfeits_stay_out_of_the_logged_win_rate(registered):
    env = make_vec_env(registered(FlakyNim), opponents="perfect", max_forfeits=None)
    model = MPPO("MlpPolicy", env, n_steps=32, batch_size=32, n_epochs=1, seed=0).learn(32)
    assert env.game.n_games[0] > 3 and "win_rate/perfect" not in model._match_log._recent
