from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest

from sb3_ext import MPPO, InputError, make_vec_env
from sb3_ext.core.layout import has_decision, sample_legal
from sb3_ext.core.unit_lists import Window
from sb3_ext.evaluation.matches import Contest, evaluate
from sb3_ext.games.microrts import MicroRTSGame, details, java, watchdog
from sb3_ext.games.microrts.bots import BOT_CLASSES, Bot
from sb3_ext.games.microrts.match import ORDER_REWARDS
from sb3_ext.games.microrts.observation import ACTIVITY, OWNER
from sb3_ext.games.microrts.unit_table import read_units
from tests.conftest import ROOT
from tests.envs.test_sparse_path import assert_lists_match_boards, on_both_paths

SMALL = "MicroRTS8x8-v0"


def play(env, choose, ticks):
    """Yields each step's results."""
    observation = env.reset()
    for _ in range(ticks):
        observation, *rest = env.step(choose(observation))
        yield observation, *rest


def at_random(env, seed=0):
    rng = np.random.default_rng(seed)
    return lambda observation: sample_legal(env.action_space.layout, observation["mask"], rng)


def makers_client(bot, map_path, partial):
    names = ("WinLoss", *ORDER_REWARDS.values())
    rewards = [java.java_class(f"ai.rewardfunction.{name}RewardFunction")() for name in names]
    opponent = java.java_class(BOT_CLASSES[bot])(java.unit_types())
    client = java.java_class("tests.JNIGridnetClient")
    return client(rewards, str(java.start()), map_path, opponent, java.unit_types(), partial)


def one_hot(values):
    """The makers' encoding of their client's [features, H, W]."""
    sizes = (5, 5, 3, 8, 6, 2)
    return np.concatenate(
        [np.eye(n, dtype=np.uint8)[x.clip(0, n - 1)] for x, n in zip(values, sizes, strict=False)], -1
    )


@pytest.mark.parametrize(
    ("bot", "map_path", "partial"),
    [
        ("workerRushAI", "maps/8x8/basesWorkers8x8A.xml", False),
        ("lightRushAI", "maps/16x16/basesWorkers16x16A.xml", False),
        ("rangedRushAI", "maps/NoWhereToRun9x8.xml", False),
        ("POLightRush", "maps/10x10/basesWorkers10x10.xml", True),
    ],
)
def test_planes_masks_and_rewards_equal_those_of_the_makers_client(bot, map_path, partial):
    game = MicroRTSGame(1, map_path, partial_observability=partial, skip_idle_ticks=False)
    game.reset(0, (None, bot))
    theirs, seat, earned = makers_client(bot, map_path, partial), np.array([0]), 0
    theirs.reset(0)
    for tick in range(900):
        view = java.java_class("rts.PartiallyObservableGameState")(theirs.gs, 0) if partial else theirs.gs
        ours, mask = game.observe(seat), np.array(theirs.getMasks(0))
        assert np.array_equal(ours["obs"][0], one_hot(np.array(view.getMatrixObservation(0))))
        assert np.array_equal(ours["mask"][0], mask[..., 1:]) or (not mask.any() and ours["mask"].sum() == 1)
        actions = game.bot_actions("random" if tick % 7 == 6 else bot, seat)
        orders = [[cell, *actions.reshape(-1, 7)[cell].tolist()] for cell in np.flatnonzero(mask[..., 0]).tolist()]
        response = theirs.gameStep(orders, 0)
        result = game.step(np.concatenate([actions, actions]))
        assert result.rewards[0, :6].tolist() == list(response.reward)
        assert result.terminated[0] == response.done[0]
        earned += result.rewards[0, 1:6].sum()
        if result.terminated[0]:
            break
    assert earned > 5


def test_both_players_see_and_play_a_symmetric_match_alike():
    game, seats = MicroRTSGame(1, "basesWorkers16x16A", details=True), np.arange(2)
    game.reset(0, (None, None))
    total = np.zeros((2, 7))
    for _ in range(330):  # before the two meet, and the order of their moves matters
        for first, second in game.observe(seats).values():
            assert np.array_equal(first, second)
        total += game.step(np.repeat(game.bot_actions("lightRushAI", seats[:1]), 2, axis=0)).rewards
    assert total[0].tolist() == total[1].tolist()
    assert (total[0, [1, 3, 5]] > 0).all()


@pytest.mark.parametrize("side", [0, 1])
def test_a_bots_advice_wins_from_either_side(side):
    env = make_vec_env(SMALL, 1, seed=0, opponents="lightRushAI", side=side)
    steps = play(env, lambda _: env.bot_actions("workerRushAI"), 1000)
    match = next(infos[0]["match"] for *_, infos in steps if "match" in infos[0])
    assert (match["side"], match["outcome"], match["rewards"]["win"]) == (side, 1, 1)
    assert match["rewards"]["attack"] >= 10
    assert match["stats"]["buildings"] == 1


@pytest.mark.filterwarnings("error:.*threw")
@pytest.mark.parametrize("bot", BOT_CLASSES)
def test_every_bot_loads_and_gives_orders_in_silence(bot, capfd):
    game = MicroRTSGame(1, "basesWorkers8x8A")
    game.reset(0, (None, bot))
    capfd.readouterr()
    was_busy = False
    for _ in range(400):
        game.step(np.zeros((2, 8, 8, 7), np.uint8))
        if was_busy := game.observe(np.array([0]))["obs"][..., ACTIVITY + 1 :].any():
            break
    assert was_busy == (bot != "passiveAI")
    assert capfd.readouterr() == ("", "")


def test_a_time_out_is_a_truncation_with_the_true_last_board():
    env = make_vec_env(SMALL, 1, seed=0, opponents="workerRushAI", max_steps=110)
    *_, (observation, _, dones, (info,)) = play(env, lambda _: np.zeros((1, 8, 8, 7), np.uint8), 110)
    assert dones[0]
    assert info["TimeLimit.truncated"]
    assert info["match"]["outcome"] == 0
    enemies = [board[..., OWNER + 2].sum() for board in (info["terminal_observation"]["obs"], observation["obs"])]
    assert enemies == [4, 2]


@pytest.mark.parametrize("skips", [True, False])
def test_idle_ticks_cost_no_network_call_unless_asked(skips):
    env = make_vec_env(SMALL, 1, opponents="passiveAI", skip_idle_ticks=skips)
    model = MPPO("WindowPolicy", env, n_steps=40, n_epochs=1, policy_kwargs={"window": 3}, seed=0).learn(40)
    ticks = env.game.matches[0].time
    assert model.num_timesteps == 40
    assert ticks > 80 if skips else ticks == 40


def test_a_decision_always_offers_more_than_waiting():
    env = make_vec_env(SMALL, 4, seed=0, opponents="self")
    for observation, *_ in play(env, at_random(env), 300):
        assert np.array_equal(observation["mask"].any(-1), observation["mask"][..., 1:6].any(-1))
        assert np.array_equal(has_decision(observation["mask"]), env.game.to_move()[env.arena.seats])


@pytest.mark.parametrize("bot", ["random", "randomAI", "randomBiasedAI", "workerRushAI", "lightRushAI"])
def test_a_seed_gives_the_same_match_whatever_else_the_process_plays(bot):
    envs = [make_vec_env(SMALL, 2, seed=seed, opponents=bot) for seed in (1, 1, 2)]
    steps = zip(*(play(env, at_random(env), 250) for env in envs), strict=True)
    first, second, other = np.array([[observation["obs"] for observation, *_ in step] for step in steps]).swapaxes(0, 1)
    assert np.array_equal(first, second)
    assert np.array_equal(first, other) != bot.startswith("random")


def test_illegal_orders_are_ignored_and_impossible_ones_refused():
    env = gym.make(SMALL, opponents="coacAI", skip_idle_ticks=False, max_steps=200)
    env.reset(seed=0)
    env.action_space.seed(0)
    assert not any(env.step(env.action_space.sample())[3] for _ in range(100))
    env.reset()
    with pytest.raises(InputError, match="outside"):
        env.step(np.full((8, 8, 7), 6))


def test_details_give_the_engines_own_timing_and_claims():
    game, n_busy = MicroRTSGame(1, "basesWorkers8x8Obstacle", details=True, skip_idle_ticks=False), 0
    game.reset(0, (None, "coacAI"))
    match, seats = game.matches[0], np.array([0])
    while match.time < 400:
        observation = game.observe(seats)
        planes, expected = observation["obs"][0, ..., 27:], np.zeros((8, 8), int)
        assert {name: values[0] for name, values in observation.items()} in game.observation_space
        for order in match.state.getUnitActions().values():
            expected[order.unit.getY(), order.unit.getX()] = order.time + order.action.ETA(order.unit) - match.time
            n_busy += order.action.getType() > 0
            expected[order.unit.getY(), order.unit.getX()] *= order.action.getType() > 0
        assert np.array_equal(planes[..., details.TICKS_LEFT], 5 * expected.clip(0, 20))
        claims = np.flatnonzero(planes[..., details.OWN_CLAIM : details.TICKS_LEFT].any(-1)).tolist()
        assert claims == sorted(match.state.getResourceUsage().getPositionsUsed())
        assert np.array_equal(planes[..., details.WALL] > 0, game.map.walls)
        game.step(game.bot_actions("mayari", np.arange(2)))
    assert n_busy > 1000


def test_the_table_of_units_is_what_the_engines_getters_say():
    game = MicroRTSGame(2, "basesWorkers8x8A")
    for match, bots in enumerate([("coacAI", "lightRushAI"), ("rangedRushAI", "randomBiasedAI")]):
        game.reset(match, bots)
    orders_seen = set()
    for tick in range(600):
        game.step(np.zeros((4, 8, 8, 7), np.uint8))
        if tick % 13:
            continue
        table = read_units([match.state for match in game.matches])
        for row, match in enumerate(game.matches):
            assert table.resources[row].tolist() == [match.state.getPlayer(side).getResources() for side in range(2)]
            own = table.units[table.bounds[row] : table.bounds[row + 1]]
            for unit, read in zip(match.state.getUnits(), own, strict=True):
                assert read[:2].tolist() == [unit.getPlayer(), unit.getType().ID]
                assert read[2:5].tolist() == [unit.getY(), unit.getX(), unit.getHitPoints()]
                order = match.state.getActionAssignment(unit)
                assert read[5:7].tolist() == ([0, 0] if order is None else [order.action.getType(), order.time])
                orders_seen.add(read[5])
    assert orders_seen == set(range(6))


@pytest.mark.parametrize("settings", [{"details": True}, {"partial_observability": True, "skip_idle_ticks": False}])
def test_the_lists_are_what_the_network_would_cut_from_the_boards(settings):
    game = MicroRTSGame(2, "basesWorkers8x8A", **settings)
    for match in range(2):
        game.reset(match, (None, None))
    seats = np.array([3, 0, 1])
    for _ in range(60):
        now = game.observe(seats)
        later = game.observe_later(seats)
        assert_lists_match_boards(game, seats, Window(5, 20))
        game.step(game.bot_actions("random", np.arange(4)))
        assert_lists_match_boards(game, seats, Window(3, 27))
        np.testing.assert_equal(later(), now)


def test_both_paths_train_the_same_weights(monkeypatch):
    def train():
        env = make_vec_env(SMALL, 4, seed=0, details=True, opponents=["self", "pool", "workerRushAI"], max_steps=70)
        return MPPO("WindowPolicy", env, n_steps=8, n_epochs=1, policy_kwargs={"net_arch": [16]}, seed=0).learn(96)

    sparse, dense = on_both_paths(monkeypatch, train)
    assert type(sparse._last_obs) is not dict and type(dense._last_obs) is dict
    assert np.array_equal(sparse.policy.parameters_to_vector(), dense.policy.parameters_to_vector())


def test_material_is_zero_sum_and_counts_a_worker_as_one():
    game = MicroRTSGame(1, "basesWorkers8x8A")
    game.reset(0, (None, "workerRushAI"))
    material = sum(game.step(np.zeros((2, 8, 8, 7), np.uint8)).rewards[:, -1] for _ in range(50))
    assert material.tolist() == [-1, 1]  # one resource has been brought home, and one has become a worker


def test_the_shipped_agent_wins_and_takes_its_planes_to_the_larger_map():
    agent = str(ROOT / "pretrained/mppo/MicroRTS8x8-v0_1/MicroRTS8x8-v0.zip")
    assert evaluate(Contest(agent, "workerRushAI"), 6)["wins"] >= 5
    assert evaluate(Contest(agent, "passiveAI", "MicroRTS-v0", env_kwargs={"max_steps": 9}), 1)["draws"] == 1


def test_the_bot_that_would_hang_in_fog_is_refused():
    with pytest.raises(InputError, match="mayari cannot play"):
        make_vec_env(SMALL, opponents="mayari", partial_observability=True)


def test_envs_open_and_close_repeatedly_and_draw_without_a_display():
    for _ in range(3):
        env = gym.make("MicroRTS-v0", render_mode="rgb_array", partial_observability=True)
        assert env.reset(seed=0)[0]["obs"].shape == (16, 16, 29)
        assert len(np.unique(env.render().reshape(-1, 3), axis=0)) > 8
        env.close()


def test_a_bot_that_hangs_forfeits_and_the_other_matches_go_on(monkeypatch):
    clock = SimpleNamespace(now=0.0)  # only the hang moves it, so no other bot is ever late
    monkeypatch.setattr(watchdog, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def act_or_hang(bot, state, act=Bot.act):
        if bot.name == "mayari":
            clock.now += 1
            java.java_class("java.lang.Thread").sleep(600_000)
        return act(bot, state)

    monkeypatch.setattr(Bot, "act", act_or_hang)
    game = MicroRTSGame(2, bot_turn_seconds=0.1)
    game.reset(0, (None, "mayari"))
    game.reset(1, (None, "workerRushAI"))
    assert game.step(np.zeros((4, 16, 16, 7), np.uint8)).terminated.tolist() == [True, False]
    assert game.forfeit_in(0) == "mayari forfeits: it did not answer in time (0.1 seconds)."
    assert game.forfeit_in(1) is None and game.matches[1].state.getUnitActions().size() > 0
    game.reset(0, (None, "workerRushAI"))
    assert not game.step(np.zeros((4, 16, 16, 7), np.uint8)).terminated.any()


@pytest.mark.parametrize("is_teacher", [False, True])
def test_a_bot_that_throws_forfeits(monkeypatch, is_teacher):
    act = Bot.act
    monkeypatch.setattr(Bot, "act", lambda bot, state: act(bot, None if bot.name == "lightRushAI" else state))
    opponent, teacher = ("passiveAI", "lightRushAI") if is_teacher else ("lightRushAI", "random")
    env = make_vec_env(SMALL, opponents=opponent)
    env.reset()
    _, rewards, _, (info,) = env.step(env.bot_actions(teacher))
    assert info["match"]["forfeit"].startswith("lightRushAI forfeits: it threw java.lang.NullPointerException")
    assert rewards[0] == 0


def test_a_bot_that_is_known_to_throw_in_fog_plays_on_with_a_warning():
    game = MicroRTSGame(1, partial_observability=True)
    game.reset(0, (None, "coacAI"))
    with pytest.warns(UserWarning, match="coacAI threw.*says little"):
        assert not game.step(np.zeros((2, 16, 16, 7), np.uint8)).terminated[0]


@pytest.mark.parametrize("skip_idle_ticks", [True, False])
def test_what_is_kept_over_quiet_ticks_equals_a_fresh_reading(skip_idle_ticks):
    game = MicroRTSGame(4, "basesWorkers8x8A", skip_idle_ticks=skip_idle_ticks, details=True)
    pairings = [(None, "coacAI"), ("workerRushAI", None), (None, None), ("lightRushAI", "randomBiasedAI")]
    for match, bots in enumerate(pairings):
        game.reset(match, bots)
    seats = np.arange(game.n_seats)
    n_quiet = 0
    for _ in range(400):
        tick = game.step(game.bot_actions("random", seats))
        n_quiet += sum(not match.is_changed for match in game.matches)
        kept = game.observe(seats)
        game._note_changes(seats)
        np.testing.assert_equal(kept, game.observe(seats))
        assert all(match._lead == match._material_lead() for match in game.matches)
        for match in np.flatnonzero(tick.terminated):
            game.reset(match, pairings[match])
    assert n_quiet > 100


def test_a_java_collection_starts_no_python_one():
    reference_queue = java.java_class("org.jpype.ref.JPypeReferenceQueue").getInstance()
    sentinel = java.private_field("org.jpype.ref.JPypeReferenceQueue", "sentinel").get(reference_queue)
    java.java_class("java.lang.System").gc()
    java.java_class("java.lang.Thread").sleep(300)  # for JPype's thread, which would answer with a new sentinel
    assert java.private_field("org.jpype.ref.JPypeReferenceQueue", "sentinel").get(reference_queue) == sentinel


def test_microrts_scores_its_bots_orders_for_a_zero_sum_reward():
    env = make_vec_env("MicroRTS8x8-v0", 1, 0, opponents="workerRushAI", zero_sum=True, reward_weights={"worker": 1})
    env.reset()
    idle = np.zeros((1, *env.action_space.shape), np.uint8)
    assert sum(env.step(idle)[1][0] for _ in range(20)) == -1
    env.close()
