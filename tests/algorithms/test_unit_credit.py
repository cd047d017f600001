import numpy as np
import pytest

from sb3_ext import MPPO, InputError, make_vec_env
from sb3_ext.core.arena_link import UnitRewards
from sb3_ext.experience.unit_returns import ActingCells, UnitReturns


def test_each_unit_has_its_own_return():
    ledger, first = UnitReturns(n_seats=2, gamma=0.5), 0
    # Each tick: the acting (seat, cell) pairs; each seat's units as (id, cell, reward, ended); which seats end.
    ticks = [
        ([(0, 3), (0, 5), (1, 3)], [[(7, 5, 1, 0), (8, 3, 10, 1)], [(7, 3, 100, 0)]], [0, 0]),
        ([(1, 4)], [[(7, 6, 2, 0)], [(7, 4, 200, 0)]], [0, 1]),  # seat 0's unit 7 does not act; seat 1 times out
        ([(0, 6), (1, 4)], [[(7, 6, 4, 1)], [(7, 4, 300, 1)]], [1, 1]),  # seat 1's unit 7 is a new one
    ]
    for acting, units, dones in ticks:
        columns = np.array([(row, *unit) for row, table in enumerate(units) for unit in table]).T
        ledger.add(UnitRewards(*columns), np.array(dones, bool), ActingCells(*np.array(acting).T, first))
        first += len(acting)
    values = np.float32([1, 2, 3, 40, 5, 6])
    returns = values + ledger.advantages(values, gae_lambda=1)
    assert returns.tolist() == [10, 1 + 0.5 * 2 + 0.25 * 4, 100 + 0.5 * 40, 40, 4, 300]


@pytest.mark.slow
def test_unit_rewards_alone_teach_a_factory_what_to_build():
    def lights_built(weight):
        settings = {"reward_weights": {}, "unit_reward_weights": {"lights_built": weight}, "max_episode_length": 8}
        env = make_vec_env("LuxS2Small-v0", 16, **settings)
        model = MPPO("WindowPolicy", env, n_steps=8, n_epochs=2, learning_rate=2e-3, unit_credit={"share": 1}, seed=0)
        model.learn(1500)
        return np.mean(list(model._match_log._recent["game/lights_built"])[-32:])

    assert lights_built(-1) < 0.3 and lights_built(1) > 2


def test_unit_credit_is_refused_for_a_game_without_units():
    with pytest.raises(InputError, match="Nim has none"):
        MPPO("MlpPolicy", make_vec_env("Nim-v0"), unit_credit={})
