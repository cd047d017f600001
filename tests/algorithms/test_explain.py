"""`explain` against the policy's own distribution, its critic, and games that are solved."""

import gymnasium as gym
import numpy as np
import pytest
import torch as th

from sb3_ext import MARS, MPPG, MPPO, MPPOLSTM, MQRDQN, AlphaZero, InputError, MultiDiscreteArray, MuZero, make_vec_env
from sb3_ext.policies import choices
from sb3_ext.policies.choices import choices_in
from tests.tiny_games import Match


def by_action(explanation):
    (unit,) = explanation.units
    return {option.action: option for option in unit.options}


def nim_with(stones, algorithm=MPPO, **settings):
    env = make_vec_env("Nim-v0", 2, opponents="perfect", side=0)
    env.reset()
    env.game.stones[:] = stones
    model = algorithm("MlpPolicy", env, seed=0, **settings)
    return model, env.arena.observe()


def test_a_lux_turn_has_the_policys_probabilities_and_the_critics_value(shipped_agent):
    model = MPPO.load(shipped_agent)
    env = gym.make("LuxS2-v0", opponents="idle")
    observation, _ = env.reset(seed=0)
    for _ in range(12):
        observation, *_ = env.step(model.predict(observation, deterministic=True)[0])
    explanation = model.explain(observation, env=env)

    action = np.zeros(env.action_space.shape, np.int64)
    log_probability = 0
    for unit in explanation.units:
        assert sum(option.probability for option in unit.options) == pytest.approx(1)
        option = unit.options[min(1, len(unit.options) - 1)]
        action[unit.cell] += [each or 0 for each in option.action]
        log_probability += np.log(option.probability)
    batch = {name: values[None] for name, values in observation.items()}
    value, expected, _ = model.policy.evaluate_actions(batch, th.from_numpy(action[None]))
    assert (explanation.value, log_probability) == pytest.approx((value.item(), expected.item()), rel=1e-4)
    assert {unit.name.split()[0] for unit in explanation.units} == {"factory", "heavy", "light"}

    without_env = model.explain(observation)
    assert [unit.options for unit in without_env.units] == [unit.options for unit in explanation.units]
    assert all(unit.name.endswith(f" at {unit.cell}") for unit in without_env.units)


def test_dependent_and_masked_components_make_whole_actions(monkeypatch):
    space = MultiDiscreteArray((), (2, 2, 3, 2), depends_on={1: (0, 1)}, masked_by={3: 2})
    mask = np.array([1, 1, 1, 1, 1, 0, 1, 1, 1, 0, 0, 0, 1], bool)
    logits = np.log([1, 3, 1, 4, 1, 9, 1, 2, 3, 9, 9, 9, 1])
    found = dict(choices_in(space.layout, mask, logits))
    assert found[0] == pytest.approx({(0, None, None, None): 0.25, (1, 0, None, None): 0.15, (1, 1, None, None): 0.6})
    assert found[2] == pytest.approx({(None, None, 0, 0): 0.2, (None, None, 0, 1): 0.3, (None, None, 2, 1): 0.5})
    monkeypatch.setattr(choices, "MOST_ACTIONS", 1)
    assert list(dict(choices_in(space.layout, mask, logits))[0]) == [(0, None, None, None), (1, 1, None, None)]


def test_any_other_env_gets_numbers_and_its_masks():
    env = Match(nvec=(4, 3))
    model = MPPO("MlpPolicy", env)
    observation, _ = env.reset(seed=0)
    first, second = model.explain(observation, action_masks=env.action_masks()).units
    assert (first.name, second.name) == ("component 0", "component 1")
    assert {option.name for option in first.options} == set("0123") - {str(env.forbidden)}


def test_a_seat_without_a_decision_has_nothing_to_explain():
    env = make_vec_env("Nim-v0", 2)
    mover, waiter = MPPO("MlpPolicy", env).explain(env.reset())
    assert sorted(by_action(mover)) == [0, 1, 2] and str(mover).startswith("Value: ")
    assert (waiter.units, waiter.value, str(waiter)) == ((), None, "Nothing to decide")


def test_the_value_is_that_of_the_critic_that_was_trained():
    model, observation = nim_with(5, MPPG)
    assert model.explain(observation)[0].value == pytest.approx(model.policy.predict_values(observation)[0].item())
    model, observation = nim_with(5, MARS)
    assert model.explain(observation)[0].value is None


def test_a_recurrent_policy_is_explained_from_its_state():
    model, observation = nim_with(5, MPPOLSTM)
    _, state = model.predict(observation)
    fresh = model.explain(observation)
    assert model.explain(observation, state)[0].value != fresh[0].value
    assert model.explain(observation, state, np.ones(2, bool)) == fresh


def test_a_q_network_gives_each_options_value():
    model, observation = nim_with(2, MQRDQN, buffer_size=100)
    explanation = model.explain(observation)[0]
    values = model.policy.quantile_net(model.policy.obs_to_tensor(observation)[0]).mean(dim=1)[0, :2].tolist()
    assert [by_action(explanation)[action].value for action in (0, 1)] == pytest.approx(values)
    best = explanation.units[0].options[0]
    assert (best.action, best.probability, best.value) == (np.argmax(values), 1, explanation.value)


@pytest.mark.parametrize("method", ["gumbel", "puct"])
def test_a_search_shows_its_visits_and_a_winning_line(method):
    search = {"method": method, "n_simulations": 200}
    model, observation = nim_with([6, 7], AlphaZero, search=search, buffer_size=100)
    for stones, explanation in zip((6, 7), model.explain(observation), strict=True):
        options = explanation.units[0].options
        assert options[0].action + 1 == stones - 4 and options[0].value > 0.5
        assert sum(option.visits for option in options) == 200
        taken = [int(move) + 1 for move in explanation.line]
        assert len(taken) == 3 and taken[0] == stones - 4 and sum(taken) == stones
    assert model.explain(observation, simulations=0)[0].line == ()


def test_each_move_of_a_line_is_named_in_its_own_position():
    env = make_vec_env("Connect4-v0", opponents="random", side=0)
    line = MPPO("MlpPolicy", env, seed=0).explain(env.reset(), simulations=64)[0].line
    assert len(line) > 1 and all(move[0] == "xo"[ply % 2] for ply, move in enumerate(line))


def test_muzero_shows_the_search_that_it_plays_by():
    model, observation = nim_with(7, MuZero, buffer_size=100)
    state = th.get_rng_state()
    explanation = model.explain(observation, simulations=30)[0]
    assert th.equal(state, th.get_rng_state())
    played = model.predict(observation, deterministic=True, simulations=30)[0][0]
    assert explanation.units[0].options[0].action == played == int(explanation.line[0])
    assert sum(option.visits for option in explanation.units[0].options) == 30
    assert sum(option.visits for option in model.explain(observation)[0].units[0].options) == 16


def test_a_search_needs_the_latest_observation():
    model, observation = nim_with(7, AlphaZero, buffer_size=100)
    model.env.game.stones[:] = 9
    assert model.explain(observation)[0].search_value is None
    with pytest.raises(InputError, match="latest observation"):
        model.explain(observation, simulations=8)
