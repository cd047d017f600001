"""`more_details` and `strict_masks`, held against the engine's own getters."""

from collections import Counter

import numpy as np
import pytest
import torch as th

from sb3_ext import MPPO, make_vec_env
from sb3_ext.core.unit_lists import FarView, Window
from sb3_ext.evaluation.matches import Contest, evaluate
from sb3_ext.export.graphs import export_onnx, export_torchscript
from sb3_ext.games.microrts import MicroRTSGame, details
from sb3_ext.games.microrts import more_details as more
from sb3_ext.games.microrts.actions import ATTACK, FIRST_OPTIONS, MOVE, NOOP, PRODUCE, PRODUCED_TYPE, STEPS
from tests.envs.test_sparse_path import assert_lists_match_boards, on_both_paths

BEFORE = slice(27, 27 + more.N_BEFORE)
DETAILS = slice(BEFORE.stop, BEFORE.stop + details.N_DETAILS)
AFTER = slice(DETAILS.stop, None)
FAR = {"window": 5, "window_planes": 42, "far_planes": [10, 14, 34, 62, 63, 64, 65, 66, 67]}
BOTH = np.arange(2)


def positions(game, ticks, every):
    """Of a match between two bots' advice."""
    game.reset(0, (None, None))
    for tick in range(ticks):
        if tick % every == 0:
            yield game.matches[0].state
        game.step(
            np.concatenate([game.bot_actions("lightRushAI", BOTH[:1]), game.bot_actions("workerRushAI", BOTH[1:])])
        )


def steps_to(goals, is_open):
    """[H + 2, W + 2], with a rim."""
    is_open = np.pad(is_open, 1)
    steps = np.where(np.pad(goals, 1), 0, np.inf)
    for _ in range(60):
        nearest = np.min([np.roll(steps, step, (0, 1)) for step in STEPS], axis=0)
        steps = np.where(is_open, np.minimum(steps, nearest + 1), steps)
    return steps


def expected_planes(state, side, walls):
    """In the engine's orientation."""
    before = np.zeros((*walls.shape, more.N_BEFORE))
    after = np.zeros((*walls.shape, more.N_AFTER))
    goals = np.zeros((4, *walls.shape), bool)
    is_open = ~walls
    ys, xs = np.indices(walls.shape)
    for unit in state.getUnits():
        y, x, kind, order = unit.getY(), unit.getX(), unit.getType(), state.getUnitAction(unit)
        is_enemy = unit.getPlayer() == 1 - side
        is_open[y, x] = kind.canMove
        is_own_base = kind.isStockpile and not is_enemy
        goals[:, y, x] = is_enemy and kind.canMove, is_enemy and not kind.canMove, kind.isResource, is_own_base
        before[y, x, more.STOCK] = round(25 * np.log1p(unit.getResources()))
        if kind.isResource:
            continue
        before[y, x, more.EXACT_HEALTH] = 10 * unit.getHitPoints()
        after[y, x, 3 * is_enemy + (1 if kind.canHarvest else 2 if kind.canMove else 0)] = 100
        if order is not None and order.getType() not in (NOOP, ATTACK):
            before[y, x, more.HEADING + order.getDirection()] = 100
        if is_enemy and kind.canAttack:
            dy, dx = STEPS[order.getDirection()] if order is not None and order.getType() == MOVE else (0, 0)
            gaps = np.hypot(ys - y - dy, xs - x - dx)
            before[..., more.DANGER] += 20 * kind.minDamage * ((gaps > 0) & (gaps <= kind.attackRange))
    for number, goal in enumerate(goals):
        steps = steps_to(goal, is_open)
        for y, x in np.argwhere(after[..., :3].any(-1) & ~goal):
            around = np.array([steps[y + 1 + dy, x + 1 + dx] for dy, dx in STEPS])
            if np.isfinite(around.min()):
                after[y, x, more.ROUTES + 4 * number :][:4] = 100 * (around == around.min())
                after[y, x, more.NEARNESS + number] = 400 // (4 + around.min())
    return before.clip(max=100), after


def turned(planes, *first_directions):
    planes = planes[::-1, ::-1].copy()
    for first in first_directions:
        planes[..., first : first + 4] = np.roll(planes[..., first : first + 4], 2, axis=-1)
    return planes


@pytest.mark.parametrize("name", ["basesWorkers8x8Obstacle", "NoWhereToRun9x8", "random12x10-3"])
def test_the_planes_and_globals_are_what_the_engines_getters_say(name):
    game = MicroRTSGame(1, name, more_details=True, skip_idle_ticks=False)
    for state in positions(game, 420, every=37):
        observation = game.observe(BOTH)
        for side in range(2):
            assert {name: values[side] for name, values in observation.items()} in game.observation_space
            before, after = expected_planes(state, side, game.map.walls)
            if side:
                before = turned(before, more.HEADING)
                after = turned(after, *range(more.ROUTES, more.NEARNESS, 4))
            assert np.array_equal(observation["obs"][side, ..., BEFORE], before)
            assert np.array_equal(observation["obs"][side, ..., AFTER], after)

            units = Counter((unit.getPlayer(), unit.getType().ID) for unit in state.getUnits())
            left = sum(unit.getResources() for unit in state.getUnits() if unit.getPlayer() < 0)
            counts = [left, state.getPlayer(1 - side).getResources()]
            counts += [units[player, kind] for player in (side, 1 - side) for kind in range(1, 7)]
            expected = [game.matches[0].time / 4000, max(game.map.shape) / 32, *np.log1p(counts) / 3]
            assert observation["globals"][side, details.N_GLOBALS :] == pytest.approx(expected)


@pytest.mark.parametrize("fog", [False, True])
def test_the_earlier_details_stay_as_they_are_and_the_lists_match_the_boards(fog):
    old, new = (
        MicroRTSGame(1, "random9x14-1", partial_observability=fog, details=True, more_details=x) for x in (0, 1)
    )
    kept = [*range(27 + 2 * fog), *range(DETAILS.start + 2 * fog, DETAILS.stop + 2 * fog)]
    for _ in zip(positions(old, 150, every=10), positions(new, 150, every=10), strict=True):
        theirs, ours = old.observe(BOTH), new.observe(BOTH)
        assert np.array_equal(ours["obs"][..., kept], theirs["obs"])
        assert np.array_equal(ours["globals"][:, : details.N_GLOBALS], theirs["globals"])
        assert_lists_match_boards(new, BOTH[::-1], FarView(Window(3, 42), (10, 34, 66), (3, 9)))
        if fog:
            assert not ours["globals"][:, details.N_GLOBALS + 3].any(), "the enemy's stock"
            assert not ours["obs"][ours["obs"][..., 27] == 1][:, 29 : 29 + more.DANGER].any(), "hidden units"


def test_strict_masks_allow_exactly_the_orders_that_the_engine_would_not_drop():
    game = MicroRTSGame(1, "FourBasesWorkers8x8", strict_masks=True, skip_idle_ticks=False)
    game.reset(0, (None, "workerRushAI"))
    state = game.matches[0].state
    dropped = Counter()
    for _ in range(300):
        mask = game.observe(BOTH[:1])["mask"][0]
        for unit in state.getUnits():
            if unit.getPlayer() != 0 or state.getUnitAction(unit) is not None:
                continue
            allowed = set()
            for order in unit.getUnitActions(state):
                kind = order.getType()
                needs = order.resourceUsage(unit, state.getPhysicalGameState())
                if not needs.consistentWith(state.getResourceUsage(), state):
                    dropped[kind] += 1
                    continue
                allowed.add(kind)
                if kind not in (NOOP, ATTACK):
                    allowed.add(FIRST_OPTIONS[kind] + order.getDirection())
                if kind == PRODUCE:
                    allowed.add(FIRST_OPTIONS[PRODUCED_TYPE] + order.getUnitType().ID)
            assert set(np.flatnonzero(mask[unit.getY(), unit.getX(), : FIRST_OPTIONS[-1]])) == allowed
        if game.step(game.bot_actions("random", BOTH)).terminated[0]:
            break
    assert dropped[MOVE] > 3 and dropped[PRODUCE] > 3


def trained():
    settings = {"more_details": True, "strict_masks": True, "max_steps": 60, "opponents": ["pool", "workerRushAI"]}
    env = make_vec_env("MicroRTS-v0", 4, 0, map=["NoWhereToRun9x8", "random8x12"], **settings)
    return MPPO("WindowPolicy", env, n_steps=8, n_epochs=1, policy_kwargs=FAR | {"net_arch": [16]}, seed=0).learn(64)


def test_a_far_sighted_agent_trains_alike_on_both_paths_and_plays_a_larger_map(monkeypatch, tmp_path):
    sparse, dense = on_both_paths(monkeypatch, trained)
    monkeypatch.undo()
    assert type(sparse._last_obs) is not dict and type(dense._last_obs) is dict
    assert np.array_equal(sparse.policy.parameters_to_vector(), dense.policy.parameters_to_vector())
    sparse.save(path := str(tmp_path / "model.zip"))
    row = evaluate(Contest(path, "passiveAI").on_map("BWDistantResources32x32"), 2)
    assert (row["map"], row["draws"]) == ("BWDistantResources32x32", 2)


def test_its_exports_give_its_values(tmp_path):
    import onnxruntime

    model = trained()
    model.save(path := str(tmp_path / "model.zip"))
    export_torchscript(path, tmp_path / "model.pt")
    export_onnx(path, tmp_path / "model.onnx")
    observation = dict(model.env.reset())
    expected = model.policy.predict_values(observation).detach().numpy()[:, 0]
    assert onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["value"], observation)[0] == pytest.approx(
        expected, abs=1e-4
    )
    first = [th.tensor(observation[name][0]) for name in ("obs", "mask", "globals")]
    assert th.jit.load(tmp_path / "model.pt").get_value(*first) == pytest.approx(expected[0], abs=1e-4)
