"""An optimiser's gradient as one vector, so that averaging, measuring and clipping it are one operation each."""

import math

import torch as th

_NORM_FLOOR = 1e-6  # as in torch's `clip_grad_norm_`


class Peers:
    """The processes that learn together, each from its own games. This one is alone."""

    count = 1

    def add_up(self, values: th.Tensor) -> None:
        """Replace `values` by their sum over the processes, which all call this at the same point."""


class FlatGradient:
    """After `compute` or `average`, the `grad` of each weight that has one is a view of the vector."""

    def __init__(self, optimizer: th.optim.Optimizer) -> None:
        self._weights = [x for group in optimizer.param_groups for x in group["params"] if x.requires_grad]
        sizes = [weight.numel() for weight in self._weights]
        # Two figures travel with the gradient, so that a step needs only one exchange.
        self._message = self._weights[0].new_zeros(sum(sizes) + 2)
        self._vector = self._message[:-2]
        self._kl, self._n_minibatches = self._message[-2:]
        # Each is laid out like its weight, which for a convolution may be channels-last.
        self._views = [
            part.as_strided(weight.shape, th.empty_like(weight).stride())
            for part, weight in zip(self._vector.split(sizes), self._weights, strict=True)
        ]

    def attach(self) -> None:
        """Give every weight its view as its `grad`."""
        for weight, view in zip(self._weights, self._views, strict=True):
            if weight.grad is not view:
                weight.grad = view

    def compute(self, loss: th.Tensor) -> None:
        """A weight that the loss does not depend on gets no `grad`, and so optimisers leave it alone."""
        for weight in self._weights:
            weight.grad = None
        loss.backward()
        for weight, view in zip(self._weights, self._views, strict=True):
            if (gradient := weight.grad) is None:
                view.zero_()
            else:
                weight.grad = view.copy_(gradient)

    def average(self, peers: Peers, kl: th.Tensor | None) -> th.Tensor:
        """Over the processes that have a minibatch. Returns the mean of their `kl`."""
        self._kl.fill_(0 if kl is None else kl)
        self._n_minibatches.fill_(1)
        return self._exchange(peers)

    def receive(self, peers: Peers) -> th.Tensor | None:
        """As `average`, in a process that has run out of minibatches. None if all have."""
        self._message.zero_()
        kl = self._exchange(peers)
        return kl if self._n_minibatches.item() else None

    def _exchange(self, peers: Peers) -> th.Tensor:
        peers.add_up(self._message)
        self._message[:-1].div_(self._n_minibatches.clamp(min=1))
        self.attach()  # another process may have used a weight that this one has not
        return self._kl

    def clip(self, max_norm: float | None) -> th.Tensor:
        """Returns the norm that it had. If that is not finite, the gradient becomes zero. Waits for no device."""
        norm = self._vector.dot(self._vector).sqrt()
        if norm.is_cpu and math.isfinite(size := norm.item()):
            if max_norm is not None and size + _NORM_FLOOR > max_norm:
                self._vector.mul_(max_norm / (size + _NORM_FLOOR))
            return norm
        if max_norm is not None:
            self._vector.mul_((max_norm / (norm + _NORM_FLOOR)).clamp(max=1))
        self._vector.masked_fill_(~norm.isfinite(), 0)
        return norm
