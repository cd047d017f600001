"""The KL term to a frozen teacher, and the critic's warm-up."""

import numpy as np
import pytest
import torch as th
from stable_baselines3.common.callbacks import BaseCallback
from torch import nn

import sb3_ext
from sb3_ext import MPPO, InputError, MaskedPolicy, Network
from sb3_ext.algorithms import learners
from sb3_ext.runs.plan import Plan
from sb3_ext.runs.run import Run
from tests.distributed.teams_in_turn import TeamInTurn
from tests.tiny_games import Match

FAMILY = ["MPPO", "MPPG", "MPPODNA", "MPPOLSTM"]
TINY = {"n_steps": 8, "batch_size": 16, "n_epochs": 2, "learning_rate": 0.01, "seed": 0}
CLONING = {"bot": "perfect", "steps": 32}


def nim():
    return sb3_ext.make_vec_env("Nim-v0", 4, opponents="random")


def lux():
    return sb3_ext.make_vec_env("LuxS2Small-v0", 2, opponents="random")


def new_model(algorithm, **settings):
    if algorithm == "MPPG":
        settings |= {"n_policy_iterations": 1, "n_aux_epochs": 1}
    return getattr(sb3_ext, algorithm)("MlpPolicy", nim(), **TINY | settings)


def weights(module):
    return th.cat([weight.detach().flatten() for weight in module.parameters()])


def outputs(model, observation):
    """The policy's logits and the critic's values."""
    heads = model.policy.eval().heads(model.policy.actor.pack(observation))
    return heads.distribution.logits.detach(), heads.values.seats.detach()


class AtRolloutStarts(BaseCallback):
    def __init__(self, read):
        super().__init__()
        self.read = read
        self.seen = []

    def _on_rollout_start(self):
        self.seen.append(self.read(self.model))

    def _on_step(self):
        return True


def test_the_term_is_the_kl_over_legal_options_and_the_closed_form_has_its_gradient():
    model = MPPO("MlpPolicy", Match((3, 5)), teacher={"kl_coef": 0.7}, **TINY | {"n_steps": 32}).learn(64)
    (samples,) = model.rollout_buffer.get()
    learner = model._learner
    batch = samples.observations
    pairs = zip(
        *(actor(batch).distribution.distributions for actor in (learner.teacher, model.policy.actor)), strict=True
    )
    expected = sum(th.distributions.kl_divergence(taught, own).mean() for taught, own in pairs)
    losses = learner.ppo_losses(samples)
    assert expected > 1e-3
    th.testing.assert_close(losses["teacher_kl"], expected)
    th.testing.assert_close(losses["loss"], losses["policy_gradient_loss"] + losses["value_loss"] / 2 + 0.7 * expected)
    gradients = th.autograd.grad(losses["loss"], list(model.policy.parameters()))
    th.testing.assert_close(learner._closed_form()(samples), losses)
    th.testing.assert_close([weight.grad for weight in model.policy.parameters()], gradients)


@pytest.mark.parametrize("algorithm", FAMILY)
def test_a_heavier_term_keeps_the_policy_nearer(algorithm):
    distances = []
    for kl_coef in (1e-9, 30):
        model = new_model(algorithm, teacher={"kl_coef": kl_coef}, learning_rate=3e-3).learn(320)
        distances.append(model.logger.name_to_value["train/teacher_kl"])
    assert distances[1] < distances[0] / 5


@pytest.mark.parametrize("count", [1, 2])
def test_the_teacher_is_the_policy_as_cloning_left_it(count, monkeypatch):
    monkeypatch.setattr(learners, "team_of", TeamInTurn)
    model = new_model("MPPO", warm_start=CLONING, teacher={"kl_coef": "lin_1"}, learners=count)
    starts = AtRolloutStarts(lambda model: (model.is_cloning, weights(model.policy.actor)))
    model.learn(160, starts)
    clone = next(actor for is_cloning, actor in starts.seen if not is_cloning)
    assert not clone.equal(starts.seen[0][1])
    assert weights(model._learner.teacher).equal(clone)
    assert model.logger.name_to_value["train/teacher_kl"] > 0
    assert 0 < model._learner.settings.kl_coef < 0.3


def test_a_resumed_run_has_the_same_teacher_and_the_rest_of_its_warm_up(tmp_path):
    def run_until(n_timesteps):
        recipe = {"policy": "MlpPolicy", "n_timesteps": n_timesteps, "n_envs": 4, "n_steps": 8, "batch_size": 16}
        recipe |= {"teacher": {}, "critic_warmup": 50, "env_kwargs": {}, "evaluation": {"freq": -1}}
        with Run.at(Plan("mppo", "Nim-v0", recipe, seed=1), tmp_path) as run:
            run.train()
        return run.model

    first = run_until(30)
    assert first.is_warming_critic
    second = run_until(130)
    third = run_until(200)
    assert 50 <= second.warmed_steps == third.warmed_steps < 50 + 40
    assert weights(third._learner.teacher).equal(weights(first._learner.teacher))
    assert not second.policy.action_net.weight.equal(first.policy.action_net.weight)


def test_an_agent_that_was_warmed_up_is_warmed_up_again_under_i(tmp_path):
    new_model("MPPO", critic_warmup=16).learn(64).save(tmp_path / "agent.zip")
    recipe = {"policy": "MlpPolicy", "n_timesteps": 1, "env_kwargs": {}, "critic_warmup": 16}
    with Run.at(Plan("mppo", "Nim-v0", recipe, trained_agent=str(tmp_path / "agent.zip")), tmp_path / "run") as run:
        assert run.model.is_warming_critic


def test_a_named_teacher_of_another_size_is_followed(nim_model, tmp_path):
    teacher = {"checkpoint": nim_model, "kl_coef": 100}
    model = new_model("MPPODNA", teacher=teacher, policy_kwargs={"net_arch": [32]}, n_epochs=8).learn(400)
    piles = [5, 6, 7]
    observation = {"obs": np.eye(12, dtype=np.float32)[piles], "mask": np.ones((3, 3), bool)}
    taught, _ = MPPO.load(nim_model).predict(observation, deterministic=True)
    assert model.predict(observation, deterministic=True)[0].tolist() == taught.tolist() == [0, 1, 2]
    model.save(tmp_path / "pupil.zip")
    assert sb3_ext.MPPODNA.load(tmp_path / "pupil.zip", trusted=False).teacher == model.teacher


def test_a_teacher_that_cannot_serve_is_refused_by_name(nim_model, tmp_path):
    sb3_ext.MQRDQN("MlpPolicy", nim()).save(tmp_path / "values.zip")
    new_model("MPPOLSTM").save(tmp_path / "recurrent.zip")
    for name, message in [("values", "no probabilities"), ("recurrent", "reads other inputs"), ("gone", "gone.zip")]:
        with pytest.raises(InputError, match=message):
            new_model("MPPO", teacher={"checkpoint": tmp_path / f"{name}.zip"}).learn(1)
    with pytest.raises(InputError, match="does not fit this env"):
        MPPO("MlpPolicy", Match(), teacher={"checkpoint": nim_model}).learn(1)
    with pytest.raises(InputError, match="kl_coef"):
        new_model("MPPO", teacher={"kl_coef": -1})


def assert_only_the_critic_learns_at_first(model, observation, n_rollouts):
    starts = AtRolloutStarts(lambda model: (model.is_warming_critic, *outputs(model, observation)))
    model.learn(n_rollouts * model.n_steps * model.n_envs, starts)
    warming = [index for index, (is_warming, *_) in enumerate(starts.seen) if is_warming]
    _, logits_before, values_before = starts.seen[warming[0]]
    _, logits_after, values_after = starts.seen[warming[-1] + 1]
    assert len(warming) == 2
    assert logits_after.equal(logits_before)
    assert not values_after.equal(values_before)
    assert not outputs(model, observation)[0].equal(logits_before)


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("algorithm", FAMILY)
def test_the_warm_up_leaves_the_clone_as_it_is(algorithm, count, monkeypatch):
    monkeypatch.setattr(learners, "team_of", TeamInTurn)
    model = new_model(algorithm, warm_start=CLONING, critic_warmup=60, learners=count)
    observation = {"obs": np.eye(12, dtype=np.float32)[3:], "mask": np.ones((9, 3), bool)}
    assert_only_the_critic_learns_at_first(model, observation, n_rollouts=5)


@pytest.mark.slow
def test_both_work_on_the_sparse_path_with_a_shared_trunk(tmp_path):
    settings = TINY | {"unit_credit": {}, "policy_kwargs": {"window": 3, "net_arch": [16]}}
    model = MPPO("WindowPolicy", lux(), critic_warmup=32, teacher={}, **settings)
    assert_only_the_critic_learns_at_first(model, lux().reset(), n_rollouts=3)
    assert model._collector._view is not None
    assert model.logger.name_to_value["train/teacher_kl"] > 0
    model.save(tmp_path / "narrow.zip")
    with pytest.raises(InputError, match="reads other inputs"):
        MPPO("WindowPolicy", lux(), teacher={"checkpoint": tmp_path / "narrow.zip"}).learn(1)


def test_the_warm_up_holds_batch_norms_statistics_and_withstands_weight_decay():
    class Normed(Network):
        def __init__(self, inputs, grid):
            super().__init__()
            self.cell_features = self.board_features = 8
            self.trunk = nn.Sequential(nn.Linear(12, 8), nn.BatchNorm1d(8))

        def forward(self, batch):
            features = self.trunk(batch.per_row["obs"])
            return features[batch.rows], features

    class NormedPolicy(MaskedPolicy):
        network_class = Normed

    model = MPPO(NormedPolicy, nim(), critic_warmup=60, policy_kwargs={"optimizer_class": "AdamW"}, **TINY)
    assert_only_the_critic_learns_at_first(model, nim().reset(), n_rollouts=3)
