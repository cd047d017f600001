"""The search on models that are known, against exact answers and a slow version."""

import math

import numpy as np
import pytest
import torch as th

from sb3_ext import InputError
from sb3_ext.search.search import Estimate, Search, _halving_schedules

METHODS = ["gumbel", "puct"]


class Table:
    """A model that looks up each state's successors [S, A], rewards [S, A], logits [S, A] and value [S]."""

    def __init__(self, following, rewards, logits=None, values=None):
        self.following, self.rewards = th.as_tensor(following), th.as_tensor(rewards).float()
        self.logits = th.zeros(self.rewards.shape) if logits is None else th.as_tensor(logits).float()
        self.values = th.zeros(len(rewards)) if values is None else th.as_tensor(values).float()

    def estimate(self, states):
        return Estimate(states, self.logits[states], self.values[states])

    def __call__(self, states, actions):
        return self.rewards[states, actions], self.estimate(self.following[states, actions])

    def search(self, search, states, discount, legal=None, explores=False):
        legal = np.ones((len(states), self.rewards.shape[1]), bool) if legal is None else legal
        return search(self.estimate(th.as_tensor(states)), legal, self, discount, explores)

    def exact_q(self, discount):
        """Value iteration, which is minimax where the discount is negative."""
        q = th.zeros_like(self.rewards)
        for _ in range(200):
            q = self.rewards + discount * q.amax(dim=1)[self.following]
        return q.numpy()


def random_table(rng, n_states, n_actions):
    shape = (n_states, n_actions)
    return Table(rng.integers(n_states, size=shape), *rng.normal(size=(2, *shape)), rng.normal(size=n_states))


@pytest.mark.parametrize("method", METHODS)
def test_it_finds_the_minimax_move_at_nim_from_rewards_alone(method):
    stones, taken = np.arange(8)[:, None], np.arange(1, 3)
    table = Table(np.maximum(stones - taken, 0), (stones > 0) & (taken >= stones))
    winning = np.array([1, 2, 4, 5, 7])
    found = table.search(Search(method, 400, value_scale=0.01, min_spread=1), winning, discount=-1)
    assert (table.exact_q(-1)[winning, found.actions] == 1).all()
    assert found.actions[1:].tolist() == [1, 0, 1, 0] and (found.values > 0).all()


@pytest.mark.parametrize("method", METHODS)
def test_it_gives_up_a_small_reward_now_for_a_large_one_later(method):
    # Action 0 takes 0.3 and ends the game. Action 1 walks on, and its third step earns 2.
    table = Table([[3, 1], [3, 2], [3, 3], [3, 3]], [[0.3, 0], [0.3, 0], [0.3, 2], [0, 0]])
    for discount, best in ((0.9, 1), (0.3, 0)):
        assert table.exact_q(discount)[0].argmax() == best
        assert table.search(Search(method, 200, min_spread=1), [0], discount).actions == [best]


@pytest.mark.parametrize("discount", [0.9, -0.9])
def test_with_true_values_one_look_at_each_action_gives_value_iterations_move(discount):
    table = random_table(np.random.default_rng(0), 200, 6)
    q = table.exact_q(discount)
    table.values = th.from_numpy(q.max(axis=1))
    found = table.search(Search("gumbel", 6, value_scale=1000), np.arange(200), discount)
    assert np.array_equal(found.actions, q.argmax(axis=1))
    np.testing.assert_allclose(found.values, q.max(axis=1), atol=1e-3)


def slow_puct_visits(table, state, discount, n_simulations):
    bounds = []

    def node(state):
        return {"state": state, "visits": 1, "total": table.values[state].item(), "children": {}}

    def q(parent, action):
        child = parent["children"][action]
        return table.rewards[parent["state"], action].item() + discount * child["total"] / child["visits"]

    def bound(parent, action):
        n, child = parent["visits"], parent["children"].get(action)
        bonus = table.logits[parent["state"]].softmax(0)[action].item() * n**0.5
        bonus *= (1.25 + math.log((n + 19_653) / 19_652)) / (1 + (child["visits"] if child else 0))
        if not parent["children"]:
            return bonus
        worth = q(parent, action) if child else parent["total"] / n
        return np.clip((worth - min(bounds)) / max(np.ptp(bounds), 0.01), 0, 1) + bonus

    def simulate(parent):
        action = max(range(table.rewards.shape[1]), key=lambda action: bound(parent, action))
        if action in parent["children"]:
            value = simulate(parent["children"][action])
        else:
            parent["children"][action] = node(table.following[parent["state"], action].item())
            value = parent["children"][action]["total"]
        bounds.append(q(parent, action))
        value = table.rewards[parent["state"], action].item() + discount * value
        parent["visits"], parent["total"] = parent["visits"] + 1, parent["total"] + value
        return value

    root = node(state)
    for _ in range(n_simulations):
        simulate(root)
    return [root["children"].get(action, {"visits": 0})["visits"] for action in range(table.rewards.shape[1])]


@pytest.mark.parametrize("discount", [0.9, -1])
def test_puct_visits_what_a_slow_recursive_version_does(discount):
    table = random_table(np.random.default_rng(1), 12, 4)
    found = table.search(Search("puct", 32), np.arange(12), discount)
    assert (32 * found.policies).tolist() == [slow_puct_visits(table, state, discount, 32) for state in range(12)]


def test_gumbels_improved_policy_by_hand():
    # Two simulations try actions 0 and 1. The third is worth (0 + 2 * (0.5 * 1 + 0.25 * 0.25) / 0.75) / 3.
    table = Table([[1] * 3] * 2, [[1, 0.25, 9], [0] * 3], np.log([[0.5, 0.25, 0.2499]] * 2))
    q = np.array([1, 0.25, 0.5])
    expected = np.array([0.5, 0.25, 0.2499]) * np.exp((50 + 1) * 0.1 * q / 0.75)
    found = table.search(Search("gumbel", 2), [0], 1)
    np.testing.assert_allclose(found.policies[0], expected / expected.sum(), rtol=1e-4)
    assert found.values[0] == pytest.approx(expected @ q / expected.sum())


@pytest.mark.parametrize("method", METHODS)
def test_a_prior_temperature_finds_a_reward_two_moves_down_a_path_that_the_policy_doubts(method):
    table = Table([[2, 1], [2, 2], [2, 2]], [[0.1, 0], [0, 1], [0, 0]], logits=[[8, 0], [8, 0], [0, 0]])
    assert table.search(Search(method, 40, min_spread=1), [0], discount=1).actions == [0]
    assert table.search(Search(method, 40, min_spread=1, prior_temperature=8), [0], discount=1).actions == [1]
    bare = table.search(Search(method, 0, prior_temperature=8), [0], discount=1)
    assert bare.policies[0, 1] == pytest.approx(1 / (1 + math.exp(8)))


def test_sequential_halving_halves():
    assert np.bincount(_halving_schedules(8, 24)[8]).tolist() == [8, 4, 4, 2, 2, 2, 2]
    assert _halving_schedules(8, 24)[1].tolist() == list(range(24))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n_simulations", [0, 1, 7, 40])
def test_the_root_keeps_to_its_mask(method, n_simulations):
    rng = np.random.default_rng(2)
    table, legal = random_table(rng, 300, 20), rng.random((300, 20)) < rng.random((300, 1))
    legal[np.arange(300), rng.integers(20, size=300)] = True
    table.logits[~th.from_numpy(legal)] = 200  # so sure of illegal actions that the others' priors would underflow
    for explores in (False, True):
        found = table.search(Search(method, n_simulations), np.arange(300), 0.9, legal, explores)
        assert legal[np.arange(300), found.actions].all() and not found.policies[~legal].any()
        np.testing.assert_allclose(found.policies.sum(axis=1), 1, rtol=1e-5)


def test_exploring_draws_from_the_prior_where_nothing_is_better_and_follows_its_temperature():
    th.manual_seed(0)
    table, roots = Table([[0] * 3], [[0] * 3], np.log([[0.6, 0.3, 0.1]])), [0] * 4000

    def shares(**settings):
        return np.bincount(table.search(Search(**settings), roots, 1, explores=True).actions, minlength=3) / 4000

    quiet = {"method": "puct", "n_simulations": 50, "noise_share": 0}
    assert shares() == pytest.approx([0.6, 0.3, 0.1], abs=0.03)
    assert shares(temperature=0.5) == pytest.approx(np.array([36, 9, 1]) / 46, abs=0.03)
    assert shares(**quiet) == pytest.approx([0.6, 0.3, 0.1], abs=0.03)
    assert shares(**quiet, temperature=0.5) == pytest.approx(np.array([36, 9, 1]) / 46, abs=0.03)
    assert shares(**quiet, temperature=0).tolist() == [1, 0, 0]
    assert shares(**quiet | {"noise_share": 1}, temperature=0) == pytest.approx([1 / 3] * 3, abs=0.03)


def test_bad_settings_and_a_broken_model_are_named():
    with pytest.raises(InputError, match="n_simulations"):
        Search.parse({"simulations": 3})
    with pytest.raises(InputError, match="gumbel"):
        Search("gumble")
    with pytest.raises(FloatingPointError):
        Table([[0]], [[0]], values=[math.nan]).search(Search(), [0], 1)
