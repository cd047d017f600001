"""Our distribution and training loop beside sb3-contrib's, on Lux and one core."""

import resource
from typing import Any

import numpy as np
import torch as th
import typer
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.distributions import MaskableMultiCategoricalDistribution

from sb3_ext import MaskedDistribution, make_vec_env
from sb3_ext.runs.recipes import default_recipes
from scripts.stock import Flattened, build, rate, read_recipe

ENV_ID = "LuxS2-v0"
BATCH_SETTINGS = ("n_steps", "batch_size", "n_epochs")


def distribution_rates(batch_size: int) -> tuple[float, float]:
    """Log-probability, entropy and backward, from logits for every cell, at turn 300 of the scripted bot's games."""
    env: Any = make_vec_env(ENV_ID, batch_size, seed=0)
    env.reset()
    for _ in range(300):
        env.step(env.bot_actions("scripted"))
    mask, actions = th.tensor(env.action_masks()), th.tensor(env.bot_actions("scripted")).long()
    logits = th.randn(mask.shape, requires_grad=True)
    print(f"{mask.any(-1).sum() / batch_size:.1f} of {mask[0, ..., 0].numel():,} cells act")

    def ours() -> None:
        distribution = MaskedDistribution.from_dense(env.action_space, logits, mask)
        th.autograd.grad((distribution.log_prob(actions) + distribution.entropy()).sum(), logits)

    def theirs() -> None:
        distribution = MaskableMultiCategoricalDistribution(env.action_space.nvec.ravel().tolist())
        distribution.proba_distribution(logits.flatten(1)).apply_masking(mask.flatten(1))
        th.autograd.grad((distribution.log_prob(actions.flatten(1)) + distribution.entropy()).sum(), logits)

    return float(np.median([rate(batch_size, ours) for _ in range(9)])), rate(batch_size, theirs)


def main(steps: int = 100_000) -> None:
    """:param steps: how long our loop is timed. The stock one is timed over one rollout and its update."""
    th.set_num_threads(1)
    recipe = read_recipe(default_recipes("mppo"), ENV_ID)
    model = build(recipe, ENV_ID)
    model.learn(1)  # compiles
    ours = rate(1, lambda: model.learn(steps)) * model.num_timesteps
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"MPPO: {ours:,.0f} steps/s, peak memory {peak:.2f} GB", flush=True)

    flat = Flattened(make_vec_env(ENV_ID, recipe["n_envs"], seed=0))
    stock = MaskablePPO("MultiInputPolicy", flat, seed=0, **{key: recipe[key] for key in BATCH_SETTINGS})
    theirs = rate(1, lambda: stock.learn(1)) * stock.num_timesteps
    print(f"MaskablePPO: {theirs:.1f} steps/s; ours is {ours / theirs:,.0f}x", flush=True)

    ours, theirs = distribution_rates(recipe["batch_size"])
    print(f"Distribution: {ours:,.0f} samples/s against {theirs:.1f}, {ours / theirs:,.0f}x")


if __name__ == "__main__":
    typer.run(main)
