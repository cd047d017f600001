"""A hex agent's wins with search and without, from the same openings.

`sb3-ext evaluate` would take several times as long, since its tables go on searching until the slowest game has ended.
"""

from collections import Counter
from typing import Annotated, Any

import numpy as np
import typer

from sb3_ext.core.players import actions_of
from sb3_ext.registry import TEST_SEEDS, load_agent, make_vec_env


def outcomes(agent: Any, env: Any) -> Counter[int]:
    """Of each table's first game. After that, a table takes its first legal action, which costs nothing."""
    observation = env.reset()
    is_open = np.ones(env.num_envs, bool)
    counts = Counter[int]()
    while is_open.any():
        seats = env.arena.seats[is_open]
        actions = observation["mask"].argmax(axis=1)
        actions[is_open] = actions_of(agent, env.game, seats, [None] * len(seats))[0].ravel()
        observation, _, dones, infos = env.step(actions)
        counts.update(infos[row]["match"]["outcome"] for row in np.flatnonzero(dones & is_open))
        is_open &= ~dones
    return counts


def main(
    model: str,
    map_name: str,
    simulations: Annotated[list[int], typer.Argument(help="0 is the bare policy.")],
    opponent: str = "tactician",
    episodes: int = 700,
) -> None:
    for count in simulations:
        env: Any = make_vec_env("HexBattle-v0", episodes, TEST_SEEDS, map=map_name, opponents=opponent, max_steps=150)
        found = outcomes(load_agent(model, env.game, deterministic=True, simulations=count), env)
        print(f"{map_name}, {count} simulations: {found[1]} wins, {found[0]} draws, {found[-1]} losses", flush=True)


if __name__ == "__main__":
    typer.run(main)
