"""The workers' logic, with Ray replaced by calls in this process. test_two_nodes.py runs it on Ray itself."""

import cloudpickle
import numpy as np
import pytest
import torch as th
from stable_baselines3.common.callbacks import CheckpointCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import load_results
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import VecExtractDictObs, VecNormalize

import sb3_ext
from sb3_ext.core.wrappers import VecObsFrameStack
from sb3_ext.evaluation.matches import Contest, evaluate
from sb3_ext.experience import workers as rollout_workers
from sb3_ext.experience.env_copies import moments_between


@pytest.fixture(autouse=True)
def workers(monkeypatch):
    class InProcess:
        durations = (1, 1)  # of each worker's job
        replaced = 0

        def __init__(self, count, plan):
            self.count, self.now, self.jobs = count, 0, {}
            self.hosts = InProcess.hosts = [cloudpickle.loads(cloudpickle.dumps(plan(n)))() for n in range(count)]

        @property
        def is_busy(self):
            return bool(self.jobs)

        def give_idle_ones(self, order):
            for index in set(range(self.count)) - self.jobs.keys():
                self.jobs[index] = self.now + self.durations[index], cloudpickle.dumps(order)

        def next_result(self):
            self.now, order = self.jobs.pop(index := min(self.jobs, key=lambda index: self.jobs[index][0]))
            return self.hosts[index](cloudpickle.loads(order))

        def close(self):
            pass

    monkeypatch.setattr(rollout_workers, "Workers", InProcess)
    return InProcess


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["MPPO", "MPPG", "MPPODNA", "MPPOLSTM"])
def test_the_family_learns_by_self_play_through_workers(algorithm, tmp_path, workers):
    env = sb3_ext.make_vec_env("Nim-v0", 32, opponents={"self": 3, "pool": 1}, pool={"snapshot_interval": 4000})
    settings = {"n_steps": 16, "batch_size": 128, "n_epochs": 4, "learning_rate": 3e-3, "seed": 0}
    model = getattr(sb3_ext, algorithm)("MlpPolicy", env, rollout_workers=2, **settings)
    model.learn(10_000).save(path := str(tmp_path / "nim.zip"))
    assert evaluate(Contest(path, "random", deterministic=True), 200)["wins"] > 160
    assert [host.collector.env.num_envs for host in workers.hosts] == [16, 16]
    assert [len(each.env.pool.snapshots) for each in (model, workers.hosts[1].collector)] == [3, 3]


@pytest.mark.slow
@pytest.mark.parametrize(("bound", "durations", "drops"), [(0, (1, 1), False), (2, (1, 20), True), (9, (1, 5), False)])
def test_staleness_is_bounded_and_a_slow_worker_holds_up_nobody(workers, bound, durations, drops):
    workers.durations, logged = durations, []
    model = sb3_ext.MPPO("MlpPolicy", make_vec_env("Match-v0", 4), n_steps=4, rollout_workers=2, max_staleness=bound)
    model.train = lambda: logged.append(dict(model.logger.name_to_value) | {"size": len(model.rollout_buffer.returns)})
    model.learn(400, log_interval=None)
    most = max(row["workers/max_staleness"] for row in logged)
    assert min(bound, 1) <= most <= bound and bool(logged[-1]["workers/dropped"]) == drops
    assert {row["size"] for row in logged} == {16}


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", [sb3_ext.MPPO, sb3_ext.MPPOLSTM])
def test_a_stale_rollout_is_clipped_around_the_learners_policy_and_weighted_for_the_one_that_played(
    algorithm, monkeypatch
):
    settings = {"n_steps": 16, "learning_rate": 3e-2, "normalize_advantage": False, "clip_range": 1e-3}
    model = algorithm("MlpPolicy", sb3_ext.make_vec_env("Nim-v0", 8), rollout_workers=2, seed=0, **settings)
    train, lags = algorithm.train, []

    def check_and_train(model):
        (samples,) = model.rollout_buffer.get()
        distribution = model.policy.actor_critic(samples.observations).distribution
        lag = distribution.log_prob(samples.actions) - samples.old_log_prob
        model._learner.settings = model._settings()
        losses = model._learner.ppo_losses(samples)
        # Before the first gradient step every ratio is 1, also where an LSTM unrolls whole sequences.
        assert losses["clip_fraction"] == 0
        th.testing.assert_close(losses["policy_gradient_loss"], -(samples.advantages * lag.exp().clamp(max=2)).mean())
        lags.append(samples.observations.per_cell["lag"].abs().max())
        train(model)

    monkeypatch.setattr(algorithm, "train", check_and_train)
    model.learn(400)
    assert lags[0] < 1e-5 and max(lags) > 0.01


def test_with_no_staleness_the_learner_gets_what_its_own_policy_would_have_recorded(monkeypatch):
    env = sb3_ext.make_vec_env("LuxS2Small-v0", 4, opponents="scripted")
    settings = {"unit_credit": {}, "warm_start": {"bot": "scripted", "steps": 32}, "n_steps": 8, "batch_size": 32}
    model, checked = sb3_ext.MPPO("WindowPolicy", env, rollout_workers=2, max_staleness=0, seed=0, **settings), []
    train = sb3_ext.MPPO.train

    def check_and_train(model):
        (samples,) = model.rollout_buffer.get()
        distribution, values, _ = model.policy.actor_critic(samples.observations)
        th.testing.assert_close(distribution.log_prob(samples.actions), samples.old_log_prob)
        th.testing.assert_close(values.seats, samples.old_values)
        checked.append(model._settings().clones)
        train(model)

    monkeypatch.setattr(sb3_ext.MPPO, "train", check_and_train)
    model.learn(96)
    assert checked == [True, False, False]


def test_normalisation_monitor_files_and_callbacks_work_as_in_one_process(tmp_path):
    env = make_vec_env("Match-v0", 4, monitor_dir=str(tmp_path), wrapper_class=sb3_ext.MaskInObservation)
    env = VecObsFrameStack(normalizer := VecNormalize(env, norm_obs_keys=["obs"]), 2)
    model = sb3_ext.MPPO("MlpPolicy", env, n_steps=20, batch_size=80, n_epochs=1, rollout_workers=2, seed=0)
    model.learn(800, CheckpointCallback(100, str(tmp_path)))
    env.close()
    assert sorted(path.name for path in tmp_path.glob("*.zip")) == [f"rl_model_{n}_steps.zip" for n in (400, 800)]
    assert len(load_results(str(tmp_path))) == len(model.ep_info_buffer) == 80
    assert normalizer.obs_rms["obs"].count == pytest.approx(808, abs=0.01)  # with each env's first observation
    assert normalizer.obs_rms["obs"].var == pytest.approx(2 / 9, abs=0.03)


def test_moments_between_undoes_an_update():
    first, second = np.random.default_rng(0).normal([[[0.0]], [[5.0]]], 2, (2, 50, 3))
    before = RunningMeanStd(shape=(3,))
    before.update(first)
    (after := before.copy()).update(second)
    np.testing.assert_allclose(
        np.hstack(moments_between(before, after)), np.hstack([second.mean(0), second.var(0), 50])
    )


def test_what_cannot_be_shared_out_is_refused():
    with pytest.raises(sb3_ext.InputError, match="only 1"):
        sb3_ext.MPPO("MlpPolicy", "CartPole-v1", rollout_workers=2).learn(1)
    env = VecExtractDictObs(make_vec_env("Match-v0", 2, env_kwargs={"mask_source": "observation"}), "obs")
    with pytest.raises(sb3_ext.InputError, match="cannot copy a VecExtractDictObs"):
        sb3_ext.MPPO("MlpPolicy", env, rollout_workers=2).learn(1)
