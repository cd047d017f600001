"""Playing games, or playing an evaluation's again, with a `MatchRecord` at some of the tables."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from sb3_ext.algorithms.explaining import explainer_of
from sb3_ext.core.naming import Names
from sb3_ext.evaluation.contest import Contest, Venue
from sb3_ext.evaluation.matches import Origin
from sb3_ext.evaluation.pages.record import MatchRecord
from sb3_ext.policies.explainer import Scene
from sb3_ext.policies.explanation import Explanation
from sb3_ext.policies.lookahead import Lookahead
from sb3_ext.registry import load_model


class _Commentator:
    """Explains the decisions that a venue's agent is about to make."""

    def __init__(self, venue: Venue, checkpoint: str) -> None:
        self._venue = venue
        lookahead = venue.agent if isinstance(venue.agent, Lookahead) else None
        self._agent = venue.agent if lookahead is None else lookahead.agent
        model = load_model(checkpoint)  # an agent keeps no critic of its own
        model.policy.set_training_mode(False)
        explores = not self._agent.deterministic
        self._explainer = replace(explainer_of(model), actor=self._agent.actor, lookahead=lookahead, explores=explores)
        self.has_own_actions = self._agent.lens is not None and self._agent.lens.changes_actions

    def __call__(self, rows: list[int], memories: Sequence[Any]) -> dict[int, Explanation]:
        if not rows:
            return {}
        # A search draws its noise for the whole batch, so only the agent's own batch repeats it.
        if self._explainer.lookahead is not None:
            rows = np.flatnonzero(self._venue.is_counted).tolist()
        elif self._explainer.searches:
            rows = list(range(self._venue.arena.n_rows))
        game = self._venue.game
        seats = self._venue.arena.seats[rows]
        observation = game.observe(seats)
        scene = Scene(Names() if self.has_own_actions else game, observation, game, seats)
        seen, states = self._agent.inputs(observation, [memories[row] for row in rows])
        return dict(zip(rows, self._explainer(seen, states, scene), strict=True))


def _rows_of(record: MatchRecord) -> range:
    return range(record.rows.start, record.rows.stop)


def _decide(
    venue: Venue, commentator: _Commentator, records: Sequence[MatchRecord], memories: list[Any]
) -> tuple[np.ndarray, list[Any]]:
    """Returns the actions and the next memories, once each record that is due has its frame."""
    due = [record for record in records if record.is_due]
    explanations = commentator(list(chain.from_iterable(map(_rows_of, due))), memories)
    actions, memories = venue.act(memories)
    for record in due:
        played = [None if commentator.has_own_actions else np.asarray(actions[row]) for row in _rows_of(record)]
        record.add_frame([explanations[row] for row in _rows_of(record)], played)
    return actions, memories


def record_games(contest: Contest, wanted: Mapping[Origin, int]) -> Iterator[tuple[Origin, MatchRecord]]:
    """Each as it ends. All tables are played, since they share the agent's stream of chance.

    :param wanted: games with one `first_game` and `shares`, each with the ticks from one of its frames to the next
    """
    left = dict(wanted)
    first = next(iter(wanted))
    n_tables = len(first.shares)
    venue = Venue(contest, n_tables, first.first_game)
    arena = venue.arena
    in_play = [first._replace(table=table, number=0) for table in range(n_tables)]
    rows = [slice(table * venue.team_size, (table + 1) * venue.team_size) for table in range(n_tables)]
    records: dict[int, MatchRecord] = {}  # by table
    memories: list[Any] = [None] * arena.n_rows
    with closing(venue.env):
        commentator = _Commentator(venue, contest.model)
        venue.env.reset()
        while left:
            for table, origin in enumerate(in_play):
                if origin in left and table not in records:
                    records[table] = MatchRecord(arena, table, rows[table], left[origin])
            venue.count_only([share - origin.number for share, origin in zip(first.shares, in_play, strict=True)])
            actions, memories = _decide(venue, commentator, list(records.values()), memories)
            step = arena.step(actions)  # unlike the env's step, this leaves the last position to be drawn
            for record in records.values():
                record.add_step(step)
            for table in np.flatnonzero(step.dones[:: venue.team_size]).tolist():
                finished = records.pop(table, None)
                memories[rows[table]] = [None] * venue.team_size
                if "match" not in step.infos[rows[table].start]:  # cut short to stagger the tables
                    continue
                origin = in_play[table]
                in_play[table] = origin._replace(number=origin.number + 1)
                if finished is not None:
                    del left[origin]
                    yield origin, finished
            if left and step.dones.any():
                arena.restart(step)
