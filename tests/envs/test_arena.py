from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.env_util import make_vec_env as make_sb3_env
from stable_baselines3.common.vec_env import VecNormalize

from sb3_ext import MPPO, InputError, make_vec_env
from sb3_ext.core.arena_link import arena_of
from sb3_ext.core.wrappers import VecObsFrameStack, preprocessing_of
from sb3_ext.envs.opponents import parse_opponents, plan_tables
from sb3_ext.envs.pool import Pool
from sb3_ext.games.seats import SeatTable


class Taker:
    """A Nim player who always takes one stone, and notes the size of each batch that it is given."""

    def __init__(self):
        self.batches, self.snapshots = [], []

    def __call__(self, observation, memories):
        assert observation["mask"].any(axis=1).all()
        self.batches.append(len(memories))
        return np.zeros(len(memories), int), list(memories)

    def snapshot(self):
        self.snapshots.append(Taker())
        return self.snapshots[-1]


def finished_matches(env, ticks, bot="random"):
    env.reset()
    return [info["match"] for _ in range(ticks) for info in env.step(env.bot_actions(bot))[3] if "match" in info]


@pytest.mark.parametrize(
    ("opponents", "n_rows", "team_size", "tables"),
    [
        ({"bot": 18, "self": 4, "pool": 2}, 24, 1, {("bot", 1): 18, ("self", 2): 2, ("pool", 1): 2}),
        ("self", 3, 1, {("self", 2): 1, ("self", 1): 1}),
        ({"self": 1, "bot": 1, "unused": 0}, 16, 3, {("self", 6): 1, ("self", 2): 1, ("bot", 3): 2, ("bot", 2): 1}),
        (["a", "b"], 1, 1, {(None, 1): 1}),
    ],
)
def test_opponents_get_their_shares_of_the_seats(opponents, n_rows, team_size, tables):
    seats = SeatTable(1, (team_size, team_size))
    assert Counter(plan_tables(parse_opponents(opponents), n_rows, seats, mirror=True)) == tables


def test_one_seat_meets_every_opponent_on_both_sides():
    matches = finished_matches(make_vec_env("Nim-v0", 1, seed=0, opponents={"random": 1, "perfect": 3}), 1000)
    assert 0.65 < np.mean([match["opponent"] == "perfect" for match in matches]) < 0.85
    assert [match["side"] for match in matches[:4]] == [0, 1, 0, 1]
    assert {match["side"] for match in finished_matches(make_vec_env("Nim-v0", 2, opponents="random", side=1), 40)} == {
        1
    }


def test_in_self_play_both_sides_are_rows_with_opposite_results():
    env = make_vec_env("Nim-v0", 2, seed=0, reward_weights={"win": 10, "stones": 0.5})
    env.reset()
    dones = [False]
    while not dones[0]:
        observation, rewards, dones, infos = env.step(np.zeros(2, int))
    assert dones.all() and sorted(rewards) == [-10, 10.5]
    assert all(info["terminal_observation"]["obs"].argmax() == 0 and not info["TimeLimit.truncated"] for info in infos)
    assert observation["obs"].argmax(axis=1).min() >= 5


def test_the_dead_wait_for_the_end_and_only_the_living_are_bootstrapped():
    env = make_vec_env("Brawl-v0", 6, max_ticks=2)
    env.reset()
    observation, _, dones, _ = env.step(np.array([0, 0, 0, 3, 3, 3]))
    assert observation["mask"].any(axis=1).tolist() == [True] * 3 + [False, True, True] and not dones.any()
    _, _, dones, infos = env.step(np.array([3, 3, 3, 0, 3, 3]))
    assert dones.all() and infos[0]["terminal_observation"]["obs"].tolist() == [3, 3, 3, 0, 3, 3]
    assert [info["TimeLimit.truncated"] for info in infos] == [True] * 3 + [False, True, True]


def test_teammates_left_over_are_played_by_the_learner():
    env = make_vec_env("Brawl-v0", 1, opponents="random")
    sizes = []
    env.arena.bind_learner(lambda obs, memories: (sizes.append(len(memories)) or np.full(2, 3), memories))
    env.reset()
    env.step(np.array([3]))
    assert sizes == [2]


def test_self_play_with_no_learner_says_that_random_stands_in():
    env = gym.make("Nim-v0", side=1)
    env.reset(seed=0)
    with pytest.warns(UserWarning, match="`random` plays"):
        env.step(0)


def test_frozen_seats_are_not_rows_and_each_snapshot_is_called_once_a_tick():
    env = make_vec_env("Nim-v0", 8, seed=0, opponents="pool", side=1, pool={"active": 1})
    env.arena.bind_learner(learner := Taker())
    env.arena.update_pool(0)
    assert not env.reset()["mask"].any()
    env.step(np.zeros(8, int))
    assert (learner.batches, learner.snapshots[0].batches) == ([], [8])


def test_the_pool_keeps_a_window_and_swaps_on_time():
    pool, rng, swaps = Pool(snapshot_interval=100, window=3, swap_interval=250), np.random.default_rng(0), []
    for step in range(0, 630, 30):
        before = pool.in_play
        pool.update(Taker(), step, rng)
        swaps += [step] * (pool.in_play is not before)
    assert [snapshot.step for snapshot in pool.snapshots] == [420, 510, 600]
    assert swaps == [0, 270, 510]


@pytest.mark.parametrize(("sampling", "low", "high"), [("uniform", 0.4, 0.6), ("hardest", 0.95, 1)])
def test_sampling_can_favour_the_snapshots_that_beat_us(sampling, low, high):
    pool, rng = Pool(snapshot_interval=1, swap_interval=1, active=200, sampling=sampling), np.random.default_rng(0)
    pool.update(Taker(), 0, rng)
    pool.update(Taker(), 1, rng)
    for _ in range(30):
        pool.snapshots[0].record(-1)
        pool.snapshots[1].record(1)
    pool.snapshot_interval = 10
    pool.update(Taker(), 2, rng)
    assert low <= np.mean([snapshot is pool.snapshots[0] for snapshot in pool.in_play]) <= high


@pytest.mark.slow
def test_a_league_logs_a_win_rate_for_each_opponent_and_snapshots_stay_frozen(nim_model):
    opponents = {"self": 2, "pool": 2, "perfect": 1, nim_model: 1}
    env = make_vec_env("Nim-v0", 6, opponents=opponents, pool={"snapshot_interval": 100})
    model = MPPO("MlpPolicy", env, n_steps=16, seed=0)
    first = model.policy.actor.action_net.weight.clone()
    model.learn(400)
    assert {key for key in model._match_log._recent if key.startswith("win_rate/")} == {
        f"win_rate/{x}" for x in opponents
    }
    frozen = env.pool.snapshots[0].opponent.actor.action_net.weight
    assert (
        len(env.pool.snapshots) >= 3 and frozen.equal(first) and not model.policy.actor.action_net.weight.equal(first)
    )


def test_stagger_cuts_first_games_short_without_counting_them():
    env = make_vec_env("LuxS2Small-v0", 4, opponents="idle", stagger=8)
    env.reset()
    ends = [
        (tick + 1, row, info) for tick in range(20) for row, info in enumerate(env.step(env.bot_actions("idle"))[3])
    ]
    cut = [(tick, row) for tick, row, info in ends if info.get("TimeLimit.truncated")]
    assert cut == [(2, 1), (4, 2), (6, 3)] and not any("match" in info for *_, info in ends)


def test_an_agent_preprocesses_as_its_training_env_did():
    raw, twin = (make_vec_env("Nim-v0", 2, seed=0) for _ in range(2))
    normalized = VecNormalize(twin, norm_obs_keys=["obs"])
    env = VecObsFrameStack(normalized, 3)
    normalized.obs_rms["obs"].update(np.random.default_rng(0).random((9, 12)))
    normalized.training = False
    preprocessing, memories = preprocessing_of(env), [None, None]
    plain, expected = raw.reset(), env.reset()
    for _ in range(30):
        seen, memories = preprocessing(plain, memories)
        np.testing.assert_allclose(seen["obs"], expected["obs"], rtol=1e-5)
        assert np.array_equal(seen["obs"][:, :12].argmax(1), normalized.normalize_obs(plain)["obs"].argmax(1))
        assert seen["obs"].shape == (2, 36) and np.array_equal(expected["mask"], plain["mask"])
        (plain, _, dones, _), (expected, *_) = raw.step(np.zeros(2, int)), env.step(np.zeros(2, int))
        memories = [None, None] if dones.any() else memories
    with pytest.raises(InputError, match="corrupt the mask"):
        MPPO("MlpPolicy", VecNormalize(raw))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"opponents": "scriptd"},
            "Did you mean 'scripted'.*idle, planner, pool, random, scripted, self, or module:function, or the path",
        ),
        ({"opponents": "gone/model.zip"}, "none at that path"),
        ({"opponents": {"self": -1}}, "at least 0"),
        ({"reward_weights": {"ise": 1}}, "Unknown reward 'ise'. Did you mean 'ice'"),
        ({"reward_weights": {"ice": "cos_1"}}, "ice: Unknown schedule"),
        ({"unit_reward_weights": {"win": 1}}, "Unknown unit reward 'win'"),
        ({"mapsize": 32}, "Did you mean 'map_size'"),
        ({"map_size": 8}, "map_size must be between 16 and 64"),
        ({"map_size": 20}, "too small for 5 factories.*max_factories to 2.*map_size to 32"),
        ({"min_factories": 6}, "min_factories must be between 1 and 5"),
        ({"pool": {"sampling": "best"}}, "hardest, uniform"),
        ({"side": 2}, "side must be between 0 and 1"),
    ],
)
def test_bad_settings_name_the_cause_and_the_choices(settings, message):
    with pytest.raises(InputError, match=message):
        make_vec_env("LuxS2-v0", **settings)


def test_an_opponent_from_another_game_is_refused(nim_model):
    with pytest.raises(InputError, match="does not fit"):
        make_vec_env("Brawl-v0", opponents=nim_model)


@pytest.mark.parametrize("reset_num_timesteps", [True, False])
def test_a_loaded_agents_pool_starts_with_its_trained_self(nim_model, reset_num_timesteps):
    model = MPPO.load(nim_model, env := make_vec_env("Nim-v0", 2, opponents="pool"))
    trained = model.policy.actor.action_net.weight.clone()
    model.learn(1, reset_num_timesteps=reset_num_timesteps)
    (snapshot,) = env.pool.snapshots
    assert snapshot.opponent.actor.action_net.weight.equal(trained)


def test_a_batch_and_separate_envs_answer_the_same_questions_through_wrappers():
    settings = {"opponents": "idle", "side": 0, "unit_reward_weights": {"lights_built": 1}}
    separate = make_sb3_env("LuxS2Small-v0", 2, env_kwargs=settings)
    for env, n_pools in ((make_vec_env("LuxS2Small-v0", 2, **settings), 1), (separate, 2)):
        arena = arena_of(VecObsFrameStack(env, 2))
        assert (arena.recipe, len(arena.pools)) == (("LuxS2Small-v0", settings), n_pools)
        arena.report_units()
        env.reset()
        env.step(arena.bot_actions("scripted"))
        assert sorted(set(arena.last_units().rows)) == [0, 1]
    assert arena_of(make_sb3_env("CartPole-v1")) is None
