"""`sb3-ext maps`: armies for the hex battle."""

from pathlib import Path
from typing import Annotated

import typer

from sb3_ext.util.errors import InputError, as_count, as_number

app = typer.Typer(
    help="Generate, measure and rebalance the hex battle's armies.\n\nExample: sb3-ext maps generate armies.json",
    no_args_is_help=True,
)

Map = Annotated[str, typer.Argument(metavar="MAP", help="A map's file, or a bundled map's name.")]
Seed = Annotated[int, typer.Option(min=0)]
_BATTLES_AN_ARMY = 20
_FEWEST_AN_ARMY = 3
_MOST_ROUNDS = 30


@app.command()
def generate(
    output: Annotated[Path, typer.Argument(help="The file to write.")],
    armies: int = 4096,
    value: Annotated[int, typer.Option(help="Each army's strength, in AI value.")] = 100_000,
    min_stacks: int = 1,
    max_stacks: int = 7,
    seed: Seed = 0,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Write a map of random armies of equal value.

    Example: sb3-ext maps generate armies.json --armies 64 --value 300000 --min-stacks 3 --max-stacks 3
    """
    from sb3_ext.games.hexbattle.armies import generate as generate_armies
    from sb3_ext.games.hexbattle.maps import save_map

    if output.exists() and not force:
        raise InputError(f"{output} exists. Pass --force to replace it.")
    save_map(output, generate_armies(armies, value, min_stacks, max_stacks, seed))
    print(f"Wrote {armies:,} armies to {output}")


@app.command()
def measure(
    name: Map,
    battles: Annotated[int, typer.Option(help="How many the file should hold with this seed.")] = 30_000,
    db: Annotated[Path | None, typer.Option(help="The SQLite file.", show_default="MAP.db, here")] = None,
    seed: Seed = 0,
) -> None:
    """Let `stupid` play itself, and record who wins. Run it again to go on, or several times at once.

    Example: sb3-ext maps measure armies.json --battles 30000 --db armies.db
    """
    from sb3_ext.games.hexbattle import maps, measuring

    stem, armies = maps.load_map(name)
    db = db or Path(f"{stem}.db")
    results = measuring.measure(armies, battles, seed, db)
    print(f"{db} holds {results.games.sum() / 2:,.0f} battles.")
    raw = results.rates.std(ddof=1)
    print(f"The armies' win rates spread by {raw:.3f}, or {results.spread:.3f} net of sampling noise.")


@app.command()
def rebalance(
    name: Map,
    output: Annotated[Path | None, typer.Option("--output", "-o", show_default="MAP-balanced.json, here")] = None,
    target_spread: Annotated[
        float | None, typer.Option(help="Repeat until win rates, net of noise, have this standard deviation.")
    ] = None,
    rounds: Annotated[
        int | None, typer.Option(min=1, max=1000, show_default=f"1, or {_MOST_ROUNDS} at most with a target")
    ] = None,
    battles: Annotated[int | None, typer.Option(help="In each round.", show_default="20 for each army")] = None,
    db: Annotated[Path | None, typer.Option(help="Results of `measure`, read for the first round.")] = None,
    seed: Seed = 0,
    force: Annotated[bool, typer.Option("--force", help="Replace the output if it exists.")] = False,
) -> None:
    """Grow the armies that lose and shrink those that win. Writes the map, and a plot of before and after beside it.

    Example: sb3-ext maps rebalance armies.json -o balanced.json --target-spread 0.12
    """
    import numpy as np

    from sb3_ext.games.hexbattle import maps, measuring, rebalancing

    stem, armies = maps.load_map(name)
    target = -1 if target_spread is None else as_number("--target-spread", target_spread, 0, 1)
    output = output or Path(f"{stem}-balanced.json")
    if output.suffix != ".json":
        raise InputError(f"A map's file must end in .json, unlike {output}.")
    if db is not None and not db.is_file():
        raise InputError(f"There are no results at {db}. Run sb3-ext maps measure first, or leave --db out.")
    plot = output.with_suffix(".png")
    replaces = output.exists()
    if not force and (taken := next((each for each in (output, plot) if each.exists()), None)):
        raise InputError(f"{taken} exists. Pass --force to replace it.")
    output.parent.mkdir(parents=True, exist_ok=True)
    battles = _BATTLES_AN_ARMY * len(armies) if battles is None else battles
    as_count(f"--battles, for {len(armies):,} armies,", battles, _FEWEST_AN_ARMY * len(armies))
    before = results = measuring.measure(armies, battles, seed) if db is None else measuring.measure(armies, 0, 0, db)
    print(f"Spread before: {before.spread:.3f}", flush=True)
    if rounds is None:
        rounds = 1 if target_spread is None else _MOST_ROUNDS
    rng = np.random.default_rng(seed)
    for number in range(1, rounds + 1):
        if results.spread <= target:
            break
        armies = rebalancing.rebalance(armies, results, rng)
        results = measuring.measure(armies, battles, int(rng.integers(2**53)))  # fresh battles
        print(f"After round {number}: {results.spread:.3f}", flush=True)
    has_missed = target_spread is not None and not results.spread <= target
    if has_missed and replaces:
        raise InputError(f"The spread is still above {target}, so {output} is left as it was. Try more --battles.")
    rebalancing.plot(before, results, plot)
    maps.save_map(output, armies)
    print(f"Wrote {output} and {plot}")
    if has_missed:
        raise InputError(f"The spread is still above {target}. Rebalance {output} again, with more --battles.")
