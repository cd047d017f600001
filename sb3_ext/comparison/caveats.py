"""What the runs lack, and what else would make their curves mislead."""

from collections.abc import Iterator, Sequence

from sb3_ext.comparison.curves import TRAINING_REWARD
from sb3_ext.comparison.groups import Group, StoredRun
from sb3_ext.comparison.settings import differences


def _names(runs: Sequence[StoredRun]) -> str:
    return ", ".join(run.name for run in runs)


def _of_records(runs: Sequence[StoredRun], metrics: Sequence[str]) -> Iterator[str]:
    if untimed := [run for run in runs if run.clock is None]:
        yield f"No CPU time is recorded for {_names(untimed)}. Shipped agents and runs from before 0.2.0 have none."
    if estimated := [run for run in untimed if TRAINING_REWARD in run.curves and TRAINING_REWARD in metrics]:
        yield f"{TRAINING_REWARD} comes from the monitor files, with estimated steps, for {_names(estimated)}."
    if not metrics:
        yield "None of the runs has recorded a reward, so there is no plot."
    for metric in metrics:
        if lacking := [run for run in runs if metric not in run.curves]:
            yield f"No {metric} is recorded for {_names(lacking)}."


def _of_curves(groups: Sequence[Group]) -> Iterator[str]:
    for group in groups:
        if len(group.runs) == 1:
            yield f"{group.label} has one run, so its curves have no interval."
    differing = differences([group.settings for group in groups])
    if any(name == "env" or "env_kwargs" in name.split(".") for name in differing):
        yield "The recipes differ in their env or its settings, so their curves may not measure the same thing."


def _of_seeds(groups: Sequence[Group]) -> Iterator[str]:
    for group in groups:
        seeds = [run.seed for run in group.runs if run.seed is not None]
        if len(set(seeds)) < len(seeds):
            yield f"Runs of {group.label} share a seed, so its intervals may be too narrow."
        steps = [run.steps for run in group.runs]
        if min(steps) < 0.9 * max(steps):  # the last rollout overshoots a little, and not always equally
            yield f"Runs of {group.label} have come unequally far, and its mean curves end with the shortest."


def caveats(groups: Sequence[Group], metrics: Sequence[str]) -> list[str]:
    found = list(_of_records([run for group in groups for run in group.runs], metrics))
    if len(groups) == 1:
        found.append("All the runs have one recipe, so there is none for it to play against.")
    if metrics:
        found += _of_curves(groups)
    return found + list(_of_seeds(groups))
