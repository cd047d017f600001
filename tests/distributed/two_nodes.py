"""Run as a child process: PBT and then rollout workers on a two-node cluster, whose worker node is killed each time.

MuZero's workers then run on the node that is left.
"""

import json
import threading
import time
from pathlib import Path

import ray
from ray.cluster_utils import Cluster
from stable_baselines3.common.callbacks import BaseCallback

import sb3_ext
import tests.tiny_games  # noqa: F401
from sb3_ext.cli.main import app
from tests.algorithms.test_family import LEARNING

NOTICING = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}  # a dead node, in seconds
cluster = Cluster(True, head_node_args={"num_cpus": 1, "include_dashboard": False, "_system_config": NOTICING})


def actors_on(node):
    actors = ray._private.state.actors().values()
    return sum(actor["State"] == "ALIVE" and actor["Address"]["NodeID"] == node.node_id for actor in actors)


def kill_if_in_use(node, report):
    """It counts once, since PBT's actors come and go."""
    if "actors_killed" not in report and (actors := actors_on(node)):
        report["actors_killed"] = actors
        cluster.remove_node(node, allow_graceful=False)


def pbt():
    node, report = cluster.add_node(num_cpus=1), {}

    def kill_in_the_second_generation():
        while not report:
            if Path("logs/pbt/nim/generation_2").exists():
                kill_if_in_use(node, report)
            time.sleep(0.05)

    threading.Thread(target=kill_in_the_second_generation, daemon=True).start()
    app(["pbt", "pbt.yml", "--address", cluster.address], standalone_mode=False)
    return report


def rollouts():
    node, report = cluster.add_node(num_cpus=1, resources={"newcomer": 1}), {"staleness": []}
    # Once this has run, the head's scheduler has heard of the node. `wait_for_nodes` returns sooner.
    ray.get(ray.remote(resources={"newcomer": 1})(lambda: None).remote())

    class Killer(BaseCallback):
        def _on_step(self):
            if self.num_timesteps > 4000:
                kill_if_in_use(node, report)
            return not (report.get("replaced") and self.num_timesteps > 15_000)

        def _on_rollout_end(self):
            report["replaced"] = self.logger.name_to_value["workers/replaced"]
            report["staleness"].append(self.logger.name_to_value["workers/max_staleness"])

    env = sb3_ext.make_vec_env("Nim-v0", 32, opponents={"self": 3, "pool": 1}, pool={"snapshot_interval": 2000})
    settings = {"n_steps": 16, "batch_size": 128, "n_epochs": 4, "learning_rate": 3e-3}
    model = sb3_ext.MPPO("MlpPolicy", env, rollout_workers=2, max_staleness=2, seed=0, **settings)
    model.learn(100_000, Killer()).save("nim.zip")
    return report


def muzero():
    settings = LEARNING[sb3_ext.MuZero] | {"buffer_size": 10_000, "gradient_steps": 16, "rollout_workers": 2}
    model = sb3_ext.MuZero("MlpPolicy", sb3_ext.make_vec_env("Nim-v0", 32), seed=0, **settings)

    class Census(BaseCallback):
        def _on_step(self):
            return True

        def _on_training_end(self):
            self.actors = actors_on(cluster.head_node)

    model.learn(7000, census := Census()).save("muzero.zip")
    kept = model.replay_buffer._entries["@value"][: model.replay_buffer.size()]
    return {"actors": census.actors, "kept": len(kept), "reanalysed": float((abs(kept[:100]) > 1e-3).mean())}


try:
    Path("report.json").write_text(json.dumps({"pbt": pbt(), "rollouts": rollouts(), "muzero": muzero()}))
finally:
    ray.shutdown()
    cluster.shutdown()
