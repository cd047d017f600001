"""From minibatches to named losses and gradient steps, in phases."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import torch as th
from torch import nn

from sb3_ext.policies.base import NetworkPolicy

Losses = dict[str, th.Tensor]  # by their names in the log; "loss" is the one minimised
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


class Update(NamedTuple):
    figures: dict[str, float]  # for the log
    n_epochs: int  # that the first phase began; 0 if there was nothing to learn from


SettingsT = TypeVar("SettingsT", bound=Settings)


class Learner(nn.Module, Generic[SettingsT]):
    """A subclass lists its `phases`, and has a method for the losses of each. It knows no env and no model."""

    settings_class: type[SettingsT]
    settings: SettingsT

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
        epochs = [self._run(phase) for phase in self.phases(buffer)]
        return Update(dict(self.figures), epochs[0] if epochs else 0)

    def _run(self, phase: Phase) -> int:
        """Returns how many epochs it began."""
        self.policy.set_training_mode(True)
        history: dict[str, list[float]] = defaultdict(list)
        n_epochs = 0
        goes_on = True
        while goes_on and n_epochs < phase.n_epochs:
            n_epochs += 1
            goes_on = self._run_epoch(phase, history)
        for name, values in history.items():
            if name != "loss" or phase.optimizer is self.policy.optimizer:
                self.figures[name] = float(np.mean(values))
        return n_epochs

    def _run_epoch(self, phase: Phase, history: dict[str, list[float]]) -> bool:
        """False if it has ended early."""
        for minibatch in phase.minibatches():
            losses = self(phase, minibatch)
            for name, loss in losses.items():
                history[name].append(loss.item())
            if self._has_moved_too_far(losses):
                return False
            self._step(phase.optimizer, losses)
        return True

    def _has_moved_too_far(self, losses: Losses) -> bool:
        target = self.settings.target_kl
        return target is not None and "approx_kl" in losses and bool(losses["approx_kl"] > _KL_MARGIN * target)

    def _step(self, optimizer: th.optim.Optimizer, losses: Losses) -> None:
        optimizer.zero_grad()
        losses["loss"].backward()
        size = losses["loss"]
        if self.settings.max_grad_norm is not None:
            weights = [weight for group in optimizer.param_groups for weight in group["params"]]
            size = nn.utils.clip_grad_norm_(weights, self.settings.max_grad_norm, foreach=True)
        if not math.isfinite(size.item()):
            terms = ", ".join(f"{name} {loss.item():.3g}" for name, loss in losses.items())
            raise FloatingPointError(f"The gradient is not finite at step {self.settings.num_timesteps} ({terms}).")
        optimizer.step()
