"""Results as text and as a plot. Each pair of figures is the player's, then the opponent's."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, median
from typing import Any

from sb3_ext.cli.tables import outcome_line
from sb3_ext.evaluation.scores import mean_interval
from scripts.lux_ladder.economy import FIGURES

Result = dict[str, Any]

_SIDES = ("own", "enemy")
_ROW_TURNS = 100


def _short(value: float) -> str:
    if value >= 1e6:
        return f"{value / 1e6:.1f}M"
    if value >= 1e4:
        return f"{value / 1e3:.0f}k"
    if value >= 1e3:
        return f"{value / 1e3:.1f}k"
    if value >= 10:
        return f"{value:.0f}"
    return f"{round(value, 1):g}"


def _finished(results: Sequence[Result]) -> list[Result]:
    return [result for result in results if result["outcome"] != "forfeit"]


def _places(results: Sequence[Result], turn: int) -> list[tuple[Result, int]]:
    """The games that were sampled at this turn, each with that sample's index."""
    return [(game, game["own"]["turns"].index(turn)) for game in results if turn in game["own"]["turns"]]


def _mean(places: Sequence[tuple[Result, int]], side: str, name: str) -> float:
    return fmean(game[side][name][index] for game, index in places)


def economy_table(results: Sequence[Result]) -> str:
    """A row's figures are the means over the games that lasted until its turn. The last row is each game's end."""
    last_turn = max(game["own"]["turns"][-1] for game in results)
    moments = {str(turn): _places(results, turn) for turn in range(_ROW_TURNS, last_turn, _ROW_TURNS)}
    moments["end"] = [(game, -1) for game in results]
    rows = [["turn", "games", *FIGURES.values()]]
    for label, places in moments.items():
        pairs = ("/".join(_short(_mean(places, side, name)) for side in _SIDES) for name in FIGURES)
        rows.append([label, str(len(places)), *pairs])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.rjust, row, widths)) for row in rows)


def game_line(result: Result) -> str:
    own = result["own"]
    heading = f"{result['opponent']}, seed {result['seed']}, as player_{result['side']}"
    ending = result["forfeit"] or f"lichen {own['lichen'][-1]:,} to {result['enemy']['lichen'][-1]:,}"
    return f"{heading}: {result['outcome']} at turn {own['turns'][-1]}; {ending}"


def _site(site: dict[str, Any]) -> str:
    place = f"({site['x']}, {site['y']})"
    return place if site["died"] is None else f"{place} died at {site['died']}"


def game_report(result: Result) -> str:
    sites = (f"{side.capitalize()} factories: {', '.join(map(_site, result[side]['sites']))}" for side in _SIDES)
    return "\n".join([game_line(result), *sites, economy_table([result]), ""])


def _deaths_line(results: Sequence[Result], side: str) -> str:
    sites = [site for game in results for site in game[side]["sites"]]
    turns = [site["died"] for site in sites if site["died"] is not None]
    line = f"{side.capitalize()} factories that died: {len(turns)} of {len(sites)}"
    if turns:
        line += f", at turns {min(turns)} to {max(turns)} (median {median(turns):.0f})"
    n_wiped_out = sum(game[side]["factories"][-1] == 0 for game in results)
    return f"{line}; all of them in {n_wiped_out} games"


def summary(results: Sequence[Result]) -> str:
    """Of one pairing's games. A forfeited game counts in no rate and no mean."""
    heading = f"{results[0]['player']} against {results[0]['opponent']}"
    games = _finished(results)
    if not games:
        return f"{heading}: every game was forfeited ({len(results)} played). {results[0]['forfeit']}"
    counts = Counter(result["outcome"] for result in results)
    row = {"wins": counts["win"], "draws": counts["draw"], "losses": counts["loss"], "forfeits": counts["forfeit"]}
    by_side = []
    for side in range(2):
        outcomes = [game["outcome"] for game in games if game["side"] == side]
        by_side.append(f"{outcomes.count('win')} of {len(outcomes)} as player_{side}")
    leads = [game["own"]["lichen"][-1] - game["enemy"]["lichen"][-1] for game in games]
    lead = f"lichen lead {fmean(leads):,.0f}"
    if ends := mean_interval(leads):
        lead += f" ({ends[0]:,.0f} to {ends[1]:,.0f})"
    lines = [f"{heading}: {outcome_line([row])}", f"Won {' and '.join(by_side)}; {lead}"]
    lines += [_deaths_line(games, side) for side in _SIDES]
    return "\n".join([*lines, economy_table(games), ""])


def plot(pairings: Sequence[Sequence[Result]], path: Path) -> None:
    """A panel for each figure and a colour for each opponent, whose own lines are dashed."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(20, 10), layout="constrained")
    *panels, legend = [figure.add_subplot(3, 5, number + 1) for number in range(len(FIGURES) + 1)]
    for panel, name in zip(panels, FIGURES, strict=True):
        panel.set(title=name.replace("_", " "), xlabel="turn")
        for colour, games in enumerate(filter(None, map(_finished, pairings))):
            turns = max((game["own"]["turns"] for game in games), key=len)
            opponent = games[0]["opponent"]
            for side, style, label in (("own", "-", f"against {opponent}"), ("enemy", "--", opponent)):
                means = [_mean(_places(games, turn), side, name) for turn in turns]
                panel.plot(turns, means, style, color=f"C{colour}", label=label.replace("$", r"\$"))
    legend.axis("off")
    legend.legend(*panels[0].get_legend_handles_labels(), loc="center left")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)
