"""Generated maps, and µRTS on several maps at once."""

import numpy as np
import pytest

from sb3_ext import MPPO, InputError, make_vec_env
from sb3_ext.games.microrts import MicroRTSGame, generate_map, java
from sb3_ext.games.microrts.maps import load_map
from tests.envs.test_sparse_path import on_both_paths

SIZES = [(8, 8), (9, 8), (9, 9), (16, 16), (8, 24), (32, 32)]


def pieces(board, flips=()):
    """With the players changing places, if it is flipped."""
    sizes = np.array(board.shape)
    return {
        (
            1 - unit.player if flips and unit.player >= 0 else unit.player,
            unit.type,
            unit.resources,
            *(sizes[axis] - 1 - at if axis in flips else at for axis, at in enumerate((unit.y, unit.x))),
        )
        for unit in board.units
    }


def reached_from(board, start):
    """The tiles that a walker can stand on or touch."""
    blocked = {(unit.y, unit.x) for unit in board.units if unit.type != "Worker"} - {start}
    reached = {start}
    todo = [start]
    while todo:
        y, x = todo.pop()
        for tile in {(y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1)} - reached:
            if 0 <= tile[0] < board.shape[0] and 0 <= tile[1] < board.shape[1] and not board.walls[tile]:
                reached.add(tile)
                todo += [tile] * (tile not in blocked)
    return reached


@pytest.mark.parametrize(("width", "height"), SIZES)
def test_generated_maps_are_fair_joined_up_and_varied(width, height):
    boards = [generate_map(width, height, seed) for seed in range(40)]
    for board in boards:
        assert board.shape == (height, width) and board.resources[0] == board.resources[1]
        mirrors = [flips for flips in ((0,), (1,), (0, 1)) if np.array_equal(board.walls, np.flip(board.walls, flips))]
        assert any(pieces(board) == pieces(board, flips) for flips in mirrors)
        assert {"Base", "Resource"} <= {unit.type for unit in board.units}
        assert len({(unit.y, unit.x) for unit in board.units}) == len(board.units)
        assert len(reached_from(board, (board.units[0].y, board.units[0].x))) == (~board.walls).sum()
    assert len({board.units for board in boards}) == 40
    assert 10 < sum(board.walls.any() for board in boards) < 35


def test_a_name_gives_the_same_map_for_good_and_the_engine_reads_its_file(tmp_path):
    board = MicroRTSGame(1, "random12x10-3").map
    assert board.units == generate_map(12, 10, 3).units
    assert (board.name, board.units[0], board.walls.sum()) == ("random12x10-3", (0, 0, "Base", 10, 1, 0, 10), 6)
    board.save(tmp_path / "saved.xml")
    theirs = java.java_class("rts.PhysicalGameState").load((tmp_path / "saved.xml").as_uri(), java.unit_types())
    assert str(theirs) == str(board.opening) == str(load_map(tmp_path / "saved.xml").opening)


def test_a_process_may_begin_with_a_generated_map(python):
    python("-c", "from sb3_ext.games.microrts import MicroRTSGame; MicroRTSGame(1, 'random8x8')")


def test_a_size_gives_a_new_map_for_each_game_and_the_seed_decides_which():
    def first_boards(seed):
        env = make_vec_env("MicroRTS-v0", 2, seed, map="random10x10", opponents="passiveAI")
        return [board.tobytes() for _ in range(2) for board in env.reset()["obs"]]

    assert first_boards(0) == first_boards(0)
    assert len({*first_boards(0), *first_boards(1)}) == 8


def test_a_bots_advice_wins_on_maps_of_any_size_from_either_side():
    maps = ["random8x8", "random9x14", "basesWorkers16x16A"]
    env = make_vec_env("MicroRTS-v0", 6, 0, map=maps, opponents="passiveAI")
    env.reset()
    firsts = {}
    while len(firsts) < 6:
        *_, infos = env.step(env.bot_actions("workerRushAI"))
        firsts = {row: info["match"] for row, info in enumerate(infos) if "match" in info} | firsts
    assert [match["outcome"] for match in firsts.values()] == [1] * 6
    assert {match["map"] for match in firsts.values()} == set(maps)


def test_each_map_may_have_the_competitions_limit_for_its_size():
    limits = {"NoWhereToRun9x8": 3000, "basesWorkers16x16A": 4000, "DoubleGame24x24": 5000, "random32x8": 6000}
    game = MicroRTSGame(4, list(limits), max_steps="by_size")
    for match, (name, limit) in enumerate(limits.items()):
        game.map_set.order(match, name)
        game.reset(match, (None, None))
        game.matches[match].time = limit - 2
    actions = np.zeros((8, 24, 32, 7), np.uint8)
    assert [game.step(actions).truncated.tolist() for _ in range(2)] == [[False] * 4, [True] * 4]


def trained(maps):
    env = make_vec_env("MicroRTS-v0", 4, 0, map=maps, details=True, opponents=["self", "workerRushAI"], max_steps=70)
    model = MPPO("WindowPolicy", env, n_steps=8, n_epochs=1, policy_kwargs={"net_arch": [16]}, seed=0)
    return model.learn(96).policy.parameters_to_vector()


def test_padding_changes_nothing_that_is_learned_on_either_path(monkeypatch):
    maps = {"NoWhereToRun9x8": 1, "random8x12": 1}
    sparse, dense = on_both_paths(monkeypatch, lambda: trained(maps | {"BWDistantResources32x32": 0}))
    monkeypatch.undo()
    assert np.array_equal(sparse, dense) and np.array_equal(sparse, trained(maps))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"map": "random4x16"}, "width must be between 8 and 256"),
        ({"map": ["random16x999-1"]}, "height must be between 8 and 256"),
        ({"max_steps": "by size"}, "max_steps"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        make_vec_env("MicroRTS-v0", **settings)
