import numpy as np
import pytest
import torch as th
from stable_baselines3.common.vec_env import VecNormalize

from sb3_ext import MPPG, MPPO, MPPODNA, MPPOLSTM, MQRDQN, MuZero, make_vec_env
from sb3_ext.core.layout import has_decision, sample_legal
from sb3_ext.core.packing import STATE
from sb3_ext.core.wrappers import VecObsFrameStack
from sb3_ext.export.graphs import export_onnx, export_torchscript
from sb3_ext.runs.normalization import normalize_by_plane
from sb3_ext.search.search import Search
from tests.conftest import ROOT
from tests.policies.test_policies import NARROW

SETTINGS = {
    "HexBattle-v0": {},
    "Nim-v0": {},
    "MicroRTS8x8-v0": {"details": True, "max_steps": 40},
    "MicroRTS-v0": {},
    "LuxS2Small-v0": {"map_size": 18},
}
CASES = [  # algorithm, policy, game, frames, whether normalised, states compared
    (MPPO, "InfluencePolicy", "HexBattle-v0", 1, False, 1000),
    (MQRDQN, "InfluencePolicy", "HexBattle-v0", 1, False, 100),
    (MPPOLSTM, "AttentionPolicy", "HexBattle-v0", 1, False, 100),
    (MPPODNA, "FlatCnnPolicy", "HexBattle-v0", 1, True, 100),
    (MPPOLSTM, "MlpPolicy", "Nim-v0", 3, True, 200),
    (MQRDQN, "MlpPolicy", "Nim-v0", 2, False, 100),
    (MuZero, "MlpPolicy", "Nim-v0", 1, False, 100),
    (MPPOLSTM, "WindowPolicy", "MicroRTS8x8-v0", 2, False, 300),
    (MPPG, "MlpPolicy", "MicroRTS8x8-v0", 1, False, 100),
    (MPPO, "LinearActorPolicy", "MicroRTS-v0", 1, False, 50),
    (MPPG, "WindowPolicy", "LuxS2Small-v0", 1, True, 50),
    *((MPPO, f"{name}Policy", "LuxS2Small-v0", 1, False, 20) for name in ("UNet", "ResNet", "GridNet", "LinearCritic")),
]


def build(algorithm, policy, env_id, n_frames, is_normalised):
    env = make_vec_env(env_id, 5, seed=0, opponents="self", **SETTINGS[env_id])
    if is_normalised:
        env = VecNormalize(env, norm_obs_keys=["obs"])
        normalize_by_plane(env)
    env = VecObsFrameStack(env, n_frames) if n_frames > 1 else env
    narrow = {each.__name__: settings for each, settings in NARROW.items()}.get(policy, {})
    short = (
        {"policy_kwargs": narrow | {"n_quantiles": 3}, "buffer_size": 100}
        if algorithm is MQRDQN
        else {"policy_kwargs": narrow, "n_steps": 4}
    )
    model = algorithm(policy, env, 0, seed=0, **short).learn(20)
    if algorithm is MuZero:
        model.policy.planner.search = Search(n_simulations=0)  # an export holds the bare policy
    for weights in model.policy.parameters():  # an untrained head scores all actions nearly alike
        weights.data += 0.05 * th.randn_like(weights)
    return model


@th.no_grad()
def live_values(model, observation, memories):
    agent = model.as_agent()
    is_recurrent = agent.actor.state_shape is not None
    processed, _ = agent.preprocessing(observation, [x and x[0] for x in memories] if is_recurrent else memories)
    if isinstance(model, MQRDQN):
        means = agent.actor(agent.actor.pack(processed | {"mask": np.ones_like(processed["mask"])})).mean(dim=1)
        return np.where(processed["mask"], means, -1e9).max(axis=1)
    batch = agent.actor.pack(processed)
    if isinstance(model, MuZero):
        return agent.actor.estimate(agent.actor.represent(batch)).values.numpy()
    if is_recurrent:
        states = [np.zeros(agent.actor.state_shape, np.float32) if x is None else x[1] for x in memories]
        batch = batch.with_rows({STATE: th.tensor(np.array(states))})
    return model.policy.predict_values(batch)[:, 0].numpy()


def record(model, env_id, n_states, folder):
    """The live model's greedy actions and values along random play."""
    env, rng = make_vec_env(env_id, 5, seed=1, opponents="random", **SETTINGS[env_id]), np.random.default_rng(0)
    observation, memories, starts, rows = env.reset(), [None] * 5, np.ones(5, bool), []
    for _ in range(n_states // 5):
        values = live_values(model, observation, memories)
        actions, memories = model.as_agent(deterministic=True)(observation, memories)
        rows.append(
            (observation | {"starts": starts}, actions.reshape(5, -1), values, has_decision(observation["mask"]))
        )
        observation, _, starts, _ = env.step(sample_legal(model.policy.actor.layout, observation["mask"], rng))
        memories = [None if is_start else memory for is_start, memory in zip(starts, memories, strict=True)]
    inputs, *expected = zip(*rows, strict=True)
    np.savez(folder / "inputs.npz", **{name: np.array([each[name] for each in inputs]) for name in inputs[0]})
    return map(np.array, expected)


# Any earlier test's garbage may be collected here.
@pytest.mark.filterwarnings("error", "ignore::ResourceWarning", "ignore:An export cannot search")
def test_exports_give_the_live_models_actions_and_values_without_sb3_ext(tmp_path, python):
    expected = {}
    for number, (*case, n_states) in enumerate(CASES):
        (folder := tmp_path / f"{number}-{case[0].algo_name}-{case[1]}").mkdir()
        (model := build(*case)).save(folder / "model.zip")
        export_torchscript(str(folder / "model.zip"), folder / "agent.pt")
        export_onnx(str(folder / "model.zip"), folder / "agent.onnx")
        assert len(list(folder.iterdir())) == 3
        expected[folder] = (*record(model, case[2], n_states, folder), 3 * (case[2] == "HexBattle-v0"))
    python(ROOT / "tests/export/run_exported.py", *expected)
    for folder, (actions, values, decides, version) in expected.items():
        *results, found_version = np.load(folder / "outputs.npz").values()
        assert found_version == version
        assert len(np.unique(actions)) > 1
        for found_actions, found_values in (results[:2], results[2:]):
            np.testing.assert_array_equal(found_actions, actions, folder.name)
            np.testing.assert_allclose(found_values[decides, 0], values[decides], 1e-3, 1e-3, err_msg=folder.name)
