import numpy as np
import pytest
from scipy import ndimage

from sb3_ext import make_vec_env
from sb3_ext.games.battle import random_maps
from sb3_ext.games.battle.maps import load_map
from sb3_ext.games.battle.observation import RADIUS, WALL
from sb3_ext.util.errors import InputError


@pytest.mark.parametrize(("rows", "columns"), [(6, 7), (10, 10), (14, 18)])
def test_layouts_are_mirrored_connected_and_varied(rows, columns):
    field = random_maps.load_or_plan(f"random{rows}x{columns}", 6)
    rng = np.random.default_rng(0)
    drawn = [random_maps.draw_walls(field, 6, rng) for _ in range(100)]
    for layout in drawn:
        assert layout.walls.shape == (rows + 2, columns + 2)
        assert layout.walls[1:-1, 1:-1].any()
        assert np.array_equal(layout.walls, layout.walls[:, ::-1])
        assert ndimage.label(~layout.walls)[1] == 1
        assert len(layout.spawns) >= 6
    assert len({layout.walls.tobytes() for layout in drawn}) > 30


def test_a_bundled_layout_is_never_drawn(monkeypatch):
    monkeypatch.setattr(random_maps, "_draft", lambda *_: load_map("ring", 6))
    field = random_maps.load_or_plan("random10x10", 6)
    assert random_maps.draw_walls(field, 6, np.random.default_rng(0)) is field


def test_the_engine_has_each_matchs_own_walls():
    env = make_vec_env("Battle-v0", 24, seed=0, map=["random10x10", "random8x12"], opponents="scripted")
    game = env.arena.game
    seen = set()
    for _ in range(3):
        env.reset()
        for match, field in enumerate(game.fields):
            seen.add(field.walls.tobytes())
            padded = np.pad(field.walls, 3)
            for (y, x), view in zip(game.places[match, 0], game.views[match, 0], strict=True):
                near = view[RADIUS - 3 : RADIUS + 4, RADIUS - 3 : RADIUS + 4, WALL]
                assert np.array_equal(near, padded[y : y + 7, x : x + 7])
    assert len(seen) > len(game.fields)


@pytest.mark.parametrize(("name", "cause"), [("random2x9", "Each side of"), ("random3x3", "room for 3 a side")])
def test_a_size_that_cannot_be_played_is_refused(name, cause):
    with pytest.raises(InputError, match=cause):
        make_vec_env("Battle-v0", 12, map=name)
