import itertools

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from sb3_contrib.common.maskable.distributions import MaskableMultiCategoricalDistribution

from sb3_ext import MaskedDistribution, MultiDiscreteArray, distributions
from sb3_ext.core.layout import ActionLayout
from sb3_ext.policies.distribution_kernels import log_probs_and_entropy, sample_with_log_probs

NVEC = (3, 2, 4)
SPACE = MultiDiscreteArray((1, 1), NVEC, depends_on={1: (0, 0), 2: (0, (0, 2))})


def outcomes(logits, mask):
    """Every distinct action of one cell of SPACE with its probability, by enumeration."""
    chances = []
    for scores, legal in zip(logits.split(NVEC), mask.split(NVEC), strict=True):
        weights = scores.double().exp() * legal
        chances.append((weights / weights.sum()).tolist() if legal.any() else [1.0] + [0.0] * (len(legal) - 1))
    table = {}
    for kind, second, third in itertools.product(*map(range, NVEC)):
        has_kind = bool(mask[:3].any())
        action = (kind, second if has_kind and kind == 0 else 0, third if has_kind and kind != 1 else 0)
        table[action] = table.get(action, 0) + chances[0][kind] * chances[1][second] * chances[2][third]
    return {action: chance for action, chance in table.items() if chance}


def one_cell(logits, mask, copies=1):
    return MaskedDistribution.from_dense(SPACE, logits.expand(copies, 1, 1, -1), mask.expand(copies, 1, 1, -1))


@pytest.fixture(params=[1, 1.6, 3], ids=["three blocks", "two blocks", "one block"])
def any_blocks(request, monkeypatch):
    monkeypatch.setattr(distributions, "_MOST_PADDING", request.param)
    monkeypatch.setattr(distributions, "_tables", distributions._tables.__wrapped__)


@pytest.mark.parametrize("seed", range(12))
def test_dependent_components_match_enumeration(seed, any_blocks):
    th.manual_seed(seed)
    logits, other_logits, mask = th.randn(9), th.randn(9), th.rand(9) < 0.55
    p, q = outcomes(logits, mask), outcomes(other_logits, mask)
    distribution = one_cell(logits, mask)
    for action, chance in p.items():
        assert distribution.log_prob(th.tensor(action)).item() == pytest.approx(np.log(chance), abs=1e-5)
    assert distribution.entropy().item() == pytest.approx(-sum(x * np.log(x) for x in p.values()), abs=1e-5)
    divergence = sum(x * np.log(x / q[action]) for action, x in p.items())
    assert distribution.kl(one_cell(other_logits, mask)).item() == pytest.approx(divergence, abs=1e-5)
    assert tuple(distribution.mode().flatten().tolist()) in p

    drawn, counts = one_cell(logits, mask, 20_000).sample().reshape(-1, 3).unique(dim=0, return_counts=True)
    for action, count in zip(drawn.tolist(), counts.tolist(), strict=True):
        assert count / 20_000 == pytest.approx(p[tuple(action)], abs=0.015)


def test_values_and_gradients_match_sb3_contrib(any_blocks):
    th.manual_seed(0)
    logits, mask = th.randn(16, 9, requires_grad=True), th.rand(16, 9) < 0.5
    mask[:, [0, 3, 5]] = True
    ours = MaskedDistribution.from_dense(spaces.MultiDiscrete(NVEC), logits, mask)
    theirs = MaskableMultiCategoricalDistribution(list(NVEC)).proba_distribution(logits)
    theirs.apply_masking(mask)
    actions = ours.sample()
    totals = [d.log_prob(actions) + 0.3 * d.entropy() for d in (ours, theirs)]
    th.testing.assert_close(*totals)
    th.testing.assert_close(*(th.autograd.grad(total.sum(), logits)[0] for total in totals))
    assert th.equal(ours.mode(), theirs.mode())


def test_cells_that_do_not_act_yield_zero_and_get_no_gradient():
    logits = th.randn(3, 4, 5, 9, requires_grad=True)
    mask = th.zeros(3, 4, 5, 9, dtype=th.bool)
    mask[0, 1, 2, 1:3] = mask[0, 3, 4, 5:] = True
    distribution = MaskedDistribution.from_dense(MultiDiscreteArray((4, 5), NVEC), logits, mask)
    actions = distribution.sample()
    assert actions.shape == (3, 4, 5, 3) and not actions[~mask.any(-1)].any()
    assert distribution.log_prob(actions, per_cell=True).shape == (2,)
    total = distribution.log_prob(actions) + distribution.entropy()
    assert total[1:].tolist() == [0, 0]
    assert th.equal(th.autograd.grad(total.sum(), logits)[0] != 0, mask)


def test_a_batch_with_no_acting_cell():
    distribution = one_cell(th.randn(9), th.zeros(9, dtype=th.bool), copies=2)
    assert distribution.log_prob(distribution.sample()).tolist() == distribution.entropy().tolist() == [0, 0]


def test_extreme_logits_never_give_an_illegal_action_or_nan():
    th.manual_seed(0)
    logits, mask = (1e6 * th.randn(5000, 7)).requires_grad_(), th.rand(5000, 7) < 0.3
    mask[th.arange(5000), th.randint(7, (5000,))] = True
    distribution = MaskedDistribution.from_dense(spaces.Discrete(7), logits, mask)
    for actions in (distribution.sample(), distribution.mode()):
        assert mask[th.arange(5000), actions].all()
    assert th.autograd.grad(distribution.entropy().sum(), logits)[0].isfinite().all()


LAYOUTS = [
    ActionLayout((40,)),
    ActionLayout((2, 30, 3)),
    ActionLayout((4, 6, 5, 3), ((0, 1, (0,)), (2, 1, (1, 4)), (3, 1, (1,))), is_grid=True),
    ActionLayout((3, 5, 2, 4), ((2, 0, (1,)),), masked_by=((1, 0), (3, 0))),
]


def scattered(layout, scale=3.0):
    """Some components have no legal option, and the last decision has no cell."""
    th.manual_seed(0)
    logits = (scale * th.randn(300, layout.n_options)).requires_grad_()
    return MaskedDistribution(layout, logits, th.rand(logits.shape) < 0.4, th.arange(300) // 6, 51)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("scale", [3.0, 1e6])
def test_the_compiled_sample_is_torchs(layout, scale):
    choices, log_probs = sample_with_log_probs(scattered(layout, scale))
    next_number = th.rand(1)
    distribution = scattered(layout, scale)
    assert th.equal(choices, distribution.sample())
    assert th.rand(1) == next_number
    th.testing.assert_close(log_probs, distribution.log_prob(choices, per_cell=True))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_compiled_log_probs_entropy_and_gradient_are_torchs(layout):
    distribution = scattered(layout)
    actions = distribution.sample()
    actions[:20] = 1  # often illegal
    weights = th.randn(len(actions))
    compiled = log_probs_and_entropy(distribution, actions)
    plain = (distribution.log_prob(actions, per_cell=True), distribution.entropy().mean())
    assert type(compiled[0].grad_fn) is not type(plain[0].grad_fn)
    th.testing.assert_close(compiled, plain)
    totals = [log_probs @ weights + 70 * entropy for log_probs, entropy in (compiled, plain)]
    th.testing.assert_close(*(th.autograd.grad(total, distribution.logits)[0] for total in totals))


def test_the_compiled_sample_is_legal_for_logits_that_are_not_numbers():
    distribution = MaskedDistribution(LAYOUTS[0], th.full((9, 40), th.nan), th.eye(40)[5:14] > 0, th.arange(9), 9)
    with pytest.warns(UserWarning, match="not finite"):
        assert sample_with_log_probs(distribution)[0].flatten().tolist() == list(range(5, 14))
