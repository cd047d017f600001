"""MuZero's targets, worked by hand, and what its histories hold. test_family.py has what all algorithms owe."""

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from sb3_ext import InputError, MuZero, make_vec_env, register_pettingzoo
from sb3_ext.algorithms.muzero.learner import unrolled_losses
from sb3_ext.experience.histories import POLICY, VALUE, HistoryBuffer
from sb3_ext.policies.planning import Support
from sb3_ext.registry import load_agent
from tests.algorithms.test_family import QUICK
from tests.tiny_games import Match

FIRST = np.array([0])


def position(value):
    policy = np.array([[0.25, 0.75]], np.float16)
    return {"obs": np.zeros((1, 1)), "mask": np.ones((1, 2), bool), POLICY: policy, VALUE: np.array([value], "f4")}


def history(rewards, values, size=100):
    """One game so far. Its search values are `values`, and its action is always 1."""
    buffer = HistoryBuffer(size, spaces.Box(0, 1, (1,)), spaces.Discrete(2))
    for reward, value in zip(rewards, values, strict=True):
        buffer.add_decisions(FIRST, position(value), np.array([1]))
        buffer.credit(FIRST, np.array([reward]))
    return buffer


def test_targets_for_one_player_and_past_the_end_of_the_game():
    buffer = history([1, 2, 4], [10, 20, 40])
    buffer.close_decisions(FIRST)
    buffer.add_decisions(FIRST, position(99), np.array([0]))  # the next game must not leak in
    unrolled = buffer.unroll(np.zeros(50, int), 4, 2, 0.5)
    assert unrolled.values[0].tolist() == [1 + 1 + 10, 2 + 2, 4, 0, 0]
    assert buffer.unroll(FIRST, 4, 0, 0.5).values[0].tolist() == [10, 20, 40, 0, 0]
    assert unrolled.rewards[0].tolist() == [1, 2, 4, 0]
    assert unrolled.policies[0].sum(axis=1).tolist() == [1, 1, 1, 0, 0]
    assert (unrolled.actions[:, :3] == 1).all() and set(unrolled.actions[:, 3]) == {0, 1}


def test_targets_for_two_players_change_sign_with_each_move():
    buffer = history([0, 0, 1], [0.1, 0.2, 0.4])  # the first player wins with the third move
    buffer.close_decisions(FIRST)
    assert buffer.unroll(FIRST, 3, 5, -1).values[0].tolist() == [1, -1, 1, 0]
    assert buffer.unroll(FIRST, 3, 1, -1).values[0] == pytest.approx([-0.2, -0.4, 1, 0])
    assert buffer.unroll(FIRST, 3, 1, -1).rewards[0].tolist() == [0, 0, 1]


def test_a_reply_that_was_not_searched_is_bridged_and_never_drawn():
    buffer = history([0, 0.5, 0], [0.1, np.nan, 0.4])
    assert buffer.unroll(FIRST, 1, 1, -1).values[0] == pytest.approx([-0.5 + 0.4, 0.5 - 0.4])
    assert set(buffer.draw(100, 1, 1, 1, -1).stamps) == {0}


def test_a_time_out_bootstraps_and_what_follows_it_has_no_target():
    buffer = history([1, 2], [10, 20])
    buffer.cut_short(FIRST, position(40))
    unrolled = buffer.unroll(FIRST, 3, 5, 0.5)
    np.testing.assert_array_equal(unrolled.values[0], [1 + 1 + 10, 2 + 20, 40, np.nan])
    np.testing.assert_array_equal(unrolled.rewards[0], [1, 2, np.nan])


def test_priorities_decide_the_draw_and_weights_make_up_for_them():
    np.random.seed(0)
    buffer = history([0] * 3, [0] * 3)
    buffer.set_priorities(np.arange(2), np.array([1.0, 3.0]))
    drawn = buffer.draw(8000, 1, 1, 1, 1)
    assert np.bincount(drawn.stamps) / 8000 == pytest.approx([0.25, 0.75], abs=0.02)
    assert np.bincount(drawn.stamps, drawn.weights) / 8000 == pytest.approx([0.5, 0.5], abs=0.02)


def test_the_ring_is_bounded_and_late_news_of_a_lost_position_changes_nothing():
    buffer = history([0] * 11, range(11), size=8)
    buffer.refresh(np.array([1, 4]), (np.zeros((2, 2)), np.array([-1, -4])))
    assert buffer.size() == 8 and buffer._entries[VALUE].tolist() == [8, 9, 10, 3, -4, 5, 6, 7]
    assert buffer.unroll(np.array([7]), 1, 1, 1).values[0].tolist() == [8, 9]


def test_the_support_gives_back_what_it_was_given_up_to_its_limit():
    support, values = Support(21, 50), th.tensor([-80, -3.3, 0, 0.01, 49, 1e6])
    assert ((support.encode(values) > 1e-5).sum(dim=1) <= 2).all()
    th.testing.assert_close(support.decode(support.encode(values).log()), values.clamp(-50, 50), atol=1e-3, rtol=1e-4)


def test_an_untrained_models_losses_by_hand():
    planner = MuZero("MlpPolicy", Match(), policy_kwargs={"n_bins": 5}).policy.planner
    root = planner.pack({"obs": np.zeros((1, 3), np.float32), "mask": np.array([[True, True, False, False]])})
    rewards, values = th.tensor([[1, th.nan]]), th.tensor([[2, 3, th.nan]])
    policies = th.tensor([[[1.0, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 0]]])
    losses, errors = unrolled_losses(planner, root, th.ones(1), th.tensor([[0, 2]]), rewards, values, policies)
    expected = {"policy_loss": np.log(2) + np.log(4) / 2, "value_loss": 1.5 * np.log(5), "reward_loss": np.log(5) / 2}
    assert {name: loss.item() for name, loss in losses.items()} == pytest.approx(expected)
    assert errors.item() == pytest.approx(2, abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("opponents", ["self", "perfect"])
def test_an_alternating_match_is_one_history_with_both_sides_moves(opponents):
    model = MuZero("MlpPolicy", make_vec_env("Nim-v0", 6, opponents=opponents), seed=0, **QUICK[MuZero]).learn(300)
    assert model.alternating and model.policy.planner.discount == -0.99
    buffer = model.replay_buffer
    stones, moves = buffer._entries["obs"].argmax(axis=1), buffer._records
    ready = np.flatnonzero(moves["is_ready"])
    left, following = stones[ready] - 1 - moves["action"][ready], moves["successor"][ready]
    assert len(ready) > (500 if opponents == "perfect" else 280)
    assert np.array_equal(left, np.where(following < 0, 0, stones[following]))
    assert np.array_equal(moves["reward"][ready], left == 0)


def test_games_that_are_not_zero_sum_or_hide_the_others_move_do_not_count_as_alternating():
    assert not MuZero("MlpPolicy", make_vec_env("Nim-v0", reward_weights={"win": 1, "stones": 1})).alternating
    register_pettingzoo("RockPaperScissors-v0", "classic/rps-v2")
    assert not MuZero("MlpPolicy", make_vec_env("RockPaperScissors-v0")).alternating


def test_only_the_users_own_word_on_alternating_goes_to_another_env(tmp_path):
    def selfish():
        return make_vec_env("Nim-v0", reward_weights={"stones": 1})

    MuZero("MlpPolicy", make_vec_env("Nim-v0"), gamma=0.5).save(tmp_path / "asked")
    assert MuZero.load(tmp_path / "asked").policy.planner.discount == -0.5
    assert MuZero.load(tmp_path / "asked", selfish()).policy.planner.discount == 0.5
    assert MuZero.load(tmp_path / "asked", selfish(), alternating=True).policy.planner.discount == -0.5

    MuZero("MlpPolicy", make_vec_env("Nim-v0"), gamma=0.5, alternating=False).save(tmp_path / "told")
    assert MuZero.load(tmp_path / "told", make_vec_env("Nim-v0")).policy.planner.discount == 0.5

    model = MuZero("MlpPolicy", make_vec_env("Nim-v0"), gamma=0.5).learn(8)
    with pytest.warns(UserWarning, match="unlike where the replay buffer was filled"):
        model.set_env(selfish())
    assert model.learn(8).policy.planner.discount == 0.5


def test_batches_leave_the_buffer_on_the_cpu_where_rows_can_be_selected():
    buffer = MuZero("MlpPolicy", Match(), **QUICK[MuZero]).learn(50).replay_buffer
    buffer.device = th.device("meta")  # stands in for a GPU
    assert buffer.draw(4, 1, 2, 1, 0.5).observations.select(np.arange(2)).n_rows == 2
    assert buffer.to_reanalyse(4)[1].select(np.arange(1)).n_rows == 1


def test_a_policy_saved_alone_keeps_its_search(tmp_path):
    policy = MuZero("MlpPolicy", make_vec_env("Nim-v0"), gamma=0.5, search={"method": "puct"}).policy
    policy.save(tmp_path / "policy.pt")
    loaded = type(policy).load(tmp_path / "policy.pt").planner
    assert (loaded.search.method, loaded.discount) == ("puct", -0.5)


def test_training_without_a_search_is_refused():
    with pytest.raises(InputError, match="at least 1"):
        MuZero("MlpPolicy", Match(), search={"n_simulations": 0}).learn(1)


def test_in_a_team_each_agent_has_its_own_history():
    model = MuZero("MlpPolicy", make_vec_env("Brawl-v0", 6), seed=0, **QUICK[MuZero]).learn(300)
    moves = model.replay_buffer._records[: model.num_timesteps]
    assert not model.alternating and model.replay_buffer.size() == model.num_timesteps
    assert (moves["is_ready"] & (moves["successor"] < 0)).sum() == model._episode_num > 12


@pytest.mark.slow
@pytest.mark.parametrize("ratio", [0, 2])
def test_reanalysing_replaces_the_untrained_models_targets(ratio):
    settings = QUICK[MuZero] | {"reanalyse_ratio": ratio, "search": {"method": "puct", "n_simulations": 4}}
    values = MuZero("MlpPolicy", Match(), seed=0, **settings).learn(300).replay_buffer._entries[VALUE]
    assert (np.mean(abs(values[:100]) > 1e-3) > 0.5) == bool(ratio)


@pytest.mark.slow
def test_a_checkpoint_searches_as_it_was_trained_to_and_curves_are_by_step_and_update(tmp_path):
    env = make_vec_env("Nim-v0", 4)
    model = MuZero("MlpPolicy", env, gamma=0.9, tensorboard_log=str(tmp_path), **QUICK[MuZero]).learn(400, None, 10)
    model.save(path := str(tmp_path / "nim.zip"))
    actor = load_agent(path, env.game).actor
    assert (actor.search, actor.discount) == (model.policy.planner.search, -0.9)
    assert load_agent(path, env.game, simulations=0).actor.search.n_simulations == 0

    curves = EventAccumulator(str(tmp_path / "MuZero_1")).Reload()
    by_step, by_update = (curves.Scalars(f"{kind}/value_loss") for kind in ("train", "by_update"))
    assert [point.value for point in by_step] == pytest.approx([point.value for point in by_update])
    assert by_step[-1].step > 300 and 0 < by_update[-1].step <= model._n_updates


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"alternating": True}, "needs a Game"), ({"unroll_steps": 0}, "unroll_steps"), ({"search": 16}, "search")],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        MuZero("MlpPolicy", Match(), **settings)
