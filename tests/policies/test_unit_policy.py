import numpy as np
import pytest
import torch as th
from gymnasium import spaces

from sb3_ext import MPPG, MPPO, MPPODNA, MPPOLSTM, MQRDQN, InputError, UnitPolicy, make_vec_env
from sb3_ext.envs.checker import check_env
from sb3_ext.export.graphs import export_onnx, export_torchscript
from sb3_ext.registry import load_agent, load_model
from tests.errands import LEAST_TICKS, Errands, OneErrand, share_of_wise_choices

ARCHS = pytest.mark.parametrize("net_arch", [[], [16], [16, 8]], ids=str)


def first_observation(**settings):
    env = make_vec_env("Errands-v0", 6, seed=0, **settings)
    observation = env.reset()
    observation["mask"][1, 1] = observation["mask"][2] = False
    return observation


def new_policy(game, **settings):
    return UnitPolicy(game.observation_space, game.action_space, lambda _: 0.0, **settings)


def scrambled(policy):
    th.manual_seed(0)
    for weights in policy.parameters():
        weights.data.normal_(0, 0.5)
    return policy


def outputs(policy, observation):
    """Legal logits [B, units, K], unit values [B, units] and seat values [B]."""
    mask = th.from_numpy(observation["mask"][:, :, 0])
    with th.no_grad():
        distribution, values, _ = policy.heads(policy.actor.pack(observation))
    logits = th.zeros(mask.shape)
    logits[mask.any(dim=2)] = distribution.logits.where(distribution.mask, 0)
    unit_values = th.zeros(mask.shape[:2])
    unit_values[mask.any(dim=2)] = values.units
    return logits, unit_values, values.seats


def test_the_tiny_game_keeps_the_contract():
    assert not check_env(Errands(1), 200).problems


@ARCHS
def test_untrained_logits_are_exactly_the_priors(net_arch):
    observation = first_observation()
    logits, _, _ = outputs(new_policy(Errands(1), net_arch=net_arch), observation)
    assert np.array_equal(logits, np.where(observation["mask"], observation["priors"], 0)[:, :, 0])


def test_with_no_layers_the_logits_are_priors_plus_each_kinds_linear_term():
    policy = new_policy(Errands(1), net_arch=[])
    assert [name for name, _ in policy.actor.named_parameters() if "value" not in name] == [
        "network.kind_weights.weight"
    ]
    policy.actor.network.kind_weights.weight.data[:] = th.tensor([[1.0, 2.0], [-3.0, 0.5]])
    observation = first_observation()
    first, second = np.moveaxis(observation["targets"], -1, 0)
    expected = observation["priors"] + np.where(observation["kinds"], -3 * first + 0.5 * second, first + 2 * second)
    assert np.allclose(outputs(policy, observation)[0], np.where(observation["mask"], expected, 0)[:, :, 0], atol=1e-6)


def test_the_linear_kernel_chooses_as_the_distribution_does_and_leaves_bad_values_to_it():
    policy = scrambled(new_policy(Errands(1), net_arch=[]))
    observation = first_observation()
    batch = policy.actor.pack(observation)
    assert th.equal(policy.actor.network.best_options(batch), policy.get_distribution(batch).mode())
    observation["targets"][0, 0, 0, 0] = np.nan
    with pytest.warns(UserWarning, match="not finite"):
        policy.predict(observation, deterministic=True)
    observation["kinds"][0, 0, 0, 0] = 2
    with pytest.raises(IndexError):
        policy.predict(observation, deterministic=True)


@ARCHS
def test_the_order_of_units_and_targets_does_not_matter(net_arch):
    policy = scrambled(new_policy(Errands(1), net_arch=net_arch))
    observation = first_observation()
    units = [2, 0, 1]
    targets = [3, 1, 0, 2]
    shuffled = {name: x if name == "globals" else x[:, units] for name, x in observation.items()}
    shuffled |= {name: shuffled[name][:, :, :, targets] for name in ("targets", "kinds", "priors", "mask")}
    logits, unit_values, values = outputs(policy, observation)
    expected = (logits[:, units][:, :, targets], unit_values[:, units], values)
    th.testing.assert_close(outputs(policy, shuffled), expected, atol=1e-4, rtol=1e-4)


@ARCHS
def test_more_slots_change_nothing_whatever_they_hold(net_arch):
    policy = scrambled(new_policy(Errands(1), net_arch=net_arch))
    observation = first_observation()
    padded = dict(observation)
    for name, junk in {"obs": np.nan, "targets": np.nan, "kinds": 255, "priors": -np.inf, "mask": False}.items():
        widths = [(0, 0), (0, 2), (0, 0), (0, 0 if name == "obs" else 3), (0, 0)][: observation[name].ndim]
        padded[name] = np.pad(observation[name], widths, constant_values=junk)
    logits, unit_values, values = outputs(policy, padded)
    found = (logits[:, :3, :4], unit_values[:, :3], values)
    th.testing.assert_close(found, outputs(policy, observation), atol=1e-4, rtol=1e-4)


def test_a_unit_sees_the_other_deciding_units_of_its_own_seat_alone():
    policy = scrambled(new_policy(Errands(1)))
    observation = first_observation()
    before, _, _ = outputs(policy, observation)
    observation["obs"][0, 1] += 1
    after, _, _ = outputs(policy, observation)
    assert not th.allclose(before[0, 0], after[0, 0])
    assert th.equal(before[1:], after[1:])


def test_a_checkpoint_plays_with_other_numbers_of_units_and_targets(tmp_path):
    model = MPPO("UnitPolicy", make_vec_env("Errands-v0", 2), n_steps=4, batch_size=8)
    model.policy.actor.network.kind_weights.weight.data[1] = th.tensor([-1.0, 1.0])
    model.save(tmp_path / "model.zip")
    sizes = {"n_units": 5, "n_targets": 7}
    assert share_of_wise_choices(load_model(tmp_path / "model.zip", trusted=False), **sizes) == 1
    env = make_vec_env("Errands-v0", 2, opponents=str(tmp_path / "model.zip"), **sizes)
    MPPO.load(tmp_path / "model.zip", env).learn(16)
    with pytest.raises(InputError, match="does not fit"):
        load_agent(str(tmp_path / "model.zip"), make_vec_env("Nim-v0").game)


@pytest.mark.parametrize("algorithm", [MPPO, MPPG, MPPODNA, MPPOLSTM])
def test_lists_and_whole_observations_give_the_same_weights(algorithm):
    def weights(lists):
        env = make_vec_env("Errands-v0", 4, lists=lists, opponents={"self": 1, "pool": 1})
        settings = {"warm_start": {"bot": "wise", "steps": 32}, "unit_credit": {}, "seed": 0}
        model = algorithm("UnitPolicy", env, n_steps=8, batch_size=32, n_epochs=1, **settings).learn(96)
        assert (model._collector._view is not None) == lists
        return model.policy.state_dict()

    listed = weights(True)
    th.testing.assert_close(listed, weights(False), atol=0, rtol=0)
    assert listed["actor_critic.network.kind_weights.weight"].all() and listed["actor_critic.action_net.query"].any()


def test_unit_credit_pays_a_decision_what_its_errand_brings_ticks_later():
    env = make_vec_env("Errands-v0", 2, opponents="hasty", n_units=2)
    credit = {"share": 1, "gamma": 0.5, "gae_lambda": 0}
    model = MPPO("UnitPolicy", env, n_steps=6, batch_size=8, unit_credit=credit, seed=0)
    th.nn.init.zeros_(model.policy.actor.unit_value_net.weight)
    th.nn.init.zeros_(model.policy.actor.unit_value_net.bias)
    model.train = lambda: None
    model.learn(1)
    units = {name: x.numpy() for name, x in model.rollout_buffer.finished().batch.per_cell.items()}
    places = np.arange(len(units["cell"]))
    chosen = units["action"][:, 0]
    pay = units["targets"][places, chosen, units["kinds"][places, chosen]]
    expected = pay * 0.5 ** (LEAST_TICKS + units["cell"] - 1)
    is_known = units["unit_advantage"] != 0  # the last errand of each unit outlives the rollout
    assert is_known.sum() >= len(places) - 4
    assert np.allclose(units["unit_advantage"][is_known], expected[is_known])


@pytest.mark.slow
def test_unit_rewards_alone_teach_the_pointer():
    env = make_vec_env("Errands-v0", 32, reward_weights={})
    credit = {"share": 1, "gae_lambda": 0}
    model = MPPO("UnitPolicy", env, 5e-3, n_steps=32, batch_size=256, n_epochs=2, unit_credit=credit, seed=0)
    model.policy.actor.network.kind_weights.requires_grad_(False)
    assert share_of_wise_choices(model) < 0.7
    assert share_of_wise_choices(model.learn(20_000)) > 0.8


@pytest.mark.parametrize("algorithm", [MPPO, MQRDQN])
def test_flat_actions_are_one_unit(algorithm, tmp_path):
    settings = {"n_steps": 32, "batch_size": 32} if algorithm is MPPO else {"learning_starts": 8, "buffer_size": 64}
    env = OneErrand()
    model = algorithm("UnitPolicy", env, seed=0, **settings)
    observation, _ = env.reset(seed=0)
    best = np.where(observation["mask"], observation["priors"], -1).argmax()
    assert model.predict(observation, deterministic=True)[0] == best
    model.learn(64).save(tmp_path / "model.zip")
    assert load_model(tmp_path / "model.zip", trusted=False).policy.actor.network.kind_weights.weight.any()


def test_without_targets_priors_score_fixed_options():
    game = Errands(1)
    del game.observation_space.spaces["targets"], game.observation_space.spaces["kinds"]
    observation = {name: x for name, x in first_observation().items() if name in game.observation_space.spaces}
    logits, _, _ = outputs(new_policy(game), observation)
    assert np.array_equal(logits, np.where(observation["mask"], observation["priors"], 0)[:, :, 0])


@pytest.mark.parametrize(
    ("entry", "space", "message"),
    [
        ("targets", spaces.Box(0, 1, (3, 1, 4)), r"'targets' as \[3, 1, K, F\]"),
        ("priors", spaces.Box(0, 1, (3, 1, 5)), "'priors' has 5 options, and the actions have 4"),
        ("kinds", spaces.Box(0, 1, (3, 1, 4)), "Box of uint8"),
        ("globals", spaces.Discrete(3), "needs a Box as 'globals'"),
        ("target", spaces.Box(0, 1, (3,)), "Did you mean 'targets'"),
    ],
)
def test_entries_that_do_not_fit_are_named(entry, space, message):
    game = Errands(1)
    game.observation_space[entry] = space
    with pytest.raises(InputError, match=message):
        new_policy(game)


@pytest.mark.parametrize("net_arch", [[], [16, 8]], ids=str)
def test_graph_exports_play_as_the_model_does(net_arch, tmp_path):
    import onnxruntime

    model = MPPO("UnitPolicy", make_vec_env("Errands-v0"), policy_kwargs={"net_arch": net_arch})
    scrambled(model.policy)
    model.save(tmp_path / "model.zip")
    export_onnx(str(tmp_path / "model.zip"), tmp_path / "model.onnx")
    export_torchscript(str(tmp_path / "model.zip"), tmp_path / "model.pt")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    script = th.jit.load(tmp_path / "model.pt")
    observation = first_observation()
    expected, _ = model.predict(observation, deterministic=True)
    actions, values = session.run(None, observation)
    assert np.array_equal(actions, expected)
    assert np.allclose(values, outputs(model.policy, observation)[2], atol=1e-4)
    assert not session.run(None, {name: x[2:3] for name, x in observation.items()})[0].any()  # nobody decides
    for row, wanted in enumerate(expected):
        inputs = [th.from_numpy(observation[each.name][row]) for each in session.get_inputs()]
        assert np.array_equal(script.predict(*inputs), wanted)
