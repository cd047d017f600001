"""A user's PettingZoo game as a `Game`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils.conversions import parallel_to_aec

from sb3_ext.core.spaces import mask_shape
from sb3_ext.core.wrappers import masked_space, with_lifted_mask
from sb3_ext.games.adapted import AdaptedGame
from sb3_ext.games.game import Tick
from sb3_ext.util.errors import InputError


def _can_draw(env: Any) -> bool:
    return "rgb_array" in getattr(env, "metadata", {}).get("render_modes", ())


def _picture_of(env: AECEnv) -> np.ndarray:
    env.unwrapped.render_mode = "rgb_array"
    try:
        return np.ascontiguousarray(env.render())
    finally:
        env.unwrapped.render_mode = None


def as_aec(env: Any) -> AECEnv:
    if not isinstance(env, AECEnv | ParallelEnv):
        raise InputError(f"Expected a function that builds a PettingZoo env; it gave {env!r}.")
    if _can_draw(env):
        env.unwrapped.render_mode = None  # in any other mode, some envs draw a picture on every step
    return parallel_to_aec(env) if isinstance(env, ParallelEnv) else env


def spaces_of(env: AECEnv) -> tuple[Any, Any]:
    """Of observations and of actions."""
    first, *others = ((env.observation_space(agent), env.action_space(agent)) for agent in env.possible_agents)
    if odd := [pair for pair in others if pair != first]:
        raise InputError(f"One policy plays every agent, so their spaces must be equal; got {first} and {odd[0]}.")
    return first


def mask_of(env: AECEnv, agent: Any, observation: Any) -> Any:
    """As the env gives it, or None."""
    if isinstance(observation, Mapping) and "action_mask" in observation:
        return observation["action_mask"]
    return env.infos.get(agent, {}).get("action_mask")


class PettingZooGame(AdaptedGame):
    """A tick is one agent's move, so a parallel env's step takes one for each agent."""

    def __init__(self, make_env: Callable[[], Any], n_matches: int, teams: Any = None) -> None:
        self._make_env = make_env
        self.envs = [as_aec(make_env()) for _ in range(n_matches)]
        super().__init__(n_matches, self.envs[0].possible_agents, teams)
        observation_space, self.action_space = spaces_of(self.envs[0])
        self.observation_space = masked_space(observation_space, self.action_space)
        self.is_simultaneous = getattr(self.envs[0], "metadata", {}).get("is_parallelizable", False)
        if self.is_simultaneous:
            self.turns_alternate = False
        self._movers = np.full(n_matches, -1)  # the place of the seat to move, or -1 once the match is over
        self._terminated = np.zeros(n_matches, bool)
        self._twin: AECEnv | None = None  # replays a match for its picture
        self._seeds = [0] * n_matches
        self._steps: list[list[Any]] = [[] for _ in range(n_matches)]  # what each env's `step` has been given

    def reset(self, match: int, bots: Sequence[str | None]) -> None:
        super().reset(match, bots)
        self._seeds[match] = int(self.rngs[match].integers(2**31))
        self._steps[match] = []
        self.envs[match].reset(seed=self._seeds[match])
        self._find_mover(match)

    def _step_env(self, match: int, action: Any) -> None:
        self._steps[match].append(action)
        self.envs[match].step(action)

    def _find_mover(self, match: int) -> None:
        """The last dead agents are never stepped, since they could then no longer be observed."""
        env = self.envs[match]
        playing = [agent for agent in env.agents if not (env.terminations[agent] or env.truncations[agent])]
        while playing and env.agent_selection not in playing:
            self._step_env(match, None)
        self._movers[match] = self.players.index(env.agent_selection) if playing else -1
        self._terminated[match] = not playing and all(env.terminations[agent] for agent in env.agents)

    def to_move(self) -> np.ndarray:
        return (self._movers[:, None] == np.arange(len(self.players))).ravel()

    def alive(self) -> np.ndarray:
        return np.array(
            [agent in env.agents and not env.terminations[agent] for env in self.envs for agent in self.players]
        )

    def _view(self, match: int, place: int) -> dict[str, Any]:
        env = self.envs[match]
        agent = self.players[place]
        observation = env.observe(agent) if agent in env.agents else None
        if observation is None:  # it has left the game
            return {name: np.zeros(space.shape or (), space.dtype) for name, space in self.observation_space.items()}
        # After a time-out, whoever would have moved keeps a mask, for its last value.
        timed_out = self._movers[match] < 0 and not self._terminated[match]
        is_next = self._movers[match] == place or (timed_out and (self.is_simultaneous or env.agent_selection == agent))
        mask = mask_of(env, agent, observation) if is_next else None
        if mask is None:
            mask = np.full(mask_shape(self.action_space), is_next)
        view = with_lifted_mask(observation, mask, self.action_space)
        if self._movers[match] == place and not view["mask"].any():
            raise InputError(f"It is {agent}'s turn in {env}, but its mask allows no action.")
        return view

    def observe(self, seats: np.ndarray) -> dict[str, np.ndarray]:
        views = [self._view(match, place) for match, place in self.places_of(seats)]
        return {
            name: np.array([view[name] for view in views], space.dtype)
            for name, space in self.observation_space.items()
        }

    def step(self, actions: np.ndarray) -> Tick:
        rewards = np.zeros_like(self.totals)
        matches = np.flatnonzero(self._movers >= 0)
        seats = matches * len(self.players) + self._movers[matches]
        for match, action in zip(matches.tolist(), actions[seats], strict=True):
            env = self.envs[match]
            self._step_env(match, action.copy() if action.ndim else int(action))
            rewards[match] = [env.rewards.get(agent, 0) for agent in self.players]
            self._find_mover(match)
        self.totals += rewards
        return Tick(rewards.reshape(-1, 1), self._terminated.copy(), (self._movers < 0) & ~self._terminated)

    def render(self, match: int) -> np.ndarray:
        env = self.envs[match]
        if not _can_draw(env) and getattr(env, "render_mode", None) != "rgb_array":
            raise InputError(f"{env} has no rgb_array render mode, so there is no picture to show.")
        if not _can_draw(env):
            return np.ascontiguousarray(env.render())
        try:
            return _picture_of(env)
        except (AttributeError, TypeError):  # it makes its canvas in `reset`, and only if it is drawing by then
            return self._picture_of_a_replay(match)

    def _picture_of_a_replay(self, match: int) -> np.ndarray:
        if self._twin is None:
            self._twin = as_aec(self._make_env())
        self._twin.unwrapped.render_mode = "rgb_array"
        self._twin.reset(seed=self._seeds[match])
        for action in self._steps[match]:
            self._twin.step(action)
        return _picture_of(self._twin)

    def close(self) -> None:
        for env in self.envs:
            env.close()
        if self._twin is not None:
            self._twin.close()
