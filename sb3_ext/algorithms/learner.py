"""From minibatches to named losses and gradient steps, in phases."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, NoReturn, TypeVar

import numpy as np
import torch as th
from torch import nn

from sb3_ext.algorithms.adam import Stepper
from sb3_ext.algorithms.gradient import FlatGradient, Peers
from sb3_ext.networks.training_pass import training_pass
from sb3_ext.policies.base import NetworkPolicy

Losses = dict[str, th.Tensor]  # by their names in the log; "loss" is the one minimised
_History = dict[str, list[th.Tensor]]  # of each figure, over the minibatches of a phase
_NORM = "gradient_norm"
_KL_MARGIN = 1.5  # over `target_kl`, as in SB3


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Those of one update. Each field is the model's attribute of that name, with any schedule already read."""

    num_timesteps: int
    max_grad_norm: float | None
    target_kl: float | None = None


class Phase(NamedTuple):
    losses: Callable[[Any], Losses]  # of a minibatch
    optimizer: th.optim.Optimizer
    minibatches: Callable[[], Iterable[Any]]  # of one epoch
    n_epochs: int = 1
    #: Gives a minibatch's losses, and writes their gradient into each weight's `grad`; or declines, with None.
    closed_form: Callable[[Any], Losses | None] | None = None


class Update(NamedTuple):
    figures: dict[str, float]  # for the log
    n_epochs: int  # that the first phase began; 0 if there was nothing to learn from


SettingsT = TypeVar("SettingsT", bound=Settings)


def _keep_freed_memory() -> None:
    """Once glibc has seen a block this large freed, it keeps smaller ones for reuse (see M_MMAP_THRESHOLD in mallopt).

    Otherwise it hands a minibatch's tensors back to the system, and the next one pays for every page again.
    """
    np.empty(31 * 2**20, np.uint8)


class Learner(nn.Module, Generic[SettingsT]):
    """A subclass lists its `phases`, and has a method for the losses of each. It knows no env and no model."""

    settings_class: type[SettingsT]
    settings: SettingsT
    #: All must run the same phases. They may have any number of minibatches, and still take the same steps.
    peers = Peers()

    def __init__(self, policy: NetworkPolicy) -> None:
        super().__init__()
        self.policy = policy
        self.figures: dict[str, float] = {}

    def phases(self, buffer: Any) -> Iterator[Phase]:
        """Each is run before the next is asked for, so it may depend on what those before have learned."""
        raise NotImplementedError

    def optimizers(self) -> list[th.optim.Optimizer]:
        return [self.policy.optimizer]

    def forward(self, phase: Phase, minibatch: Any) -> Losses:
        return phase.losses(minibatch)

    def update(self, buffer: Any, settings: SettingsT) -> Update:
        self.settings = settings
        self.figures.clear()
        _keep_freed_memory()
        with training_pass():
            epochs = self._run_phases(buffer)
        return Update(dict(self.figures), epochs[0] if epochs else 0)

    def _run_phases(self, buffer: Any) -> list[int]:
        return [self._run(phase) for phase in self.phases(buffer)]

    def _run(self, phase: Phase) -> int:
        """Returns how many epochs it began."""
        self.policy.set_training_mode(True)
        gradient = FlatGradient(phase.optimizer)
        stepper = Stepper(phase.optimizer)
        history: _History = defaultdict(list)
        n_epochs = 0
        goes_on = True
        while goes_on and n_epochs < phase.n_epochs:
            n_epochs += 1
            goes_on = self._run_epoch(phase, gradient, stepper, history)
        self._report(phase, history)
        return n_epochs

    def _run_epoch(self, phase: Phase, gradient: FlatGradient, stepper: Stepper, history: _History) -> bool:
        """False if it has ended early."""
        for kl in self._gradients(phase, gradient, history):
            if self._has_moved_too_far(kl):
                return False
            norm = gradient.clip(self.settings.max_grad_norm)
            history[_NORM].append(norm)
            # Asking a GPU would wait for it. There, `clip` has emptied the gradient, and `_report` raises.
            if norm.is_cpu and not math.isfinite(norm):
                self._refuse_gradient({name: float(values[-1]) for name, values in history.items()})
            stepper.step()
        return True

    def _gradients(self, phase: Phase, gradient: FlatGradient, history: _History) -> Iterator[th.Tensor | None]:
        """Fill `gradient` for each step of an epoch, and yield how far the policy has moved, if that is known."""
        has_peers = self.peers.count > 1
        for minibatch in phase.minibatches():
            losses = self._differentiate(phase, minibatch, gradient)
            for name, loss in losses.items():
                history[name].append(loss.detach() if loss.requires_grad else loss)
            kl = losses.get("approx_kl")
            yield gradient.average(self.peers, kl) if has_peers else kl
        while has_peers and (kl := gradient.receive(self.peers)) is not None:
            yield kl

    def _differentiate(self, phase: Phase, minibatch: Any, gradient: FlatGradient) -> Losses:
        if phase.closed_form is not None:
            gradient.attach()
            if (losses := phase.closed_form(minibatch)) is not None:
                return losses
        losses = self(phase, minibatch)
        gradient.compute(losses["loss"])
        return losses

    def _has_moved_too_far(self, kl: th.Tensor | None) -> bool:
        target = self.settings.target_kl
        return target is not None and kl is not None and kl.item() > _KL_MARGIN * target

    def _report(self, phase: Phase, history: _History) -> None:
        """Put the means into `figures`. This is the one time that a phase reads from the device."""
        if not history:
            return
        means = th.stack([th.stack(values).mean() for values in history.values()]).tolist()
        figures = dict(zip(history, means, strict=True))
        if not math.isfinite(figures.get(_NORM, 0)):
            self._refuse_gradient(figures)
        figures.pop(_NORM, None)
        if phase.optimizer is not self.policy.optimizer:
            figures.pop("loss", None)
        self.figures.update(figures)

    def _refuse_gradient(self, figures: dict[str, float]) -> NoReturn:
        terms = ", ".join(f"{name} {figure:.3g}" for name, figure in figures.items() if name != _NORM)
        raise FloatingPointError(f"The gradient is not finite at step {self.settings.num_timesteps} ({terms}).")
