"""Run as a child process: PBT and then rollout workers on a two-node cluster, whose worker node is killed each time.

MuZero's workers then run on the node that is left.
"""

import json
import threading
from pathlib import Path

import ray
from ray.cluster_utils import Cluster
from stable_baselines3.common.callbacks import BaseCallback

import sb3_ext
import tests.tiny_games  # noqa: F401
from sb3_ext.cli.main import app
from sb3_ext.evaluation.matches import Contest, evaluate
from tests.algorithms.test_family import LEARNING
from tests.waiting import await_gate, open_gate, wait_until

NOTICING = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}  # a dead node, in seconds
cluster = Cluster(True, head_node_args={"num_cpus": 1, "include_dashboard": False, "_system_config": NOTICING})


def actors_on(node):
    actors = ray._private.state.actors().values()
    return sum(actor["State"] == "ALIVE" and actor["Address"]["NodeID"] == node.node_id for actor in actors)


def kill_once_in_use(node, report):
    """It counts once, since PBT's actors come and go."""

    def is_in_use():
        report["actors_killed"] = actors_on(node)
        return report["actors_killed"]

    wait_until(is_in_use)
    cluster.remove_node(node, allow_graceful=False)


def wins_of(model):
    model.save("model.zip")
    return evaluate(Contest("model.zip", "random", deterministic=True), 200)["wins"]


def learn_on_until(model, is_good):
    """No seed fixes a run on workers, so an unlucky one gets more steps."""
    for _ in range(5):
        if is_good():
            return
        model.learn(4000, reset_num_timesteps=False)


def pbt():
    node = cluster.add_node(num_cpus=1)
    report = {}

    def kill_in_the_second_generation():
        await_gate(".")
        kill_once_in_use(node, report)
        open_gate(".")

    threading.Thread(target=kill_in_the_second_generation, daemon=True).start()
    app(["pbt", "pbt.yml", "--address", cluster.address], standalone_mode=False)
    return report


def rollouts():
    node, report = cluster.add_node(num_cpus=1, resources={"newcomer": 1}), {"staleness": []}
    # Once this has run, the head's scheduler has heard of the node. `wait_for_nodes` returns sooner.
    ray.get(ray.remote(resources={"newcomer": 1})(lambda: None).remote())

    class Killer(BaseCallback):
        def _on_step(self):
            if self.num_timesteps > 4000 and "actors_killed" not in report:
                kill_once_in_use(node, report)
            return not (report.get("replaced") and self.num_timesteps > 15_000)

        def _on_rollout_end(self):
            report["replaced"] = self.logger.name_to_value["workers/replaced"]
            report["staleness"].append(self.logger.name_to_value["workers/max_staleness"])

    env = sb3_ext.make_vec_env("Nim-v0", 32, opponents={"self": 3, "pool": 1}, pool={"snapshot_interval": 2000})
    settings = {"n_steps": 16, "batch_size": 128, "n_epochs": 4, "learning_rate": 3e-3}
    model = sb3_ext.MPPO("MlpPolicy", env, rollout_workers=2, max_staleness=2, seed=0, **settings)
    model.learn(1_000_000, Killer())
    learn_on_until(model, lambda: wins_of(model) > 170)
    return report | {"wins": wins_of(model)}


def muzero():
    settings = LEARNING[sb3_ext.MuZero] | {"buffer_size": 40_000, "gradient_steps": 16, "rollout_workers": 2}
    model = sb3_ext.MuZero("MlpPolicy", sb3_ext.make_vec_env("Nim-v0", 32), seed=0, **settings)

    class Census(BaseCallback):
        def _on_step(self):
            return True

        def _on_training_end(self):
            wait_until(lambda: actors_on(cluster.head_node) == 4)  # one may still be starting, or ending
            self.actors = actors_on(cluster.head_node)

    def share_reanalysed():
        """Of the first positions, which an untrained network valued at 0."""
        return float((abs(model.replay_buffer._entries["@value"][:100]) > 1e-3).mean())

    model.learn(7000, census := Census())
    learn_on_until(model, lambda: wins_of(model) > 150 and share_reanalysed() > 0.5)
    kept = int(model.replay_buffer.size())
    return {"actors": census.actors, "kept": kept, "reanalysed": share_reanalysed(), "wins": wins_of(model)}


try:
    Path("report.json").write_text(json.dumps({"pbt": pbt(), "rollouts": rollouts(), "muzero": muzero()}))
finally:
    ray.shutdown()
    cluster.shutdown()
