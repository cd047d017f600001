import numpy as np
import pytest
import torch as th
from stable_baselines3.common.vec_env import VecNormalize

from sb3_ext import MPPO, MQRDQN, InputError, make_vec_env
from sb3_ext.core import hexes
from sb3_ext.core.hexes import MOVE, SHOOT, WAIT
from sb3_ext.games.hexbattle.combat import expected_exchange
from sb3_ext.games.hexbattle.state import CREATURES, NAMES
from sb3_ext.networks.hexbattle.battle_features import BattleFeatures
from tests.games.hexbattle.test_game import game_at
from tests.games.hexbattle.test_rules import at


def test_the_networks_features_by_hand():
    game = game_at([("Crusader", 10, at(5, 2))], [("Swordsman", 10, at(5, 12))])
    stacks, field, occupants = BattleFeatures()(th.tensor(game.observe(np.zeros(1, int))["obs"]))
    assert stacks[0, :, :3].nonzero().tolist() == [[0, 0], [0, 1], [0, 2], [7, 0]]
    assert stacks[0, 7, 5].item() == pytest.approx(2 * 70 / 350)  # the share that two mean blows would kill
    assert (field[0, :, 0] > 0).tolist() == (hexes.DISTANCES[at(5, 12)] <= 6).tolist()  # the enemy's reach
    assert {hex_id: index for hex_id, index in enumerate(occupants[0].tolist()) if index < 14} == {
        at(5, 2): 0,
        at(5, 12): 7,
    }


@pytest.mark.parametrize(
    ("red", "blue", "is_shot"),
    [
        (("Champion", 20, at(5, 3)), ("Archer", 300, at(5, 9)), False),  # it answers at half strength
        (("Marksman", 100, at(5, 0)), ("Dwarf", 300, at(5, 14)), True),  # twice, from afar
        (("Marksman", 100, at(5, 0)), ("Dwarf", 300, at(5, 1)), False),  # pinned, so once and at half strength
    ],
)
def test_the_networks_estimate_of_an_exchange_is_the_engines(red, blue, is_shot):
    game = game_at([red], [blue])
    ours, theirs = game.battles.view(np.recarray)[0].stacks[[0, 7]]
    dealt, taken = expected_exchange(ours, theirs, is_shot, 0)
    stacks = BattleFeatures()(th.from_numpy(game.observe(np.array([0]))["obs"]))[0][0].numpy()
    healths = [CREATURES["hit_points"][NAMES.index(name)] * count for name, count, _ in (red, blue)]
    assert stacks[7, 5] == pytest.approx(dealt / healths[1], rel=0.03)
    assert stacks[7, 8] == pytest.approx(10 * taken / healths[0] * stacks[0, 3] / 4, rel=0.03)


def test_hex_heads_give_a_strike_the_score_of_the_stack_that_it_would_hit():
    game = game_at([("Titan", 10, at(5, 2))], [("Naga", 10, at(5, 9))])
    net = MPPO("AttentionPolicy", make_vec_env("HexBattle-v0")).policy.actor_critic
    for layer in (net.action_net.score_hex, net.action_net.score_context):
        th.nn.init.zeros_(layer.weight)
    th.nn.init.normal_(net.action_net.score_target.weight)
    observation = game.observe(np.zeros(1, int))
    logits, legal = (
        x[0, 2:].reshape(165, 14)
        for x in (net(net.pack(observation)).distribution.logits.detach().numpy(), observation["mask"])
    )
    for kinds in (slice(MOVE), SHOOT):
        assert len(scores := logits[:, kinds][legal[:, kinds]]) >= 2
        assert set(scores) == {scores[0]} != {0}


@pytest.mark.parametrize("policy", ["AttentionPolicy", "InfluencePolicy"])
def test_replay_keeps_the_recast_features_and_normalising_is_refused(policy):
    env = make_vec_env("HexBattle-v0", 2)
    settings = {"buffer_size": 100, "learning_starts": 0, "policy_kwargs": {"n_quantiles": 2}}
    model = MQRDQN(policy, VecNormalize(env, norm_obs=False), **settings).learn(8)
    assert model.replay_buffer.nbytes < 100 * 15_000
    with pytest.raises(InputError, match="own values"):
        MPPO(policy, VecNormalize(env, norm_obs_keys=["obs"]))


def influence_at(red, blue):
    """An untrained network, and the position as it reads it."""
    net = MPPO("InfluencePolicy", make_vec_env("HexBattle-v0"), seed=0).policy.actor_critic
    return net, net.pack(game_at(red, blue).observe(np.zeros(1, int)))


def test_the_maps_of_influence_by_hand():
    net, batch = influence_at([("Titan", 10, at(5, 0))], [("Naga", 10, at(2, 12))])  # speeds 11 and 5
    maps = net.action_net.maps(net.network(batch)[0].split(net.action_net.sizes, dim=1)[-1])[0].numpy()
    to_naga = hexes.DISTANCES[[at(2, 12), at(2, 13)]].min(axis=0)
    np.testing.assert_allclose(maps[7], [to_naga <= 6, to_naga <= 12, to_naga <= 1, (1 - to_naga / 16).clip(0)])
    assert maps.any(axis=(1, 2)).nonzero()[0].tolist() == [0, 7]  # empty slots send nothing


def test_an_untrained_influence_policy_tries_every_kind_of_action():
    net, batch = influence_at([("Champion", 10, at(5, 3))], [("Dwarf", 10, at(5, 9))])
    chances = net(batch).distribution.logits[0].where(batch.per_cell["mask"][0], -th.inf).softmax(0).detach()
    on_hexes = chances[2:].view(165, 14)
    defend = on_hexes[at(5, 3), MOVE]
    assert min(chances[WAIT], defend, on_hexes[:, MOVE].sum() - defend, on_hexes[:, :MOVE].sum()) > 0.02


def test_untrained_action_values_have_no_such_handicaps():
    settings = {"buffer_size": 10, "policy_kwargs": {"n_quantiles": 1}, "seed": 0}
    net = MQRDQN("InfluencePolicy", env := make_vec_env("HexBattle-v0"), **settings).quantile_net
    assert net(net.pack(env.reset())).abs().max() < 2
