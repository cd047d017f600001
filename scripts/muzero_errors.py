"""Where MuZero's model of Battle errs, and how much that leaves for a search to find."""

from typing import Any, NamedTuple

import numpy as np
import torch as th
import typer

from sb3_ext.core.packing import Packed
from sb3_ext.policies.planning import Planner
from sb3_ext.registry import TEST_SEEDS, load_model, make_vec_env

N_SEATS = 6 * 64
DEEPEST = 5


class Play(NamedTuple):
    """T ticks of S seats."""

    states: th.Tensor  # [T, S, latent] of the real observations
    is_alive: th.Tensor  # [T, S]
    actions: th.Tensor  # [T, S]
    favourites: th.Tensor  # [T, S] what the bare policy would have played
    rewards: th.Tensor  # [T, S]
    dones: th.Tensor  # [T, S]


def play(planner: Planner, env: Any, n_ticks: int, searchers: int) -> tuple[Play, list[int]]:
    """So many of each team search, and the rest play the bare policy. Also gives the outcomes of the games."""
    observation = env.reset()
    searches = th.arange(N_SEATS) % env.game.team_size < searchers
    ticks = []
    outcomes = []
    for _ in range(n_ticks):
        mask = th.from_numpy(observation["mask"])
        is_alive = mask.any(dim=1)
        states = planner.represent(Packed.from_observation({**observation, "mask": np.ones(mask.shape, bool)}))
        favourites = planner.estimate(states).logits.where(mask, -th.inf).argmax(dim=1)
        actions = favourites.clone()
        if (rows := (searches & is_alive).numpy()).any():
            batch = Packed.from_observation({name: values[rows] for name, values in observation.items()})
            actions[rows] = th.from_numpy(planner.plan(batch, explores=False).actions)
        observation, rewards, dones, infos = env.step(actions.numpy())
        outcomes += [info["match"]["outcome"] for info in infos[:: env.game.team_size] if "match" in info]
        ticks.append((states, is_alive, actions, favourites, th.tensor(rewards), th.tensor(dones)))
    return Play(*map(th.stack, zip(*ticks, strict=True))), outcomes


def _rms(values: th.Tensor) -> str:
    return f"{values.square().mean().sqrt():.3f}"


def rewards_of_decisions(real: Play) -> th.Tensor:
    """[T, S] As in training, an agent's last decision gets all that its team earns after its death."""
    rewards = real.rewards.clone()
    for tick in reversed(range(len(rewards) - 1)):
        rewards[tick] += rewards[tick + 1] * ~(real.dones[tick] | real.is_alive[tick + 1])
    return rewards


def report_depths(planner: Planner, real: Play) -> None:
    """The model follows the moves that were played. Past an agent's end, the right reward and value are zero."""
    values = planner.estimate(real.states).values
    rewards = rewards_of_decisions(real)
    n_roots = len(values) // 2  # the later ticks only let their games finish
    states = real.states[:n_roots]
    is_root = goes_on = real.is_alive[:n_roots]
    for depth in range(1, DEEPEST + 1):
        before = slice(depth - 1, depth - 1 + n_roots)
        after = slice(depth, depth + n_roots)
        states, reward_logits = planner.model.advance(states, real.actions[before])
        true_rewards = (rewards[before] * goes_on)[is_root]
        goes_on = goes_on & ~real.dones[before] & real.is_alive[after]
        true_values = (values[after] * goes_on)[is_root]
        reward_errors = planner.support.decode(reward_logits)[is_root] - true_rewards
        value_errors = planner.estimate(states).values[is_root] - true_values
        print(
            f"Depth {depth}: the reward errs by {_rms(reward_errors)} and varies by {true_rewards.std():.3f}; "
            f"the value errs by {_rms(value_errors)} and changes by {_rms(values[:n_roots][is_root] - true_values)}"
        )


def report_overrulings(planner: Planner, real: Play) -> None:
    is_overruled = real.actions != real.favourites
    worths = []
    for actions in (real.actions, real.favourites):
        states, reward_logits = planner.model.advance(real.states[is_overruled], actions[is_overruled])
        worths.append(planner.support.decode(reward_logits) + planner.discount * planner.estimate(states).values)
    print(
        f"Search overrules the policy in {is_overruled.sum() / real.is_alive.sum():.1%} of decisions, "
        f"and one move ahead expects to gain {(worths[0] - worths[1]).mean():.3f} by it"
    )


@th.no_grad()
def main(checkpoint: str, ticks: int = 400) -> None:
    model: Any = load_model(checkpoint)
    settings = {**model.env_kwargs, "opponents": "scripted"}
    env: Any = make_vec_env("Battle-v0", N_SEATS, TEST_SEEDS, **settings)
    for searchers in (0, 1, env.game.team_size):
        real, outcomes = play(model.policy.planner, env, ticks, searchers)
        print(f"With {searchers} of a team searching: {outcomes.count(1)} wins in {len(outcomes)} games", flush=True)
    report_depths(model.policy.planner, real)
    report_overrulings(model.policy.planner, real)


if __name__ == "__main__":
    typer.run(main)
