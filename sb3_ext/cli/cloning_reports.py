"""What `record` and `clone` print."""

from pathlib import Path
from typing import Any

from sb3_ext.cli.tables import print_table
from sb3_ext.runs.recording import Summary

_MOST_REASONS = 10


def recording_report(path: Path, summary: Summary) -> dict[str, Any]:
    sides = {(number, track["side"]) for number, game in enumerate(summary.games) for track in game["tracks"]}
    winners = [summary.games[number]["winner"] for number, _ in sides]
    n_wins = sum(summary.games[number]["winner"] == side for number, side in sides)
    tracks = [track for game in summary.games for track in game["tracks"]]
    expressed = summary.expressed
    total = expressed.total
    return {
        "recording": str(path),
        "bytes": path.stat().st_size,
        "games": len(summary.games),
        "distinct_games": len({game["digest"] for game in summary.games}),
        "wins": n_wins,
        "draws": winners.count(None),
        "losses": len(sides) - n_wins - winners.count(None),
        "decisions": sum(track["decisions"] for track in tracks),
        "actions": total,
        "not_expressed": 1 - expressed.exact / total,
        "other_amount": expressed.other_amount / total,
        "masked": {kind: count / total for kind, count in expressed.masked.most_common()},
        "left_out": dict(summary.left_out.most_common()),
    }


def recording_text(report: dict[str, Any]) -> str:
    games = "1 game" if report["games"] == 1 else f"{report['games']:,} games"
    lines = [
        f"Wrote {report['recording']}: {games}, {report['decisions']:,} decisions, {report['bytes'] / 1e6:,.2f} MB.",
        f"The recorded sides won {report['wins']:,}, drew {report['draws']:,} and lost {report['losses']:,}.",
    ]
    if report["distinct_games"] < report["games"]:
        lines.append(f"Only {report['distinct_games']:,} of the games differ. --noise gives a player more to meet.")
    if report["not_expressed"]:
        lines.append(
            f"The action space cannot express {report['not_expressed']:.1%} of the {report['actions']:,} actions:"
        )
    if report["other_amount"]:
        lines.append(f"  {report['other_amount']:.1%} move a smaller amount than ours would, and are learned as ours.")
    if masked := report["masked"]:
        kinds = ", ".join(f"{kind} {share:.2%}" for kind, share in masked.items())
        lines.append(f"  {sum(masked.values()):.1%} are forbidden by the mask, and are not learned ({kinds}).")
    reasons = list(report["left_out"].items())
    lines += [f"Left out {count:,}: {reason}." for reason, count in reasons[:_MOST_REASONS]]
    if others := sum(count for _, count in reasons[_MOST_REASONS:]):
        lines.append(f"Left out {others:,} more; --json lists the reasons.")
    return "\n".join(lines)


def _row(name: str, figures: dict[str, Any]) -> list[str]:
    shares = (f"{figures[key]:.1%}" for key in ("accuracy", "commonest_legal", "repeat_last"))
    value = "" if figures["value_r2"] is None else f"{figures['value_r2']:.2f}"
    return [name, f"{figures['games']:,}", f"{figures['actions']:,}", *shares, value]


def print_clone(report: dict[str, Any]) -> None:
    if (scores := report["held_out"]) is None:
        print("No game was held out, so there is no accuracy to report.")
    else:
        maps = scores["maps"] if len(scores["maps"]) > 1 else {}
        rows = [_row(name, figures) for name, figures in (*maps.items(), ("all", scores))]
        header = ("map", "games", "actions", "clone", "commonest", "repeat", "value R²")
        print_table("Accuracy on held-out games", header, rows)
    print(f"Wrote {report['checkpoint']} after {report['steps']:,} steps. The run's folder is {report['run']}.")
