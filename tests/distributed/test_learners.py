"""What several learners compute, with threads for processes. test_learner_processes.py has real ones."""

import zipfile
from unittest.mock import Mock

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from stable_baselines3.common.callbacks import BaseCallback, CheckpointCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import load_results
from stable_baselines3.common.vec_env import VecExtractDictObs, VecNormalize

import sb3_ext
from sb3_ext.algorithms import learners
from sb3_ext.algorithms.gradient import Peers
from sb3_ext.algorithms.share import Share
from sb3_ext.algorithms.shared_rollout import standardized_together
from sb3_ext.evaluation.matches import Contest, evaluate
from sb3_ext.experience.advantages import standardized
from sb3_ext.runs.plan import Plan
from sb3_ext.runs.run import Run
from sb3_ext.util.errors import InputError
from tests.distributed.teams_in_turn import TeamInTurn
from tests.pretend_gpu import GPU, PretendGpu

TINY = {"n_steps": 8, "batch_size": 16, "n_epochs": 1, "seed": 0}


@pytest.fixture(autouse=True)
def shares(monkeypatch):
    """Those of the latest team, by rank."""
    made = {}
    set_up = Share.__init__

    def note(share, seating, learner, group):
        set_up(share, seating, learner, group)
        share.group = group
        made[group.rank] = share

    monkeypatch.setattr(Share, "__init__", note)
    monkeypatch.setattr(learners, "team_of", TeamInTurn)
    return made


class Hooks(BaseCallback):
    def __init__(self, on_step=lambda _: True, on_rollout_end=lambda _: None):
        super().__init__()
        self.hooks = on_step, on_rollout_end

    def _on_step(self):
        return self.hooks[0](self) is not False

    def _on_rollout_end(self):
        self.hooks[1](self)


def weights(policy):
    return th.cat([weight.detach().flatten() for weight in policy.parameters()])


def n_steps_taken(optimizer):
    return int(next(iter(optimizer.state.values()))["step"])


def nim(n_envs=8, **settings):
    return sb3_ext.make_vec_env("Nim-v0", n_envs, **{"opponents": "random", **settings})


def lux():
    return sb3_ext.make_vec_env("LuxS2Small-v0", 7, opponents="random")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "policy", "make_env", "settings"),
    [
        ("MPPO", "MlpPolicy", lambda: make_vec_env("CartPole-v1", 6), {}),
        ("MPPO", "MlpPolicy", lambda: make_vec_env("CartPole-v1", 6), {"target_kl": 1e-4, "n_epochs": 30}),
        ("MPPO", "WindowPolicy", lux, {"unit_credit": {}}),
        ("MPPO", "WindowPolicy", lux, {"warm_start": {"bot": "random", "steps": 1000, "learning_rate": 0.1}}),
        ("MPPG", "WindowPolicy", lux, {"unit_credit": {}, "n_policy_iterations": 1, "n_aux_epochs": 2}),
        ("MPPODNA", "MlpPolicy", lambda: make_vec_env("CartPole-v1", 6), {"value_batch_size": None}),
        ("MPPOLSTM", "MlpPolicy", lambda: make_vec_env("CartPole-v1", 6), {"sequence_length": 4}),
    ],
    ids=["plain", "target_kl", "units", "cloning", "ppg", "dna", "lstm"],
)
def test_three_learners_take_the_steps_that_one_would_on_their_games(algorithm, policy, make_env, settings, shares):
    def new_model(count):
        sgd = {"optimizer_class": th.optim.SGD}  # Adam would hide a gradient of the wrong size
        common = {**TINY, "batch_size": None, "n_epochs": 3, "learning_rate": 0.1, "max_grad_norm": 1e6}
        return getattr(sb3_ext, algorithm)(policy, make_env(), policy_kwargs=sgd, learners=count, **common | settings)

    rollouts = []
    together = new_model(3)
    before = weights(together.policy)
    together.learn(1, Hooks(on_rollout_end=lambda _: rollouts.extend(x.buffer.finished() for x in shares.values())))
    alone = new_model(1)
    alone.learn(1, Hooks(on_rollout_end=lambda _: alone.rollout_buffer.fill(rollouts)))

    assert len(rollouts) == 3
    assert (weights(alone.policy) - before).abs().max() > 1e-3
    th.testing.assert_close(weights(together.policy), weights(alone.policy), atol=2e-5, rtol=1e-4)
    assert all(weights(share._learner.policy).equal(weights(together.policy)) for share in shares.values())
    assert together._n_updates == alone._n_updates < 30
    logs = [model.logger.name_to_value for model in (together, alone)]
    assert logs[0].keys() == logs[1].keys()
    for name in ("train/value_loss", "train/explained_variance"):
        assert logs[0][name] == pytest.approx(logs[1][name], rel=1e-3, abs=1e-5)


def test_each_minibatch_is_standardised_with_its_other_parts():
    ours = [th.tensor([1.0, 2.0]), th.tensor([5.0])]
    theirs = [th.tensor([7.0, -1.0, 0.0]), th.tensor([6.0]), th.tensor([1.0, 3.0])]

    class Other(Peers):
        def add_up(self, sums):
            sums += th.tensor([[len(part), part.sum(), part.dot(part)] for part in theirs])

    for result, own, other in zip(standardized_together(ours, 3, Other()), ours, theirs, strict=False):
        th.testing.assert_close(result, standardized(th.cat([own, other]))[: len(own)])


@pytest.mark.parametrize("count", [2, 3, 7])
def test_n_envs_and_batch_size_are_totals_and_a_step_takes_one_exchange(count, shares):
    model = sb3_ext.MPPO("MlpPolicy", make_vec_env("CartPole-v1", 8), learners=count, **TINY | {"n_epochs": 2})
    model.learn(128)
    assert model.num_timesteps == 128
    assert sum(share.buffer.n_envs for share in shares.values()) == 8
    assert n_steps_taken(model.policy.optimizer) == 2 * 2 * 4
    assert shares[0].group.n_sums == 2 * 2 * (4 + 2)  # an epoch's advantages take one, and its end another


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["MPPO", "MPPG", "MPPODNA", "MPPOLSTM"])
def test_the_family_learns_by_self_play(algorithm, tmp_path):
    env = nim(32, opponents={"self": 3, "pool": 1}, pool={"snapshot_interval": 4000})
    settings = {"n_steps": 16, "batch_size": 128, "n_epochs": 4, "learning_rate": 3e-3, "seed": 0}
    model = getattr(sb3_ext, algorithm)("MlpPolicy", env, learners=2, **settings)
    model.learn(8000).save(path := str(tmp_path / "nim.zip"))
    assert evaluate(Contest(path, "random", deterministic=True), 200)["wins"] > 160


@pytest.mark.slow
def test_there_is_one_pool_and_it_hears_of_every_game(shares, monkeypatch):
    env = nim(opponents="pool", pool={"snapshot_interval": 128, "swap_interval": 64, "window": 3, "active": 1})
    n_games = []
    heard = []
    snapshot_class = sb3_ext.envs.pool.Snapshot
    record = snapshot_class.record

    def note(snapshot, outcome):
        heard.append(snapshot in env.pool.snapshots or snapshot in env.pool.in_play)
        record(snapshot, outcome)

    def compare(_):
        for share in shares.values():
            pool = share._part.collector.env.pool
            assert [each.step for each in pool.snapshots] == [each.step for each in env.pool.snapshots]
            assert weights(pool.in_play[0].opponent.actor).equal(weights(env.pool.in_play[0].opponent.actor))

    monkeypatch.setattr(snapshot_class, "record", note)
    hooks = Hooks(lambda hook: n_games.append(hook.locals["dones"].sum()), compare)
    model = sb3_ext.MPPO("MlpPolicy", env, learners=2, **TINY).learn(380, hooks)
    assert sum(heard) == sum(n_games) > 20
    model.learn(300, hooks, reset_num_timesteps=False)
    assert [snapshot.step // 128 for snapshot in env.pool.snapshots] == [3, 4, 5]
    assert weights(shares[1]._learner.policy).equal(weights(model.policy))  # so it was given Adam's moments too


def test_normalisation_monitor_file_and_callbacks_count_every_seat(tmp_path):
    env = VecNormalize(make_vec_env("CartPole-v1", 6, monitor_dir=str(tmp_path)))
    lengths = []
    hooks = Hooks(lambda hook: lengths.extend(x["episode"]["l"] for x in hook.locals["infos"] if "episode" in x))
    model = sb3_ext.MPPO("MlpPolicy", env, learners=2, **TINY)
    model.learn(480, [hooks, CheckpointCallback(35, str(tmp_path))])
    assert hooks.n_calls == 80
    assert sorted(path.name for path in tmp_path.glob("*.zip")) == [f"rl_model_{n}_steps.zip" for n in (210, 420)]
    assert sorted(load_results(tmp_path)["l"]) == sorted(lengths) == sorted(x["l"] for x in model.ep_info_buffer)
    assert len(lengths) > 10
    assert env.ret_rms.count == pytest.approx(480, abs=0.01)
    assert env.obs_rms.count == pytest.approx(480 + 2 * 6, abs=0.01)  # the idle env is reset too


def test_a_callback_stops_training_at_its_own_step_and_the_model_can_go_on_alone():
    model = sb3_ext.MPPO("MlpPolicy", make_vec_env("CartPole-v1", 4), learners=2, **TINY)
    model.learn(1000, Hooks(lambda hook: hook.n_calls < 11))
    assert (model.num_timesteps, model._n_updates) == (44, 1)
    model.learners = 1
    model.learn(32, reset_num_timesteps=False)
    assert len(model.rollout_buffer.returns) == 32


def test_schedules_and_a_callbacks_changes_reach_every_learner(shares):
    def meddle(hook):
        if hook.n_calls == 8:
            hook.model.ent_coef = 0.25
            with th.no_grad():
                next(hook.model.policy.parameters()).add_(1)

    model = sb3_ext.MPPO("MlpPolicy", make_vec_env("CartPole-v1", 4), learning_rate="lin_1e-3", learners=2, **TINY)
    model.learn(64, Hooks(meddle))
    other = shares[1]._learner
    assert other.settings.ent_coef == 0.25
    assert other.policy.optimizer.param_groups[0]["lr"] == pytest.approx(5e-4)
    assert weights(other.policy).equal(weights(model.policy))


def test_a_change_to_the_buffer_is_warned_of():
    model = sb3_ext.MPPO("MlpPolicy", nim(), learners=2, **TINY)
    with pytest.warns(UserWarning, match="only the first"):
        model.learn(1, Hooks(on_rollout_end=lambda _: model.rollout_buffer.advantages.fill(1)))


def test_a_run_resumes_with_another_number_of_learners_and_its_whole_auxiliary_buffer(tmp_path, shares):
    recipe = {"policy": "MlpPolicy", "n_timesteps": 240, "n_envs": 6, "n_steps": 8, "batch_size": 12, "learners": 2}
    recipe |= {"n_policy_iterations": 4, "n_aux_epochs": 1, "evaluation": {"freq": -1}}
    with Run.at(Plan("mppg", "CartPole-v1", recipe), tmp_path) as run:
        run.callbacks.append(Hooks(lambda hook: hook.num_timesteps < 102))
        run.train()
        kept = run.model.aux_buffer
    with Run.resume(tmp_path, learners=3) as run:
        assert [batch.n_rows for batch in run.model.aux_buffer] == [48, 48]
        assert run.model.aux_buffer[1].per_row["obs"].equal(kept[1].per_row["obs"])
        run.train()
        assert len(shares) == 3
        assert n_steps_taken(run.model.auxiliary_optimizer) == 4 * 48 // 12
        assert [batch.n_rows for batch in run.model.aux_buffer] == [48]


def test_a_checkpoint_starts_no_learners_unasked(tmp_path, shares):
    path = tmp_path / "nim.zip"
    sb3_ext.MPPO("MlpPolicy", nim(), learners=2, **TINY).learn(1).save(path)
    assert b'learners"' not in zipfile.ZipFile(path).read("data")
    shares.clear()
    sb3_ext.MPPO.load(path, nim()).learn(1)
    recipe = {"policy": "MlpPolicy", "n_timesteps": 1, "n_envs": 2, "n_steps": 8}
    with Run.at(Plan("mppo", "Nim-v0", recipe, trained_agent=str(path)), tmp_path / "run") as run:
        run.train()
    assert not shares
    sb3_ext.MPPO.load(path, nim(), learners=2).learn(1)
    assert len(shares) == 2


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["MPPO", "MPPG"])
def test_the_first_learner_may_be_on_a_gpu(algorithm, shares):
    env = nim(opponents="pool", pool={"snapshot_interval": 64})
    with PretendGpu() as gpu:
        model = getattr(sb3_ext, algorithm)("MlpPolicy", env, learners=2, device=GPU, **TINY).learn(128)
        assert gpu.holds(next(shares[0]._part.collector.env.pool.in_play[0].opponent.actor.parameters()))
        own = weights(model.policy).cpu()
    th.testing.assert_close(own, weights(shares[1]._learner.policy))


def test_ctrl_c_in_the_midst_of_an_update_leaves_a_model_that_can_go_on(monkeypatch, shares):
    model = sb3_ext.MPPO("MlpPolicy", nim(), learners=2, **TINY)
    with monkeypatch.context() as patch:
        hooks = Hooks(on_rollout_end=lambda _: patch.setattr(shares[0], "update", Mock(side_effect=KeyboardInterrupt)))
        with pytest.raises(KeyboardInterrupt):
            model.learn(1, hooks)
    assert model.learn(1)._n_updates == 1


class Spoilt(gym.RewardWrapper):
    is_spoilt = False

    def reward(self, reward):
        return np.nan if self.is_spoilt else reward


def test_another_learners_error_is_raised_as_ones_own():
    env = make_vec_env("CartPole-v1", 2, wrapper_class=Spoilt)
    env.envs[1].is_spoilt = True
    with pytest.raises(FloatingPointError, match=r"(?s)reward that is not finite.*rank 1"):
        sb3_ext.MPPO("MlpPolicy", env, learners=2, **TINY).learn(1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learners": 0}, "learners must be"),
        ({"learners": 1.5}, "learners must be"),
        ({"learners": 9}, "n_envs is a total over the 9 learners"),
        ({"learners": 4, "batch_size": 3}, "batch_size is a total"),
        ({"learners": 2, "rollout_workers": 2}, "learners and rollout_workers"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        sb3_ext.MPPO("MlpPolicy", nim(), **settings)


def test_an_env_that_cannot_be_shared_out_is_named():
    model = sb3_ext.MPPO("MlpPolicy", VecExtractDictObs(nim(), "obs"), learners=2, **TINY)
    with pytest.raises(InputError, match="learners cannot copy a VecExtractDictObs"):
        model.learn(1)
