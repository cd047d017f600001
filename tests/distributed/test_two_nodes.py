import json
from itertools import pairwise

import yaml

from sb3_ext.tuning.population import Population
from tests.tuning.test_pbt import gated_in


def test_pbt_and_rollout_workers_outlive_their_worker_node_and_muzero_learns_on_ray(python, tmp_path):
    (tmp_path / "pbt.yml").write_text(yaml.dump(gated_in(2)))
    python("-m", "tests.distributed.two_nodes")
    report = json.loads((tmp_path / "report.json").read_text())

    assert report["pbt"]["actors_killed"] and (tmp_path / "logs/mppo/Nim-v0_1/Nim-v0.zip").is_file()
    history = Population.open(tmp_path / "logs/pbt/nim").history()
    assert len(history) == 4 and all(record["step"] >= 2000 for record in history[-1])
    for before, after in pairwise(history):
        (child,) = (record for record in after if record["parent"] != record["member"])
        fitness = [record["fitness"] for record in before]
        assert (fitness[child["member"]], fitness[child["parent"]]) == (min(fitness), max(fitness))
        assert child["values"] != before[child["parent"]]["values"]

    rollouts = report["rollouts"]
    assert rollouts["actors_killed"] == 1  # of two, so each node had one
    assert rollouts["replaced"] and 1 <= max(rollouts["staleness"]) <= 2
    muzero = report["muzero"]
    assert muzero["actors"] == 4 and muzero["kept"] >= 7000 and muzero["reanalysed"] > 0.5
    assert rollouts["wins"] > 170 and muzero["wins"] > 150  # of 200, where chance wins 100
