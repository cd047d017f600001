import numpy as np
import pytest

import sb3_ext
from sb3_ext import InputError
from sb3_ext.games.battle import BattleGame, maps
from sb3_ext.games.battle.actions import MIRRORED, N_MOVES, STAY, STEPS
from sb3_ext.games.battle.observation import ENEMY_HEALTH, RADIUS
from scripts.battle_fairness import winners

EAST = N_MOVES + STEPS[N_MOVES:].tolist().index([0, 1])  # a blow towards the enemy's side
LAYOUT = "......\n..##..\n.#....\n......\n"


def game_at(blue, red, **settings):
    game = BattleGame(1, team_size=len(blue), **settings)
    game.reset(0, (None, None))
    game.engines[0].reset(game.map.walls, np.array([blue, red]), 1)
    return game


@pytest.mark.parametrize("side", [0, 1])
def test_every_action_does_in_the_engine_what_our_table_says(side):
    for action, step in enumerate(STEPS * (1, 1 - 2 * side)):
        own, other = np.array([5, 5]), np.array([5, 5]) + (step if action >= N_MOVES else (4, 4))
        game = game_at(*([[own], [other]][:: 1 - 2 * side]))
        assert game.observe(np.array([side]))["mask"][0, action]
        game.step(np.array([action, STAY][:: 1 - 2 * side]))
        assert game.places[0, side, 0].tolist() == (own + step * (action < N_MOVES)).tolist()
        assert game.health[0, 1 - side, 0] == (100 if action < N_MOVES else 81)


def test_both_sides_start_with_the_same_view():
    game = BattleGame(1, map="pillars")
    game.reset(0, (None, None))
    for values in game.observe(np.arange(12)).values():
        np.testing.assert_allclose(values[:6].astype(float), values[6:].astype(float), atol=1e-6)
    assert sorted(MIRRORED) == list(range(21))


def test_walls_and_agents_block_moves_and_only_enemies_can_be_struck():
    game = game_at([(1, 1), (2, 1)], [(1, 2), (9, 9)])
    legal = STEPS[game.observe(np.array([0]))["mask"][0]].tolist()
    assert legal == [[0, 0], [0, 2], [1, 1], [2, 0], [0, 1]]


def test_a_kill_by_hand_with_rows_that_shift():
    game = game_at([(5, 4), (4, 4), (1, 1)], [(5, 5), (9, 9), (9, 7)], team_share=0.5)
    south_east = N_MOVES + STEPS[N_MOVES:].tolist().index([1, 1])
    actions = np.array([EAST, south_east, STAY, STAY, STAY, STAY])
    magent, damage, win = game.step(actions).rewards.T
    own = np.array([0.095, 0.095, -0.005])
    assert magent[:3] == pytest.approx((own + own.mean()) / 2) and not win.any()
    assert damage == pytest.approx(np.array([5, 5, 2, -7.8, -1.95, -1.95]) / 6)
    assert game.observe(np.array([0]))["obs"][0, RADIUS, RADIUS + 1, ENEMY_HEALTH] == 61
    game.step(actions)
    assert game.step(actions).rewards[:3, 0].sum() > 4.5
    assert game.alive().tolist() == [True] * 3 + [False, True, True]
    assert game.stats(0, 0) == {"survivors": 3, "kills": 1, "killers": 2, "turns": 3}
    assert not any(values.any() for values in game.observe(np.array([3])).values())

    game.step(np.array([STAY] * 5 + [0]))  # the last of them is now the engine's second row
    assert game.places[0, 1, 1:].tolist() == [[9, 9], [7, 7]]


@pytest.mark.slow
@pytest.mark.parametrize("name", [None, *maps.BUNDLED])
def test_scripted_wipes_out_random_from_either_side(name):
    assert winners(("scripted", "random"), 4, 4, map=name) == [0] * 4
    assert winners(("random", "scripted"), 4, 4, map=name) == [1] * 4


def test_equal_bots_are_even():
    assert 160 <= winners(("scripted", "scripted"), 400).count(0) <= 240


def test_a_seed_fixes_the_games_and_any_size_plays():
    def play(seed):
        env = sb3_ext.make_vec_env("Battle-v0", 20, seed, opponents="scripted", map_size=30, team_size=20)
        env.reset()
        return [env.step(env.bot_actions("scripted"))[1].tolist() for _ in range(25)], env.render().shape

    assert play(1) == play(1) != play(2)


@pytest.mark.parametrize(
    "contents",
    [
        LAYOUT.replace("\n", "\r\n").encode(),
        LAYOUT.encode("utf-8-sig"),
        LAYOUT.replace("\n", " \t\n").encode(),
        ("\n" + LAYOUT.replace("\n", "\n\n")).encode(),
        LAYOUT.strip().encode(),
    ],
)
def test_a_layout_loads_the_same_however_it_was_saved(tmp_path, contents):
    (path := tmp_path / "my café.txt").write_bytes(contents)
    loaded = maps.load_map(path, 6)
    assert np.argwhere(loaded.walls[1:-1, 1:-1]).tolist() == [[1, 2], [1, 3], [2, 1]] and len(loaded.spawns) == 7


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"\n......\n.....\n......\n", "line 3: 5 cells"),
        (b"......\n..x...\n......\n", "line 2: 'x'"),
        (b"......\n\n##....\n......\n", "room for 4 a side.*line 3"),
        (b"", "0 rows"),
        (LAYOUT.encode("utf-16"), "not UTF-8"),
        (b"." * 200_000, "too large"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_bad_layout_is_refused_with_its_line(tmp_path, contents, message):
    (path := tmp_path / "bad.txt").write_bytes(contents)
    with pytest.raises(InputError, match=message):
        BattleGame(1, map=path)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"map": "gat"}, "Did you mean 'gate'"), ({"team_size": 31}, "room for 30"), ({"map_size": 201}, "between 5")],
)
def test_bad_settings(settings, message):
    with pytest.raises(InputError, match=message):
        BattleGame(1, **settings)
