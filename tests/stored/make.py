"""How the stored files were made. It is for release 0.1.0 alone: README.md says how to run it."""

import inspect
import json
import pickle
import shutil
import sqlite3
import zipfile
from contextlib import closing, redirect_stdout
from io import StringIO
from pathlib import Path

import numpy as np
import torch as th
import yaml
from sb3_contrib import MaskablePPO

import sb3_ext
from sb3_ext.cli.main import main
from sb3_ext.registry import load_model
from sb3_ext.tuning.member import train_generation
from sb3_ext.tuning.population import Population, Settings
from tests.stored import orchard, surface, users_code  # noqa: F401
from tests.stored.measures import EVALUATION, WATCHING, outputs

SMALL = {"policy": "MlpPolicy", "policy_kwargs": {"net_arch": [8]}, "n_envs": 4, "n_timesteps": 400}
PPO = SMALL | {"n_steps": 8, "batch_size": 16, "n_epochs": 1, "learning_rate": "lin_1e-2"}
POOL = {"opponents": {"self": 2, "pool": 2}, "pool": {"snapshot_interval": 80, "swap_interval": 40}}
REPLAY = SMALL | {"buffer_size": 500, "learning_starts": 50, "batch_size": 16, "train_freq": 16, "gradient_steps": 1}
WINDOW = {"policy": "WindowPolicy", "policy_kwargs": {"window": 3, "net_arch": [8]}}
STOPPED = {
    "callback": "tests.stored.users_code.StopHalfWay",
    "evaluation": {"freq": 160, "episodes": 2, "env_kwargs": {"opponents": "random"}},
}
MPPG = PPO | {"n_policy_iterations": 4, "n_aux_epochs": 1}
MQRDQN = REPLAY | {"policy_kwargs": {"net_arch": [8], "n_quantiles": 4}, "normalize": True, "n_steps": 2}
MUZERO = REPLAY | {
    "policy_kwargs": {"net_arch": [8], "latent_size": 8, "hidden_size": 8, "n_bins": 11, "value_limit": 2},
    "search": {"n_simulations": 4},
    "reanalyse_ratio": "lin_1",
}
CHECKPOINTS = {
    "mppo": ("mppo", "Race-v0", PPO | {"normalize": True, "frame_stack": 2, "gamma": {"linear": [0.9, 0.99]}}),
    "mppg": ("mppg", "Race-v0", MPPG | {"warm_start": {"bot": "slow", "steps": 64, "learning_rate": "lin_1e-3"}}),
    "mppo_dna": ("mppo_dna", "Orchard-v0", PPO | WINDOW | {"normalize": True, "learning_rate": "spike_1e-2"}),
    "mppo_lstm": (
        "mppo_lstm",
        "Race-v0",
        PPO | {"policy_kwargs": {"net_arch": [8], "lstm_hidden_size": 4, "optimizer_class": "RMSprop"}},
    ),
    "mqrdqn": ("mqrdqn", "Race-v0", MQRDQN),
    "muzero": ("muzero", "Race-v0", MUZERO),
    "unit_credit": (
        "mppo",
        "LuxS2Small-v0",
        PPO
        | {"policy": "WindowPolicy", "policy_kwargs": {"window": 3, "window_planes": 2, "net_arch": [8]}}
        | {"n_envs": 2, "n_timesteps": 32, "unit_credit": {"share": "lin_0.7"}}
        | {"env_kwargs": {"max_episode_length": 20}},
    ),
}
RUNS = {
    "pool": ("mppo", "Orchard-v0", PPO | WINDOW | {"normalize": True, "env_kwargs": POOL}),
    "env_wrapper": ("mppo", "Race-v0", PPO | {"env_wrapper": "tests.stored.users_code.Reversed"}),
    "mppg": ("mppg", "Race-v0", MPPG),
    "mqrdqn": ("mqrdqn", "Race-v0", MQRDQN | {"env_kwargs": POOL}),
    "muzero": ("muzero", "Race-v0", MUZERO | {"env_kwargs": POOL}),
}
PACKAGES = ["tests.stored.users_code", "tests.stored.orchard"]


def command(*words):
    with redirect_stdout(StringIO()) as printed:
        try:
            main([str(word) for word in words])
        except SystemExit as stop:
            assert not stop.code, stop.code
    return printed.getvalue()


def train(algo, env_id, recipe):
    shutil.rmtree("logs", ignore_errors=True)
    Path("recipe.yml").write_text(yaml.dump({env_id: recipe}))
    flags = ("-conf", "recipe.yml", "--seed", 1, "--verbose", 0, "--gym-packages", *PACKAGES)
    command("train", "--algo", algo, "--env", env_id, *flags)
    return Path("logs", algo, f"{env_id}_1")


def deflate(path):
    """The members stay as they are, but for the line that names the operating system's build."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["system_info.txt"] = members["system_info.txt"].partition(b"\n")[2]
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, contents in members.items():
            archive.writestr(name, contents)


def record(name, player, n_rows=16):
    """Observations drawn from the player's space, and what it makes of them."""
    space = player.observation_space
    space.seed(0)
    rows = [space.sample() for _ in range(n_rows)]
    observation = {key: np.stack([row[key] for row in rows]) for key in space}
    observation["mask"][..., 0] = True
    np.savez_compressed(f"predictions/{name}.npz", **observation, **outputs(player, observation))


def make_checkpoints():
    rows = {}
    for name, (algo, env_id, recipe) in CHECKPOINTS.items():
        path = shutil.copy(train(algo, env_id, recipe) / f"{env_id}.zip", f"checkpoints/{name}.zip")
        deflate(path)
        model = load_model(path)
        if env_id == "LuxS2Small-v0":  # noise would not compress
            observation = sb3_ext.make_vec_env(env_id, 2, seed=0).reset()
            np.savez_compressed(f"predictions/{name}.npz", **observation, **outputs(model, observation))
        else:
            record(name, model)
            (rows[name],) = json.loads(command("evaluate", path, *EVALUATION))
    return rows


def make_own_schedule():
    scope = {"__name__": "__main__"}
    exec(compile("rate = lambda progress_remaining: 1e-3 + 2e-3 * progress_remaining", "train.py", "exec"), scope)
    settings = {"learning_rate": scope["rate"], "clip_range": users_code.halving, "n_steps": 8, "batch_size": 16}
    policy_kwargs = {"net_arch": [8], "activation_fn": th.nn.ELU}
    model = sb3_ext.MPPO("MlpPolicy", sb3_ext.make_vec_env("Race-v0", 4), policy_kwargs=policy_kwargs, **settings)
    model.learn(64).save("checkpoints/own_schedule.zip")
    deflate("checkpoints/own_schedule.zip")
    record("own_schedule", model)


def make_runs():
    steps = {}
    for name, (algo, env_id, recipe) in RUNS.items():
        run = shutil.copytree(train(algo, env_id, recipe | STOPPED), Path("runs", name, f"{env_id}_1"))
        (run / "best_model.zip").unlink()
        (run / f"{env_id}.zip").unlink()  # as after a kill
        deflate(run / "resume.zip")
        model = load_model(str(run / "resume.zip"))
        steps[name] = model.num_timesteps
        record(f"run_{name}", model)
    recipe = PPO | {"n_timesteps": 128, "evaluation": {"episodes": 4, "env_kwargs": {"opponents": "random"}}}
    mutations = {"learning_rate": {"log": [1e-4, 1e-2]}}
    settings = Settings("mppo", "Race-v0", 64, mutations, "race", population=2, recipe=recipe, gym_packages=PACKAGES)
    population = Population.create(settings, Path())
    for member in range(2):
        train_generation(population, 1, member, member, {"learning_rate": member / 2})
        deflate(population.run_dir(1, member) / "resume.zip")
    shutil.rmtree("pbt/race/tensorboard")
    return steps


def make_pickles():
    env = sb3_ext.make_vec_env("Orchard-v0", 2, seed=0, opponents="random")
    settings = {"n_steps": 8, "batch_size": 16, "policy_kwargs": WINDOW["policy_kwargs"], "seed": 0}
    stock = MaskablePPO(sb3_ext.WindowPolicy, env, rollout_buffer_class=sb3_ext.CompactRolloutBuffer, **settings)
    stock.learn(32).save("pickles/maskable_ppo.zip")
    deflate("pickles/maskable_ppo.zip")
    stock.policy.save("pickles/policy.pth")
    record("maskable_ppo", stock)

    model = sb3_ext.MQRDQN("MlpPolicy", sb3_ext.make_vec_env("Race-v0", 4), buffer_size=200, seed=0).learn(80)
    model.save_replay_buffer("pickles/replay_buffer.pkl")

    normalizer = pickle.loads(Path("runs/pool/Orchard-v0_1/Orchard-v0/vecnormalize.pkl").read_bytes())
    return {"replay_buffer_size": model.replay_buffer.size(), "plane_means": normalizer.obs_rms["obs"].mean.tolist()}


def make_databases():
    command("maps", "generate", "hex/armies.json", "--armies", 4, "--value", 20_000)
    printed = command("maps", "measure", "hex/armies.json", "--battles", 40, "--db", "hex/armies.db")
    Path("watched").mkdir()
    shutil.copy("checkpoints/mppo.zip", "watched")
    command("watch", "watched", *WATCHING)
    shutil.copy("watched/watch/results.db", "watcher.db")
    with closing(sqlite3.connect("watcher.db")) as database:
        rows = database.execute("SELECT opponent, episodes, wins, draws, losses FROM results").fetchall()
    return {"measured": printed.splitlines()[1], "watched": rows}


def make_listing():
    members = {}
    for path, thing in surface.public_objects().items():
        if inspect.isclass(thing):
            members[path] = {name: surface.method_arguments(thing, name) for name in surface.own_members(thing)}
        else:
            members[path] = surface.arguments([thing])
    listing = {"names": members, "commands": surface.commands(), "settings": surface.settings()}
    sections = []
    for title, section in listing.items():
        lines = ",\n".join(f"  {json.dumps(name)}: {json.dumps(entry)}" for name, entry in section.items())
        sections.append(f'"{title}": {{\n{lines}\n}}')
    Path("surface.json").write_text("{\n" + ",\n".join(sections) + "\n}\n")


if __name__ == "__main__":
    for folder in ("checkpoints", "predictions", "pickles", "hex"):
        Path(folder).mkdir()
    make_listing()
    make_own_schedule()
    expected = {"rows": make_checkpoints(), "stopped_at": make_runs(), **make_pickles(), **make_databases()}
    Path("expected.json").write_text(json.dumps(expected, indent=1) + "\n")
    shutil.rmtree("logs")
    shutil.rmtree("watched")
    Path("recipe.yml").unlink()
