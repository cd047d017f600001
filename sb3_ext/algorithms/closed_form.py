"""PPO's gradient for a plain two-tower MLP on the CPU, without autograd, which costs more than such a network does."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch as th
from torch import nn

from sb3_ext.algorithms.learner import Losses
from sb3_ext.algorithms.surrogate import surrogate_and_slopes
from sb3_ext.algorithms.teacher import kl_from
from sb3_ext.core.distributions import MaskedDistribution
from sb3_ext.core.layout import by_part
from sb3_ext.core.packing import Packed
from sb3_ext.experience.rollout_buffer import Samples
from sb3_ext.networks.mlp import MlpNetwork
from sb3_ext.policies.actor_critic import ActorCritic
from sb3_ext.policies.distribution_kernels import as_array, components_of, evaluate_choices, logit_gradient

if TYPE_CHECKING:
    from sb3_ext.algorithms.ppo_learner import PPOSettings


class _Activation(NamedTuple):
    in_place: Callable[[th.Tensor], th.Tensor]
    backward: Callable[[th.Tensor, th.Tensor], th.Tensor]  # from the gradient by its output, and that output


_ACTIVATIONS: dict[type, _Activation] = {
    nn.Tanh: _Activation(th.tanh_, th.ops.aten.tanh_backward.default),
    nn.ReLU: _Activation(th.relu_, partial(th.ops.aten.threshold_backward.default, threshold=0)),
}


class _Tower:
    """Linear layers with an activation between each two. The last is a head."""

    def __init__(self, modules: list[Any]) -> None:
        self._layers = [(linear.weight, linear.weight.detach().t(), linear.bias) for linear in modules[::2]]
        self._activations = [None, *(_ACTIVATIONS[type(module)] for module in modules[1::2])]  # of each one's input
        self._inputs: list[th.Tensor] = []

    @staticmethod
    def fits(modules: list[Any]) -> bool:
        are_linear = all(type(module) is nn.Linear and module.bias is not None for module in modules[::2])
        return len(modules) % 2 == 1 and are_linear and all(type(module) in _ACTIVATIONS for module in modules[1::2])

    def forward(self, features: th.Tensor) -> np.ndarray:
        self._inputs = []
        for (_, transposed, bias), activation in zip(self._layers, self._activations, strict=True):
            if activation is not None:
                activation.in_place(features)
            self._inputs.append(features)
            features = th.addmm(bias, features, transposed)
        return features.numpy()

    def backward(self, by_output: np.ndarray) -> None:
        """Overwrites each weight's `grad`."""
        gradient = th.from_numpy(by_output)
        for index in reversed(range(len(self._layers))):
            weight, _, bias = self._layers[index]
            th.mm(gradient.t(), self._inputs[index], out=weight.grad)
            th.sum(gradient, 0, out=bias.grad)
            if (activation := self._activations[index]) is not None:
                gradient = activation.backward(gradient.mm(weight), self._inputs[index])


def _towers_of(owner: Any) -> tuple[list[Any], list[Any]]:
    return [*owner.network.actor, owner.action_net], [*owner.network.critic, owner.value_net]


def _is_watched(module: nn.Module) -> bool:
    """Whether a hook waits for it to be called, or for the gradient of one of its weights."""
    on_weights = any(weight._backward_hooks for weight in module.parameters(recurse=False))
    return bool(module._forward_hooks or module._forward_pre_hooks or module._backward_hooks or on_weights)


class ClosedFormPPO:
    """Stands in for `PPOLearner.ppo_losses` and the backward pass, during one phase."""

    def __init__(self, actor_critic: Any, settings: "PPOSettings", teacher: ActorCritic | None) -> None:
        self._network = actor_critic.network
        self._layout = actor_critic.layout
        self._actor, self._critic = map(_Tower, _towers_of(actor_critic))
        self._settings = settings
        self._teacher = teacher

    @staticmethod
    def fits(learner: Any) -> bool:
        """Only what is exactly as this package builds it, since all else may compute something else."""
        owner = learner.policy.actor_critic
        if type(owner) is not ActorCritic or type(owner.network) is not MlpNetwork or owner.network.critic is None:
            return False
        if owner.layout.is_grid or owner.memory is not None or any(map(_is_watched, learner.modules())):
            return False
        if not all(map(_Tower.fits, _towers_of(owner))):
            return False
        weights = [weight for tower in _towers_of(owner) for module in tower for weight in module.parameters()]
        trained = [weight for group in learner.policy.optimizer.param_groups for weight in group["params"]]
        are_plain = all(weight.is_cpu and weight.dtype == th.float32 and weight.requires_grad for weight in weights)
        return are_plain and sorted(map(id, weights)) == sorted(map(id, trained))

    @th.no_grad()
    @np.errstate(all="ignore")  # the learner refuses a gradient that is not finite, in its own words
    def __call__(self, samples: Samples) -> Losses | None:
        """Overwrites every weight's `grad`. None for a minibatch that needs the general way."""
        batch = samples.observations
        if "lag" in batch.per_cell or batch.rows.shape[0] != batch.n_rows:
            return None
        features = self._network.flattened(batch)
        figures = self._train_actor(features, samples)
        figures["value_loss"] = self._train_critic(features, samples)
        figures["loss"] += self._settings.vf_coef * figures["value_loss"]
        values = np.array(list(figures.values()), np.float32)
        return dict(zip(figures, th.from_numpy(values).unbind(), strict=True))

    def _train_actor(self, features: th.Tensor, samples: Samples) -> dict[str, float]:
        settings = self._settings
        cells = samples.observations.per_cell
        logits = self._actor.forward(features)
        n_rows = len(logits)
        mask = as_array(cells["mask"]).reshape(logits.shape)
        choices = by_part(self._layout, as_array(samples.actions).reshape(n_rows, len(self._layout.nvec)))
        log_probs, entropy, slopes = evaluate_choices(logits, mask, choices, *components_of(self._layout))
        advantages = as_array(samples.advantages).astype(np.float32).reshape(n_rows)
        if settings.normalize_advantage and n_rows > 1:
            advantages -= advantages.sum() / n_rows
            advantages /= np.sqrt(advantages.dot(advantages) / (n_rows - 1)) + 1e-8
        log_ratios = log_probs - as_array(cells["log_prob"])
        loss, kl, clip_fraction, by_log_prob = surrogate_and_slopes(log_ratios, advantages, settings.clip_range, n_rows)
        by_logit = logit_gradient(by_log_prob, -settings.ent_coef / n_rows, *slopes)
        figures = {
            "loss": loss - settings.ent_coef * entropy / n_rows,
            "policy_gradient_loss": loss,
            "entropy_loss": -entropy / n_rows,
            "approx_kl": kl,
            "clip_fraction": clip_fraction,
        }
        if self._teacher is not None:
            figures["teacher_kl"], kl_slopes = self._kl_and_slopes(self._teacher, samples.observations, logits)
            figures["loss"] += settings.kl_coef * figures["teacher_kl"]
            by_logit += settings.kl_coef * kl_slopes
        self._actor.backward(by_logit)
        return figures

    @th.enable_grad()
    def _kl_and_slopes(self, teacher: ActorCritic, batch: Packed, logits: np.ndarray) -> tuple[float, np.ndarray]:
        """The KL term, and its gradient by the logits [B, M]. Autograd goes no further back than those."""
        leaf = th.from_numpy(logits).requires_grad_()
        distribution = MaskedDistribution(self._layout, leaf, batch.per_cell["mask"], batch.rows, batch.n_rows)
        kl = kl_from(teacher, batch, distribution)
        (slopes,) = th.autograd.grad(kl, leaf)
        return kl.item(), slopes.numpy()

    def _train_critic(self, features: th.Tensor, samples: Samples) -> float:
        values = self._critic.forward(features)[:, 0]
        slopes = np.full_like(values, 2 * self._settings.vf_coef / len(values))
        if (clip_range := self._settings.clip_range_vf) is not None:
            old_values = as_array(samples.old_values)
            slopes[np.abs(values - old_values) > clip_range] = 0
            values = old_values + (values - old_values).clip(-clip_range, clip_range)
        errors = values - as_array(samples.returns)
        slopes *= errors
        self._critic.backward(slopes.reshape(-1, 1))
        return float(errors.dot(errors)) / len(errors)
