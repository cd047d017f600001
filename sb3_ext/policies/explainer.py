"""From an actor's outputs, and any search, to an `Explanation` in a game's words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch as th

from sb3_ext.core.distributions import FLOOR, without_nans
from sb3_ext.core.layout import has_decision
from sb3_ext.core.naming import Action, Decider, Names
from sb3_ext.core.packing import STATE, Packed
from sb3_ext.core.preprocessing import Observation
from sb3_ext.core.randomness import random_streams_kept
from sb3_ext.policies.actor import Actor
from sb3_ext.policies.actor_critic import Critic
from sb3_ext.policies.choices import choices_in
from sb3_ext.policies.explanation import Explanation, Option, UnitChoice
from sb3_ext.policies.lookahead import Lookahead
from sb3_ext.policies.planning import Planner
from sb3_ext.policies.quantile import QuantileNetwork, best_legal
from sb3_ext.search.findings import Finding

if TYPE_CHECKING:
    from sb3_ext.games.game import Game


class Scene(NamedTuple):
    """Where a batch of B decisions comes from, as far as that is known."""

    names: Names
    observation: Observation  # the entries [B, ...] that are known as the game gave them
    game: "Game | None" = None  # if it is now at these decisions
    seats: np.ndarray | None = None  # [B] in that game

    def decider(self, row: int, cell: tuple[int, ...] = (), component: int = 0) -> Decider:
        observation = {name: values[row] for name, values in self.observation.items()}
        seat = None if self.seats is None else int(self.seats[row])
        return Decider(cell, component, observation, seat, is_current=self.game is not None)


class _Appraisal(NamedTuple):
    """Of B decisions with N acting cells. Values are in the network's own unit."""

    logits: th.Tensor  # [N, M]
    values: th.Tensor  # [B]
    action_values: th.Tensor | None = None  # [B, M]


class _Searched(NamedTuple):
    finding: Finding  # in the env's rewards
    line: tuple[str, ...]


def unit_name(names: Names, decider: Decider, n_choices: int) -> str:
    """Empty for a seat's only choice, unless the game names that.

    :param n_choices: how many its cell has
    """
    if (name := names.name_unit(decider)) is not None:
        return str(name)
    place = [f"cell {decider.cell}"] if decider.cell else []
    if n_choices > 1:
        place.append(f"component {decider.component}")
    return ", ".join(place)


def _with_search(option: Option, finding: Finding) -> Option:
    assert isinstance(option.action, int)
    value = finding.action_values.get(option.action)
    return Option(option.name, option.action, option.probability, value, finding.visits.get(option.action, 0))


def _searched_choice(choice: UnitChoice, finding: Finding) -> UnitChoice:
    options = [_with_search(option, finding) for option in choice.options]
    options.sort(key=lambda option: (option.action == finding.line[0].action, option.visits), reverse=True)
    return UnitChoice(choice.name, choice.cell, tuple(options))


@dataclass(frozen=True)
class Explainer:
    """It moves no stream of random numbers, so play that follows it goes as it would have gone.

    :param reward_std: the unit of the network's values, or None if they were never trained
    :param critic: where the values come from a network of their own
    :param lookahead: for a search in the game's forward model
    :param explores: whether a search adds the noise that it plays with when it samples
    """

    actor: Actor
    reward_std: float | None
    critic: Critic | None = None
    lookahead: Lookahead | None = None
    explores: bool = False

    @property
    def searches(self) -> bool:
        return self.lookahead is not None or (isinstance(self.actor, Planner) and self.actor.search.n_simulations > 0)

    @th.no_grad()
    def __call__(self, observation: Observation, states: np.ndarray | None, scene: Scene) -> list[Explanation]:
        """For a batch as the actor reads it, with its recurrent states [B, *state_shape] if it has any."""
        explanations = [Explanation()] * len(observation["mask"])
        rows = np.flatnonzero(has_decision(observation["mask"]))
        if not len(rows):
            return explanations
        batch = self.actor.pack({name: values[rows] for name, values in observation.items()})
        if states is not None:
            batch = batch.with_rows({STATE: th.from_numpy(states[rows])})
        with random_streams_kept():
            searches = self._search(batch, scene, rows)
            appraisal = self._appraise(batch)
        choices = self._choices(batch, appraisal, scene, rows, grid=observation["mask"].shape[1:-1])
        for row, units, value in zip(rows.tolist(), choices, appraisal.values.tolist(), strict=True):
            value = None if self.reward_std is None else value * self.reward_std
            if row in searches:
                finding, line = searches[row]
                explanations[row] = Explanation((_searched_choice(units[0], finding),), value, finding.value, line)
            else:
                explanations[row] = Explanation(tuple(units), value)
        return explanations

    def _appraise(self, batch: Packed) -> _Appraisal:
        if isinstance(self.actor, QuantileNetwork):
            quantiles = without_nans(self.actor(batch)).cpu()
            best = best_legal(quantiles, batch.per_cell["mask"])[:, None]
            means = quantiles.mean(dim=1)
            return _Appraisal(th.full_like(means, FLOOR).scatter(1, best, 0), means.gather(1, best)[:, 0], means)
        if isinstance(self.actor, Planner):
            estimate = self.actor.estimate(self.actor.represent(batch))
            return _Appraisal(estimate.logits, estimate.values)
        distribution, values, _ = self.actor(batch)
        return _Appraisal(distribution.logits, (values if self.critic is None else self.critic(batch)).seats)

    def _choices(
        self, batch: Packed, appraisal: _Appraisal, scene: Scene, rows: np.ndarray, grid: Sequence[int]
    ) -> list[list[UnitChoice]]:
        """Those of each decision."""
        by_decision: list[list[UnitChoice]] = [[] for _ in rows]
        all_logits = without_nans(appraisal.logits.float()).cpu().numpy()
        cells = zip(batch.rows.tolist(), batch.per_cell["cell"].tolist(), batch.per_cell["mask"].numpy(), strict=True)
        for (index, flat_cell, mask), logits in zip(cells, all_logits, strict=True):
            cell = divmod(flat_cell, grid[1]) if grid else ()
            values = None if appraisal.action_values is None else appraisal.action_values[index].tolist()
            choices = list(choices_in(self.actor.layout, mask, logits))
            for component, chances in choices:
                decider = scene.decider(rows[index], cell, component)
                options = self._options(scene.names, decider, chances, values)
                name = unit_name(scene.names, decider, len(choices)) or "agent"
                by_decision[index].append(UnitChoice(name, cell, options))
        return by_decision

    def _options(
        self, names: Names, decider: Decider, chances: dict[Action, float], values: list[float] | None
    ) -> tuple[Option, ...]:
        options = []
        for action, probability in chances.items():
            first = action[0] or 0
            value = None if values is None else values[first] * (self.reward_std or 1)
            name = str(names.name_action(decider, action))
            options.append(Option(name, first if len(action) == 1 else action, probability, value))
        return tuple(sorted(options, key=lambda option: (option.probability, option.value or 0), reverse=True))

    def _search(self, batch: Packed, scene: Scene, rows: np.ndarray) -> dict[int, _Searched]:
        """By row."""
        if self.lookahead is not None:
            assert scene.game is not None and scene.seats is not None
            results = self.lookahead.examine(scene.game, scene.seats[rows], self.explores)
            return {row: _Searched(*result) for row, result in zip(rows.tolist(), results, strict=True)}
        if not (isinstance(self.actor, Planner) and self.searches):
            return {}
        searches = {}
        for row, finding in zip(rows.tolist(), self.actor.examine(batch, self.explores), strict=True):
            now = scene.decider(row)
            imagined = now._replace(observation={}, is_current=False)
            line = tuple(scene.names.name_action(imagined if node else now, (action,)) for node, action in finding.line)
            searches[row] = _Searched(finding.scaled(self.reward_std or 1), line)
        return searches
