"""`LuxS2Jobs-v0`: its job code against the rules, and its spaces against what a policy is promised."""

import heapq
from functools import cache

import numpy as np
import pytest

from sb3_ext import MARS, MPPO, InputError, make_vec_env
from sb3_ext.games.lux.jobs.bots import TABLES
from sb3_ext.games.lux.jobs.crew import MAX_QUESTIONS, ROBOT_ASKS, WORKING
from sb3_ext.games.lux.jobs.game import LuxJobsGame
from sb3_ext.games.lux.jobs.terms import BID, JOB_NAMES, KIND_NAMES, MINE_ICE, MINE_ORE, PLACE
from sb3_ext.games.lux.state import DEED, DIG, DX, DY, HEAVY, KIND, METAL, MOVE, NONE, POWER, WATER

pytestmark = pytest.mark.xdist_group("lux_jobs")  # so that one process compiles the job code
BOTH = np.arange(2)


def new_game(bots=(None, None), seed=0, **settings):
    game = LuxJobsGame(1, **settings)
    game.rngs[0] = np.random.default_rng(seed)
    game.reset(0, bots)
    return game


def turns_of(game, styles=("foreman", "foreman")):
    """Plays a turn for each item, which is its tick."""
    while True:
        tick = game.step(np.concatenate([game.bot_actions(style, BOTH[[side]]) for side, style in enumerate(styles)]))
        yield tick
        if tick.terminated[0]:
            return


def play(game, styles=("foreman", "foreman")):
    return list(turns_of(game, styles))[-1]


def workers_of(game, side):
    return game.crews[side]["workers"][: game.crews[side]["n_workers"]]


@cache
def watched_match(seed, styles):
    """What happened to side 0's robots in a whole match."""
    game = new_game(seed=seed)
    match = game.matches[0]
    seen = {"jobs": set(), "robot_turns": 0, "new_queues": 0, "longest_queue": 0, "questions": 0, "shared_tiles": 0}
    for _ in turns_of(game, styles):
        workers = workers_of(game, 0)
        busy = workers[~workers["is_free"] & (workers["phase"] == WORKING)]
        seen["jobs"] |= {JOB_NAMES[job] for job in busy["task"]["job"]}
        seen["robot_turns"] += len(workers)
        seen["new_queues"] += (workers["plan_length"] != NONE).sum()
        seen["longest_queue"] = max(seen["longest_queue"], *match["robots"]["queue_length"][workers["index"]], 0)
        questions = game.crews[0]["questions"][: game.crews[0]["n_questions"]]
        seen["questions"] += (questions["asker"] == ROBOT_ASKS).sum()
        mines = busy["task"][np.isin(busy["task"]["job"], (MINE_ICE, MINE_ORE))]
        seen["shared_tiles"] += len(mines) - len({*zip(mines["x"], mines["y"], strict=True)})
    return seen


@pytest.mark.slow
def test_every_job_is_done_in_a_few_matches():
    jobs = [watched_match(seed, ("denier", "rusher"))["jobs"] for seed in range(4)]
    assert set.union(*jobs) == set(JOB_NAMES)


def test_queues_hold_many_steps_and_decisions_last_many_turns():
    seen = watched_match(0, ("denier", "rusher"))
    assert seen["longest_queue"] >= 8
    assert seen["new_queues"] < seen["robot_turns"] / 3
    assert seen["questions"] < seen["robot_turns"] / 8


def test_no_two_robots_work_one_deposit():
    assert watched_match(0, ("denier", "rusher"))["shared_tiles"] == 0


@pytest.mark.slow
@pytest.mark.parametrize("style", ["foreman", "random"])
def test_friends_never_collide(style):
    """Against a side that has no robots, only a friend could crush one. Nor is there lichen to blow itself up on."""
    built = 0
    for seed in range(3):
        game = new_game((None, "idle"), seed, endless_idle_water=True, max_episode_length=400)
        game.matches[0]["teams"]["metal"][0] *= 20  # for a crowd
        game.matches[0]["teams"]["water"][0] *= 20
        play(game, (style, style))
        tallies = game.matches[0]["tallies"][0]
        assert tallies[DEED.lights_lost] == tallies[DEED.heavies_lost] == 0
        built += tallies[DEED.lights_built] + tallies[DEED.heavies_built]
    assert built > 100


def cheapest_ways(match, factory, side):
    """Dijkstra's, in plain Python."""
    size = match["rules"]["map_size"]
    heap = [(0, factory["x"] + dx, factory["y"] + dy) for dx in (-1, 0, 1) for dy in (-1, 0, 1)]
    ways = {}
    while heap:
        cost, x, y = heapq.heappop(heap)
        if (x, y) in ways:
            continue
        ways[x, y] = cost
        for nx, ny in ((x + DX[direction], y + DY[direction]) for direction in range(1, 5)):
            if not (0 <= nx < size and 0 <= ny < size):
                continue
            owner = match["factory_at"][nx, ny]
            if owner == NONE or match["factories"][owner]["side"] == side:
                heapq.heappush(heap, (cost + 20 + int(match["rubble"][nx, ny]), nx, ny))
    return ways


def test_the_ways_from_a_factory_are_the_cheapest():
    game = new_game()
    match = game.matches[0]
    next(tick for tick in turns_of(game) if match["turn"] == 0)
    for index, factory in enumerate(match["factories"][: match["n_factories"]]):
        mapped = game.crews[factory["side"]]["bases"][index]["ways"]
        expected = cheapest_ways(match, factory, factory["side"])
        assert {tile: mapped[tile] for tile in expected} == expected


def miner_at_work(seed=0):
    """A match in which side 0 has a heavy digging ice and side 1 has a heavy too, with their indices."""
    game = new_game(seed=seed)
    match = game.matches[0]
    for _ in turns_of(game):
        robots = match["robots"][: match["n_robots"]]
        is_heavy = robots["weight"] == HEAVY
        on_ice = match["ice"][robots["x"], robots["y"]] > 0
        digs = (robots["queue"][:, 0, KIND] == DIG) & (robots["cargo"][:, POWER] > 400)
        miners = np.flatnonzero(is_heavy & on_ice & digs & (robots["side"] == 0))
        enemies = np.flatnonzero(is_heavy & (robots["side"] == 1))
        if len(miners) and len(enemies):
            return game, miners[0], enemies[0]
    raise AssertionError("Nobody dug ice.")


def put_beside(game, index, neighbour, power):
    """Takes the robot's side away from its crew, so that it keeps the queue that it is given. Returns its way back."""
    match = game.matches[0]
    robot, other = match["robots"][index], match["robots"][neighbour]
    for direction in range(1, 5):
        x, y = other["x"] - DX[direction], other["y"] - DY[direction]
        if 0 <= min(x, y) <= max(x, y) < 48 and match["factory_at"][x, y] == match["robot_at"][x, y] == NONE:
            match["robot_at"][robot["x"], robot["y"]] = NONE
            match["robot_at"][x, y] = index
            robot["x"], robot["y"] = x, y
            robot["cargo"][POWER] = power
            robot["queue_length"] = 0
            game._has_crew[1] = False
            return direction
    raise AssertionError("No tile beside it is free.")


def test_a_miner_gets_out_of_the_way_of_a_heavy_that_would_crush_it():
    game, miner, enemy = miner_at_work()
    match = game.matches[0]
    direction = put_beside(game, enemy, miner, power=3000)
    match["robots"][enemy]["queue"][0] = MOVE, direction, 0, 0, 0, 1
    match["robots"][enemy]["queue_length"] = 1
    assert next(turns_of(game)).rewards[0, DEED.heavies_lost] == 0


def test_a_miner_crushes_a_heavy_that_cannot_move():
    game, miner, enemy = miner_at_work()
    put_beside(game, enemy, miner, power=0)
    assert next(turns_of(game)).rewards[0, DEED.heavies_killed] == 1


def test_the_bid_and_the_placements_are_decisions():
    game = new_game()
    match = game.matches[0]
    per_side = match["factories_per_side"]
    observation = game.observe(BOTH)
    assert (observation["kinds"][observation["mask"]] == BID).all()
    actions = np.zeros((2, MAX_QUESTIONS, 1, 1), np.int64)
    actions[1, 0] = 2
    game.step(actions)
    assert match["teams"]["bid"].tolist() == [0, 20]

    placers = []
    while match["turn"] < 0:
        (side,) = np.flatnonzero(game.to_move())
        assert game.observe(BOTH)["kinds"][side, 0, 0, 0] == PLACE
        site = game.crews[side]["questions"][0]["options"][3].copy()
        actions[side, 0] = 3
        game.step(actions)
        assert match["factories"][len(placers)][["side", "x", "y"]].tolist() == (side, site["x"], site["y"])
        placers.append(side)
    assert placers == [1, 0] * per_side
    factories = match["factories"][: 2 * per_side]
    for resource in (WATER, METAL):
        given = [factories["cargo"][factories["side"] == side, resource].sum() for side in range(2)]
        assert given == [150 * per_side, 150 * per_side - 20]


def test_the_priors_are_the_foremans_scores():
    game = new_game(max_episode_length=200)
    n_questions = 0
    for _ in turns_of(game):
        observation = game.observe(BOTH)
        scores = (TABLES["foreman"][observation["kinds"]] * observation["targets"]).sum(axis=-1)
        assert np.allclose(scores, observation["priors"], atol=1e-4)
        best = np.where(observation["mask"], observation["priors"], -np.inf).argmax(axis=-1)
        assert np.array_equal(best, game.bot_actions("foreman", BOTH)[..., 0])
        n_questions += observation["mask"].any(axis=-1).sum()
    assert n_questions > 500


def test_a_whole_matchs_observations_stay_in_their_space():
    game = new_game(seed=2)
    kinds = set()
    for turn, _ in enumerate(turns_of(game, ("raider", "tycoon"))):
        if turn % 5 == 0:
            observation = {name: values[0] for name, values in game.observe(BOTH).items()}
            assert observation in game.observation_space
            kinds |= {KIND_NAMES[kind] for kind in observation["kinds"][observation["mask"]]}
    assert {"water", "build_heavy", "light_raid", "heavy_deny"} <= kinds


@pytest.mark.slow
def test_the_foreman_beats_the_planner():
    shares = []
    for seed in range(6):
        side = seed % 2
        game = new_game(("planner", None) if side else (None, "planner"), seed)
        shares.append(play(game).rewards[side, game.reward_names.index("lichen_share")])
    assert sum(share > 0 for share in shares) >= 5
    assert all(-1 <= share <= 1 for share in shares)


def test_a_finished_match_is_left_alone():
    game = new_game(max_episode_length=30)
    play(game)
    before = game.matches.tobytes()
    game.step(np.zeros((2, MAX_QUESTIONS, 1, 1), np.int64))
    assert game.matches.tobytes() == before
    assert not game.to_move().any()


@pytest.mark.parametrize(
    "settings",
    [
        {"map_size": 16, "min_factories": 1, "max_factories": 1},
        {"map_size": 64, "min_factories": 16, "max_factories": 16},
    ],
)
def test_the_smallest_and_the_largest_match_are_played(settings):
    game = new_game(max_episode_length=200, **settings)
    play(game)
    assert game.matches[0]["n_factories"] == 2 * settings["max_factories"]
    assert all(game.stats(0, side)["ice"] > 0 for side in range(2))


def test_a_unit_has_a_cell_only_in_the_turn_of_its_decision():
    game = new_game(max_episode_length=60)
    game.reports_units = True
    asked = game.observe(BOTH)["mask"].any(axis=(2, 3))  # [seat, cell]
    n_undecided = 0
    is_opening = True
    for tick in turns_of(game):
        has_cell = tick.units.cells != NONE
        if not is_opening:
            decided = sorted(zip(tick.units.seats[has_cell], tick.units.cells[has_cell], strict=True))
            assert np.array_equal(np.reshape(decided, (-1, 2)), np.argwhere(asked))
        n_undecided += (~has_cell).sum()
        asked = game.observe(BOTH)["mask"].any(axis=(2, 3))
        is_opening = game.matches[0]["turn"] < 0
    assert n_undecided > 500


def test_bad_actions_and_teachers_are_refused():
    env = make_vec_env("LuxS2Jobs-v0", 1, opponents="foreman")
    env.reset()
    with pytest.raises(InputError, match="outside"):
        env.game.step(np.full((2, MAX_QUESTIONS, 1, 1), 20))
    with pytest.raises(InputError, match="planner chooses no jobs"):
        env.bot_actions("planner")
    with pytest.raises(InputError, match="map_size"):
        make_vec_env("LuxS2Jobs-v0", map_sise=32)


def test_an_untrained_unit_policy_plays_as_the_foreman():
    env = make_vec_env("LuxS2Jobs-v0", 2, seed=0, opponents="planner", max_episode_length=100)
    model = MARS("UnitPolicy", env, policy_kwargs={"net_arch": []})
    observation = env.reset()
    for _ in range(100):
        actions, _ = model.predict(observation, deterministic=True)
        assert np.array_equal(actions, env.bot_actions("foreman"))
        observation = env.step(actions)[0]


def test_ppo_trains_on_it_with_credit_for_units():
    env = make_vec_env("LuxS2Jobs-v0", 2, seed=0, opponents={"self": 1}, max_episode_length=60)
    model = MPPO("UnitPolicy", env, n_steps=64, batch_size=32, n_epochs=1, unit_credit={"share": 0.5}, seed=0)
    model.learn(256)
    assert model.policy.state_dict()[next(n for n in model.policy.state_dict() if "kind_weights" in n)].abs().sum() > 0
