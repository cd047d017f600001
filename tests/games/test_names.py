"""An action does what its name says, to the unit that is named, on either side."""

import re
from operator import itemgetter

import numpy as np
import pytest

from sb3_ext import MPPO, make_vec_env
from sb3_ext.games.hexbattle.naming import HEX_NAMES
from sb3_ext.games.hexbattle.state import NAMES


class Table:
    """An untrained agent at one table, whose moves are given by name."""

    def __init__(self, env_id, policy, opponent, side, n_envs=1, **settings):
        self.env = make_vec_env(env_id, n_envs, seed=1, opponents=opponent, side=side, **settings)
        self.model = MPPO(policy, self.env, n_steps=2, batch_size=2, seed=1)
        self.game = self.env.game
        self.side = side
        self.observation = self.env.reset()

    def play(self, pattern, otherwise="$^"):
        """The first row's first option that matches. Returns its unit's name and its own, if there is one."""
        actions = np.zeros((self.env.num_envs, *self.env.action_space.shape), np.int64)
        units = self.model.explain(self.observation)[0].units
        pairs = [(unit, option) for unit in units for option in unit.options]
        found = [pair for pair in pairs if re.fullmatch(pattern, pair[1].name)][:1]
        for unit, option in found or [pair for pair in pairs if re.fullmatch(otherwise, pair[1].name)][:1]:
            actions[(0, *unit.cell)] = np.squeeze([each or 0 for each in np.atleast_1d(option.action)])
        self.observation, *_ = self.env.step(actions)
        return next(((unit.name, option.name) for unit, option in found), None)

    def boxes(self):
        return self.game.unit_boxes(0, self.side)


def assert_moved(before, after, name):
    left, top, tile, _ = before
    steps = {"up": (0, -1), "right": (1, 0), "down": (0, 1), "left": (-1, 0)}
    x, y = sum(int(count or 1) * np.array(steps[way]) for count, way in re.findall(r"(\d?) (up|right|down|left)", name))
    assert after == (left + x * tile, top + y * tile, tile, tile)


@pytest.mark.parametrize("side", [0, 1])
def test_lux(side):
    table = Table("LuxS2Small-v0", "WindowPolicy", "idle", side, map=["LuxS2Small-v0", "LuxS2-v0"])
    factory, _ = table.play("build a heavy")
    (robot,) = (name for name in table.boxes() if name.startswith("heavy"))
    assert factory in table.boxes()
    for move in ("move right", "move up"):
        before = table.boxes()[robot]
        assert table.play(move) == (robot, move)
        assert_moved(before, table.boxes()[robot], move)


def test_lux_jobs():
    table = Table("LuxS2Jobs-v0", "UnitPolicy", "foreman", side=1)
    assert table.play("bid 20") == ("opening", "bid 20")
    while not (placed := table.play(r"place at .*")):
        pass
    ((factory, (left, top, _, _)),) = table.boxes().items()
    assert placed[1] == f"place at ({left // 12 + 1}, {top // 12 + 1})"
    while not (built := table.play("build heavy")):
        pass
    assert built[0] == factory
    earlier = table.observation
    robot, job = table.play("mine ice at .*")
    x, y = map(int, re.findall(r"\d+", job)[:2])
    assert robot in table.boxes() and table.game.matches[0].ice[x, y]
    assert "mine ice" in {option.name for unit in table.model.explain(earlier)[0].units for option in unit.options}


@pytest.mark.parametrize("side", [0, 1])
def test_microrts(side):
    table = Table("MicroRTS8x8-v0", "WindowPolicy", "passiveAI", side)
    before = table.boxes()
    worker, move = table.play("move .*")
    for _ in range(10):
        table.play("wait")
    assert worker.startswith("worker")
    assert_moved(before[worker], table.boxes()[worker], move)


@pytest.mark.parametrize("side", [0, 1])
def test_battle(side):
    table = Table("Battle-v0", "MlpPolicy", "random", side, team_size=1)
    before = table.boxes()
    agent, move = table.play(r"move 1 \w+ 1 \w+")
    assert_moved(before[agent], table.boxes()[agent], move)


def test_hex_battle():
    table = Table("HexBattle-v0", "FlatCnnPolicy", "stupid", side=0)
    battle = table.game.battles[0]
    mover = int(battle["active"])
    stack, move = table.play("move to .*")
    assert stack == f"{NAMES[battle['stacks'][mover]['kind']]} (slot {mover + 1})" and stack in table.boxes()
    assert move == f"move to {HEX_NAMES[battle['stacks'][mover]['hex']]}"
    for _ in range(50):
        before = battle.copy()
        if attack := table.play("attack .*", otherwise="defend"):
            break
    kind, place = re.fullmatch(r"attack (.*) at (\w+) from \w+", attack[1]).groups()
    target = before["occupants"][HEX_NAMES.index(place)]
    assert NAMES[before["stacks"][target]["kind"]] == kind
    health = itemgetter("count", "top_hit_points")
    assert health(battle["stacks"][target]) < health(before["stacks"][target])
