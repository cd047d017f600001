import codecs
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from sb3_ext import InputError
from sb3_ext.games.hexbattle import armies, maps, measuring
from sb3_ext.games.hexbattle.state import CREATURES

SMALL = armies.generate(16, 50_000, 2, 4, seed=0)
TEXT = '{"format_version": 1, "armies": [\n[["Pikeman", 20]],\n[["Titan", 1], ["Dwarf", 3]]\n]}\n'


def rows(path):
    with closing(sqlite3.connect(path)) as database:
        return database.execute("SELECT lhero, rhero, wins, games FROM stats ORDER BY 1, 2").fetchall()


@pytest.mark.parametrize(("value", "fewest", "most"), [(100_000, 1, 7), (20_000, 3, 3), (300_000, 7, 7)])
def test_generated_armies_keep_to_the_recipe(value, fewest, most):
    made = armies.generate(60, value, fewest, most, seed=1)
    assert np.array_equal(made, armies.generate(60, value, fewest, most, seed=1))
    assert abs(armies.values_of(made) / value - 1).max() <= 0.01
    for kinds, counts in (army[army[:, 1] > 0].T for army in made):
        assert fewest <= len(kinds) == len(set(kinds)) <= most
        assert counts.max() <= 1023
        assert CREATURES["value"][kinds].min() <= 100


def test_the_bundled_maps():
    sizes = {name: len(maps.load_map(name).armies) for name in maps.BUNDLED}
    assert sizes == {"train": 4096, "3stack-20K": 64, "3stack-300K": 64, "7stack-300K": 64}


def test_a_map_reads_the_same_however_it_was_saved(tmp_path):
    (path := tmp_path / "mes armées.json").write_bytes(codecs.BOM_UTF8 + TEXT.replace("\n", "\r\n").encode())
    maps.save_map(path, maps.load_map(path).armies)
    assert path.read_text() == TEXT


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Titan", "Titans", "army 2: Unknown creature 'Titans'. Did you mean 'Titan'"),
        ("20", "2000", "between 1 and 1023"),
        ('[["Pikeman", 20]]', '["Pikeman", 20]', "army 1: An army is"),
        ('version": 1', 'version": 2', "newer"),
        ("]}", "", "not JSON.*line"),
    ],
)
def test_a_mistake_in_a_map_is_named(old, new, message, tmp_path):
    (tmp_path / "map.json").write_text(TEXT.replace(old, new))
    with pytest.raises(InputError, match=message):
        maps.load_map(tmp_path / "map.json")


@pytest.mark.slow
def test_interrupted_and_shared_measurements_equal_one_whole_run(tmp_path, monkeypatch):
    monkeypatch.setattr(measuring, "BATCH", 50)
    assert measuring.measure(SMALL, 320, 0, tmp_path / "whole.db").games.tolist() == [40] * 16
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: measuring.measure(SMALL, 320, 0, tmp_path / "shared.db"), range(3)))

    measuring.measure(SMALL, 70, 0, tmp_path / "stopped.db")
    with monkeypatch.context() as patch, pytest.raises(InputError):
        patch.setattr(measuring, "_ADD", "INSERT INTO nowhere VALUES (?, ?, ?)")  # after its batch has been claimed
        measuring.measure(SMALL, 320, 0, tmp_path / "stopped.db")
    measuring.measure(SMALL, 320, 0, tmp_path / "stopped.db")
    assert rows(tmp_path / "whole.db") == rows(tmp_path / "shared.db") == rows(tmp_path / "stopped.db")


def test_results_of_other_armies_formats_or_programs_are_refused(tmp_path):
    measuring.measure(SMALL, 8, 0, path := tmp_path / "results.db")
    with pytest.raises(InputError, match="other armies"):
        measuring.measure(SMALL[::-1], 8, 0, path)
    for version, message in ((2, "newer format"), (0, "another program's")):
        with closing(sqlite3.connect(path)) as database:
            database.execute(f"PRAGMA user_version = {version}")
        with pytest.raises(InputError, match=message):
            measuring.measure(SMALL, 8, 0, path)


def test_the_spread_is_net_of_sampling_noise():
    rng, games = np.random.default_rng(0), np.full(20_000, 10)
    for true_spread in (0, 0.1):
        results = measuring.Results(rng.binomial(games, 0.5 + true_spread * rng.choice([-1, 1], len(games))), games)
        assert results.rates.std() > 0.15
        assert results.spread == pytest.approx(true_spread, abs=0.02)


@pytest.mark.slow
def test_the_commands_halve_the_spread_and_a_failed_run_overwrites_nothing(run, tmp_path):
    run("maps", "generate", "a.json", "--armies", 24, "--min-stacks", 3, "--max-stacks", 3)
    first = (tmp_path / "a.json").read_bytes()
    assert "--force" in run("maps", "generate", "a.json")
    assert "No army" in run("maps", "generate", "a.json", "--force", "--value", 5)
    assert (tmp_path / "a.json").read_bytes() == first
    assert "1,000 battles" in run("maps", "measure", "a.json", "--battles", 1000)
    assert "Wrote b.json" in run(
        "maps", "rebalance", "a.json", "-o", "b.json", "--db", "a.db", "--target-spread", 0.09, "--battles", 1000
    )
    before, after = (
        measuring.measure(maps.load_map(tmp_path / f"{name}.json").armies, 2000, 99).spread for name in "ab"
    )
    assert after < before / 2
    assert (tmp_path / "b.png").is_file()


def test_rebalancing_spares_what_is_there(run, tmp_path):
    run("maps", "generate", "a.json", "--armies", 16)
    run("maps", "measure", "a.json", "--battles", 100, "--seed", 3)
    before = [(tmp_path / name).read_bytes() for name in ("a.json", "a.db")]
    command = ("maps", "rebalance", "a.json", "-o", "a.json", "--db", "a.db", "--rounds", 1)
    assert "Pass --force" in run(*command)
    assert "left as it was" in run(*command, "--force", "--target-spread", 0.0001)
    assert "must be at least 48" in run(*command, "--force", "--battles", 20)
    assert [(tmp_path / name).read_bytes() for name in ("a.json", "a.db")] == before


@pytest.mark.parametrize(
    ("armies", "message"), [("[" * 100_000, "nested too deeply"), ('[[["Pikeman", true]], []]', "got true")], ids=len
)
def test_odd_json_is_refused_with_the_cause(tmp_path, armies, message):
    (tmp_path / "odd.json").write_text(f'{{"format_version": 1, "armies": {armies}}}')
    with pytest.raises(InputError, match=message):
        maps.load_map(tmp_path / "odd.json")
