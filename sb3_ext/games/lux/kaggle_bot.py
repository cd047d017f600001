"""A competition bot in its own process, under the competition's protocol and clock."""

import time
from typing import Any

from sb3_ext.games.lux import official
from sb3_ext.games.lux.early_game import first_turn
from sb3_ext.games.lux.rules import score
from sb3_ext.games.lux.state import Match
from sb3_ext.games.program import Program, ProgramFailed

# The competition's clock: time beyond a turn's allowance comes out of one reserve for the match.
TURN_SECONDS = 3.0
RESERVE_SECONDS = 60.0
_LONGEST_REASON = 300  # a reason may quote the bot's answer


class KaggleBot:
    """Plays one side of one match."""

    def __init__(
        self, path: str, side: int, turn_seconds: float = TURN_SECONDS, reserve_seconds: float = RESERVE_SECONDS
    ) -> None:
        self._path = path
        self._side = side
        self._turn_seconds = turn_seconds
        self._reserve_seconds = reserve_seconds
        self._previous: dict[str, Any] | None = None
        self._program = Program(path)
        #: Why it has forfeited, if it has.
        self.failure: str | None = None

    def act(self, match: Match) -> Any:
        """The bot's official action, or None, which forfeits."""
        if self.failure is not None:
            return None
        obs = official.write_observation(match)
        message = {
            "obs": obs if self._previous is None else official.board_changes(obs, self._previous),
            "step": int(match.turn - first_turn(match)),
            "remainingOverageTime": self._reserve_seconds,
            "player": official.PLAYERS[self._side],
            "reward": float(score(match, self._side)),
            "info": {"env_cfg": official.write_config(match)} if self._previous is None else {},
        }
        self._previous = obs
        question = official.to_json(message)
        started = time.monotonic()
        try:
            action = self._program.ask(question, self._turn_seconds + self._reserve_seconds)
        except ProgramFailed as failure:
            self.forfeit(str(failure))
            return None
        overage = max(time.monotonic() - started - self._turn_seconds, 0)
        self._reserve_seconds = max(self._reserve_seconds - overage, 0)
        return action

    def forfeit(self, reason: str) -> None:
        if self.failure is not None:
            return
        self.failure = f"{self._path} forfeits: {reason[:_LONGEST_REASON]}."
        if last_words := self._program.last_words():
            self.failure += f"\nIts error output ended with:\n{last_words}"

    def close(self) -> None:
        self._program.close()
