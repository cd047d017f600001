"""A run's champion: its start, until a later checkpoint has beaten that and every champion since."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from sb3_ext.core.randomness import random_streams_kept
from sb3_ext.evaluation.contest import Contest
from sb3_ext.evaluation.matches import MAX_EPISODES, play_round
from sb3_ext.evaluation.sequential import SequentialTest, Verdict
from sb3_ext.registry import VALIDATION_SEEDS
from sb3_ext.storage.checkpoints import CHAMPION_FILE
from sb3_ext.util.errors import InputError, as_count, as_number, check_keys, keywords_of
from sb3_ext.util.files import copy_file, remove_drafts
from sb3_ext.util.signals import StopRequest

_ALL_CHAMPIONS = "champions"
_ROUND = 16  # games between looks at the score. It is even, so that each player has each side equally often.


@dataclass(frozen=True)
class ChampionSettings:
    freq: int = 0  # steps between challenges; the run's last weights always make one
    margin: float = 0.1
    alpha: float = 0.05
    beta: float = 0.1
    max_games: int = 400  # against each champion

    @classmethod
    def parse(cls, spec: Any) -> "ChampionSettings | None":
        if spec is None or spec is False:
            return None
        if spec is True:
            return cls()
        check_keys("champion setting", spec, keywords_of(cls))
        given = vars(cls()) | dict(spec)
        settings = cls(
            freq=as_count("champion's freq", given["freq"], 0),
            margin=as_number("champion's margin", given["margin"], 0.001, 0.499),
            alpha=as_number("champion's alpha", given["alpha"], 1e-9, 0.5),
            beta=as_number("champion's beta", given["beta"], 1e-9, 0.5),
            max_games=as_count("champion's max_games", given["max_games"], _ROUND, MAX_EPISODES),
        )
        if not settings.test.judge([[1] * settings.n_rounds * _ROUND]).is_stronger:
            raise InputError("Even winning all of champion's max_games would not tell. Raise it, margin or alpha.")
        return settings

    @property
    def test(self) -> SequentialTest:
        return SequentialTest(self.margin, self.alpha, self.beta)

    @property
    def n_rounds(self) -> int:
        return self.max_games // _ROUND


class ChampionCallback(BaseCallback):
    """Its whole state is the files in the run's folder, so a run that is resumed has lost nothing."""

    def __init__(self, settings: ChampionSettings, run_dir: Path, seed: int, stop: StopRequest) -> None:
        super().__init__()
        self.settings = settings
        self.file = run_dir / CHAMPION_FILE
        self._folder = run_dir / _ALL_CHAMPIONS
        self._seed = seed
        self._stop = stop
        self._judged_at = 0  # the step of the latest weights that need no challenge

    def champions(self) -> list[Path]:
        """Oldest first."""
        return sorted(self._folder.glob("champion_[0-9]*_[0-9]*_steps.zip"), key=lambda x: int(x.name.split("_")[1]))

    def _on_training_start(self) -> None:
        self._judged_at = self.model.num_timesteps
        remove_drafts(self._folder)
        if champions := self.champions():  # a kill may have come between the two files of `_crown`
            copy_file(champions[-1], self.file)

    def _on_rollout_start(self) -> None:
        freq = self.settings.freq
        self._review(is_due=freq > 0 and self.model.num_timesteps // freq > self._judged_at // freq)

    def _on_step(self) -> bool:
        return True

    def _on_training_end(self) -> None:
        self._review(is_due=self.model.num_timesteps > self._judged_at)

    def _review(self, is_due: bool) -> None:
        if getattr(self.model, "is_cloning", False):
            return
        if not self.file.is_file():
            self._crown()
        elif is_due and not getattr(self.model, "is_warming_critic", False):
            self._challenge()

    def _crown(self) -> None:
        self._judged_at = self.model.num_timesteps
        path = self._folder / f"champion_{len(self.champions()) + 1}_{self._judged_at}_steps.zip"
        self.model.save(path)
        copy_file(path, self.file)
        self.logger.record("champion/step", self._judged_at)

    def _challenge(self) -> None:
        self._judged_at = self.model.num_timesteps
        with tempfile.TemporaryDirectory() as folder, random_streams_kept():
            challenger = Path(folder, "challenger.zip")
            self.model.save(challenger)
            # The newest is the likeliest to end it.
            beats_all = all(self._duel(challenger, champion).is_stronger for champion in reversed(self.champions()))
        if beats_all:
            self._crown()

    def _duel(self, challenger: Path, champion: Path) -> Verdict:
        number = int(champion.name.split("_")[1])
        seed = int(np.random.SeedSequence([self._seed, self._judged_at, number]).generate_state(1)[0])
        contest = Contest(str(challenger), str(champion), seed=seed, first_seed=VALIDATION_SEEDS)
        verdict = self.settings.test.judge(self._rounds(contest))
        if self.model.verbose:
            score = f"{verdict.wins} wins, {verdict.draws} draws, {verdict.losses} losses"
            result = "stronger" if verdict.is_stronger else "not shown to be stronger"
            print(f"Step {self._judged_at} against {champion.name}: {score}; {result}")
        return verdict

    def _rounds(self, contest: Contest) -> Iterator[list[int]]:
        contest = contest.resolved()
        for index in range(self.settings.n_rounds):
            if self._stop.is_made:
                return
            yield play_round(contest, _ROUND, index)
