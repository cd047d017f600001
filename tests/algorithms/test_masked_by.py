"""Masks that depend on an earlier choice in the same action: which piece, then where."""

import itertools

import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3.common.env_util import make_vec_env

import sb3_ext
from sb3_ext import MPPG, MPPO, MPPODNA, MPPOLSTM, InputError, MaskedDistribution, MultiDiscreteArray
from sb3_ext.core.layout import as_labels
from sb3_ext.core.spaces import as_mask
from sb3_ext.core.symmetry import Symmetry
from sb3_ext.envs.checker import check_env
from sb3_ext.experience.recordings.reading import Recording
from sb3_ext.registry import make_game
from tests.cloning.test_recordings import written
from tests.export.replayed import assert_exports_agree
from tests.policies.spots import OneStep, share_right
from tests.tiny_games import Nim

# A free choice, a piece, and then its place and its new rank.
SPACE = MultiDiscreteArray((), (2, 3, 4, 2), masked_by={2: 1, 3: 1})
WIDTHS = (2, 3, 12, 6)


class Pieces(OneStep):
    """Each of three pieces has its own legal places. One piece is marked, and must go to place `piece + 1`."""

    observation_space = spaces.Box(0, 1, (1, 3))
    action_space = MultiDiscreteArray((), (3, 4), masked_by={1: 0})

    def deal(self, rng):
        piece = rng.integers(3)
        self.answer = (piece, piece + 1)
        self.moves = rng.random((3, 4)) < 0.5
        self.moves[self.answer] = True
        self.mask = (self.moves.any(axis=1), self.moves)
        return np.eye(3, dtype=np.float32)[[piece]]

    def step(self, action):
        assert self.moves[tuple(action)], "illegal move"
        return super().step(action)


class TwoStepNim(Nim):
    """A move names whether it takes several stones, and then how many."""

    bot_names = ("random",)

    def __init__(self, n_matches):
        super().__init__(n_matches)
        self.action_space = MultiDiscreteArray((), (2, 3), masked_by={1: 0})
        self.observation_space["mask"] = sb3_ext.mask_space(self.action_space)

    def observe(self, seats):
        observation = super().observe(seats)
        amounts = observation["mask"][:, None] & np.array([[1, 0, 0], [0, 1, 1]], bool)
        return observation | {"mask": as_mask((amounts.any(axis=2), amounts), self.action_space)}

    def step(self, actions):
        assert (actions[:, 0] == (actions[:, 1] > 0)).all(), "illegal pair"
        return super().step(actions[:, 1])


sb3_ext.register_game("TwoStepNim-v0", TwoStepNim)


def chances(logits, mask):
    """Of one row's options. A row with none yields 0."""
    weights = logits.double().exp() * mask
    return (weights / weights.sum() if mask.any() else th.eye(len(mask))[0]).tolist()


def outcomes(logits, mask):
    """Every action of SPACE with its probability, by the chain rule."""
    free, pieces, places, ranks = zip(logits.split(WIDTHS), mask.split(WIDTHS), strict=True)
    table = {}
    for first, piece, place, rank in itertools.product(*map(range, SPACE.nvec)):
        chance = chances(*free)[first] * chances(*pieces)[piece]
        for (scores, legal), option in ((places, place), (ranks, rank)):
            chance *= chances(scores.view(3, -1)[piece], legal.view(3, -1)[piece] & pieces[1].any())[option]
        if chance:
            table[first, piece, place, rank] = chance
    return table


def distribution_of(logits, mask, copies=1):
    return MaskedDistribution.from_dense(SPACE, logits.expand(copies, -1), mask.expand(copies, -1))


@pytest.mark.parametrize("seed", range(8))
def test_the_distribution_matches_the_chain_rule(seed):
    th.manual_seed(seed)
    logits, other_logits = th.randn(2, 23)
    mask = th.rand(23) < 0.55
    p = outcomes(logits, mask)
    q = outcomes(other_logits, mask)
    distribution = distribution_of(logits, mask)
    for action, chance in p.items():
        assert distribution.log_prob(th.tensor(action)).item() == pytest.approx(np.log(chance), abs=1e-5)
    assert distribution.entropy().item() == pytest.approx(-sum(x * np.log(x) for x in p.values()), abs=1e-5)
    divergence = sum(x * np.log(x / q[action]) for action, x in p.items())
    assert distribution.kl(distribution_of(other_logits, mask)).item() == pytest.approx(divergence, abs=1e-5)

    best = tuple(distribution.mode()[0].tolist())
    assert best == max((action for action in p if action[1] == best[1]), key=p.get)
    drawn, counts = distribution_of(logits, mask, 10_000).sample().unique(dim=0, return_counts=True)
    for action, count in zip(drawn.tolist(), counts.tolist(), strict=True):
        assert count / 10_000 == pytest.approx(p[tuple(action)], abs=0.02)

    every_action = np.array(list(itertools.product(*map(range, SPACE.nvec))))
    labels, is_legal = as_labels(SPACE.layout, np.tile(mask, (len(every_action), 1)), every_action)
    assert set(map(tuple, labels[is_legal].tolist())) == p.keys()


def test_random_actions_are_exactly_the_legal_pairs():
    moves = np.array([[0, 1, 0, 0], [0, 0, 0, 0], [1, 0, 0, 1]], bool)
    space = MultiDiscreteArray((), (3, 4), seed=0, masked_by={1: 0})
    assert {tuple(space.sample((moves.any(axis=1), moves))) for _ in range(60)} == {(0, 1), (2, 0), (2, 3)}


def test_a_mask_may_come_flat_or_as_tables_and_for_one_env_or_a_batch():
    space = MultiDiscreteArray((), (2, 2), masked_by={1: 0})  # every axis has one length, the hardest case
    flat = np.array([[1, 0, 0, 1, 0, 0], [1, 1, 1, 0, 1, 1]], bool)
    pieces = flat[:, :2]
    moves = flat[:, 2:].reshape(2, 2, 2)
    by_env = list(zip(pieces, moves, strict=True))
    for given in (flat, list(flat), (pieces, moves), by_env, list(zip(pieces.tolist(), moves.tolist(), strict=True))):
        assert np.array_equal(as_mask(given, space), flat)
    assert np.array_equal(as_mask(by_env[1], space), flat[1:])
    with pytest.raises(InputError, match=r"masked_by=\{1: 0\}\) needs \(6,\)"):
        as_mask((pieces[0], pieces[1]), space)


def test_each_cell_of_a_grid_has_its_own_tables():
    space = MultiDiscreteArray((2, 2), (2, 3), masked_by={1: 0})
    mask = th.zeros(1, 2, 2, 8, dtype=th.bool)
    mask[0, 0, 1, [1, 2, 7]] = True
    mask[0, 1, 0, [0, 3, 5]] = True
    actions = MaskedDistribution.from_dense(space, th.zeros(mask.shape), mask).sample()
    assert actions.tolist() == [[[[0, 0], [1, 2]], [[0, 1], [0, 0]]]]


def test_a_symmetry_moves_the_piece_and_its_place():
    mirror = Symmetry(options=[2, 1, 0, *range(14, 2, -1)])
    assert mirror.choices(Pieces.action_space.layout, np.array([[0, 1], [1, 3]])).tolist() == [[2, 2], [1, 0]]


def test_the_checker_plays_legal_pairs():
    report = check_env(Pieces(), steps=50)
    assert report.steps == 50
    assert not report.problems


def test_it_learns_a_place_for_each_piece_and_reloads_without_trust(tmp_path):
    settings = {"n_steps": 16, "batch_size": 128, "n_epochs": 3, "learning_rate": 1e-2, "seed": 0}
    MPPO("MlpPolicy", make_vec_env(Pieces, 8), **settings).learn(1500).save(tmp_path / "model")
    loaded = MPPO.load(tmp_path / "model", trusted=False)
    assert loaded.action_space == Pieces.action_space != MultiDiscreteArray((), (3, 4))
    assert share_right(loaded, Pieces()) == 1


@pytest.mark.parametrize("algorithm", [MPPG, MPPODNA, MPPOLSTM])
def test_the_rest_of_the_family_trains_on_legal_pairs(algorithm):
    model = algorithm("MlpPolicy", Pieces(), n_steps=16, batch_size=16, seed=0)
    before = model.policy.action_net.weight.clone()
    assert not model.learn(32).policy.action_net.weight[3:].equal(before[3:])


def test_the_exports_choose_the_same_pairs(tmp_path):
    settings = {"channels": 4, "blocks": 0, "head_width": 16, "points_at": "tiles"}
    model = MPPO("ResNetPolicy", Pieces(), policy_kwargs=settings, seed=0)
    assert_exports_agree(model, Pieces(), tmp_path, n_states=30)


def test_it_serves_a_game_with_a_teacher_and_a_pool():
    env = sb3_ext.make_vec_env("TwoStepNim-v0", 4, opponents={"self": 2, "pool": 1, "random": 1})
    model = MPPO("MlpPolicy", env, n_steps=16, batch_size=32, warm_start={"bot": "random", "steps": 32}, seed=0)
    assert model.learn(32).logger.name_to_value["train/cloning_loss"] < np.log(4)
    assert model.learn(64, reset_num_timesteps=False).logger.name_to_value["train/approx_kl"] < 0.01


def test_a_recording_keeps_the_layout_and_the_pairs(tmp_path):
    game = make_game("TwoStepNim-v0")
    game.reset(0, (None, None))
    seen = {name: values[0] for name, values in game.observe(np.arange(1)).items()}
    recording = Recording(written(tmp_path / "a.rec", "TwoStepNim-v0", [(0, seen, (1, 2))]))
    assert recording.layout == game.action_space.layout
    assert recording.tracks[0].chunk(0).actions.tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"masked_by": {1: 2}}, "earlier component that masks component 1"),
        ({"masked_by": {3: 0}}, "A component in masked_by"),
        ({"masked_by": [1, 0]}, r"like \{1: 0\}"),
        ({"masked_by": {1: 0, 2: 1}}, "Join the two"),
        ({"masked_by": {1: 0}, "depends_on": {1: (0, 1)}}, "Keep masked_by alone"),
        ({"masked_by": {1: 0}, "depends_on": {2: (1, 1)}}, "must not be dependent itself"),
    ],
)
def test_impossible_links_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        MultiDiscreteArray((), (3, 2, 2), **settings)
