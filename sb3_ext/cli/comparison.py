"""`sb3-ext compare`."""

import itertools
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sb3_ext.cli.options import AsJson, EnvKwargs, GymPackages, JobCount, Seed, Untrusted, warn_of_no_effect
from sb3_ext.evaluation.jobs import Jobs
from sb3_ext.storage.trust import UntrustedError, distrusting
from sb3_ext.util.errors import InputError, check_choice

if TYPE_CHECKING:
    from sb3_ext.comparison.groups import Group
    from sb3_ext.evaluation.contest import Contest

_MOST_METRICS = 12


def _checked_metrics(named: Sequence[str] | None, groups: Sequence["Group"]) -> list[str]:
    from sb3_ext.comparison.curves import EVALUATION_REWARD, TRAINING_REWARD

    recorded = {metric for group in groups for run in group.runs for metric in run.curves}
    if not named:
        return [metric for metric in (EVALUATION_REWARD, TRAINING_REWARD) if metric in recorded]
    if not recorded:
        raise InputError("--metrics names curves, and none of these runs has recorded any.")
    if len(named) > _MOST_METRICS:
        raise InputError(f"--metrics takes at most {_MOST_METRICS} names.")
    for metric in named:
        check_choice("metric", metric, recorded)
    return list(dict.fromkeys(named))


def _meet(first: "Group", second: "Group", terms: "Contest", episodes: int, jobs: Jobs) -> dict[str, Any]:
    """Agents that cannot play each other, such as two of CartPole, still have curves to compare."""
    from sb3_ext.cli.comparison_report import head_to_head_row
    from sb3_ext.comparison.head_to_head import play_head_to_head

    try:
        return head_to_head_row(play_head_to_head(first, second, terms, episodes, jobs))
    except UntrustedError:
        raise
    except InputError as error:
        return {"first": first.label, "second": second.label, "not_played": str(error)}


def compare(
    runs: Annotated[list[str], typer.Argument(help="Runs' folders, or shipped agents' names.")],
    metrics: Annotated[
        list[str] | None,
        typer.Option(help="What to plot, by its name in the log.", show_default="evaluation and training reward"),
    ] = None,
    episodes: Annotated[int, typer.Option(min=0, help="Games for each pair of recipes; 0 for none.")] = 200,
    env: Annotated[str | None, typer.Option(help="The game that they meet in. By default, the first's.")] = None,
    seed: Seed = 0,
    env_kwargs: EnvKwargs = None,
    gym_packages: GymPackages = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="The plot to write.")] = Path("comparison.png"),
    as_json: AsJson = False,
    untrusted: Untrusted = False,
    jobs: JobCount = 1,
) -> None:
    """Group runs by recipe, plot their learning curves, and let their agents play each other.

    Example: sb3-ext compare logs/mppo/HexBattle-v0_* --episodes 400 -o comparison.png
    """
    from sb3_ext.cli import comparison_report, contests
    from sb3_ext.comparison.groups import read_groups
    from sb3_ext.comparison.plot import plot
    from sb3_ext.evaluation.contest import Contest

    check_choice("file type for the plot", output.suffix.lower(), (".png",))
    contests.check_terms(env, seed, episodes or 1)
    contests.check_output("-o", output)
    settings = contests.contest_settings(env_kwargs, {"opponents": "the list of runs"})
    if not episodes and (env or settings or seed):
        warn_of_no_effect("Any of --env, --env-kwargs and --seed", "--episodes 0 plays no game")
    terms = Contest("", "self", env, seed, env_kwargs=settings)
    processes = Jobs(jobs, gym_packages or [])
    with distrusting(untrusted):
        groups = read_groups(runs)
        metrics = _checked_metrics(metrics, groups)
        report = comparison_report.of_recipes(groups, metrics)
        if not as_json:
            comparison_report.print_recipes(report)
        if metrics:
            plot(groups, metrics, output)
            print(f"Wrote {output}", file=sys.stderr)

        meetings = []
        for first, second in itertools.combinations(groups, 2) if episodes else ():
            meetings.append(_meet(first, second, terms, episodes, processes))
            if not as_json:
                comparison_report.print_head_to_head(meetings[-1])
    if as_json:
        print(json.dumps(report | {"head_to_head": meetings}, indent=2))
    if (env or settings) and any("not_played" in meeting for meeting in meetings):
        raise InputError("Some games could not be played under this --env or --env-kwargs.")
