"""Play legal random moves in an env, and say what is wrong with it."""

import copy
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence

from sb3_ext.core.layout import sample_legal
from sb3_ext.core.spaces import action_layout, check_observation_space, is_one_mask, joined_mask, mask_shape
from sb3_ext.core.wrappers import find_mask, masked_space
from sb3_ext.games.game import Game
from sb3_ext.util.errors import InputError

_STEPS_COMPARED = 200


class _View(NamedTuple):
    """What one player is shown at one step."""

    observation: Any
    mask: Any  # as the env gave it
    must_act: bool | None  # None where either would do
    rewards: Any = 0
    episodes_done: int = 0


@dataclass
class Report:
    problems: dict[str, str] = field(default_factory=dict)  # the first of each kind
    notes: list[str] = field(default_factory=list)
    steps: int = 0
    episodes: int = 0


def _legal_action(space: spaces.Space, mask: Any, rng: np.random.Generator) -> Any:
    mask = np.ones(mask_shape(space), bool) if mask is None else joined_mask(mask, space).astype(bool)
    action = sample_legal(action_layout(space), mask.reshape(mask_shape(space)), rng)
    return action.reshape(space.shape or ()).astype(space.dtype)[()]


def _walk_gymnasium(env: gym.Env, seed: int) -> Iterator[_View]:
    rng = np.random.default_rng(seed)
    for episode in itertools.count():
        observation, info = env.reset(seed=None if episode else seed)
        reward = 0.0
        is_over = False
        while not is_over:
            mask = find_mask(env, observation, info)
            yield _View(observation, mask, True, reward, episode)
            observation, reward, *ends, info = env.step(_legal_action(env.action_space, mask, rng))  # type: ignore[assignment]
            is_over = any(ends)
        yield _View(observation, None, None, reward, episode + 1)


def _walk_pettingzoo(env: Any, seed: int) -> Iterator[_View]:
    from sb3_ext.envs.pettingzoo_game import mask_of

    rng = np.random.default_rng(seed)
    for episode in itertools.count():
        env.reset(seed=seed + episode)  # as the adapter does
        for agent in env.agent_iter():
            observation, reward, *ends, _ = env.last()
            mask = None if any(ends) else mask_of(env, agent, observation)
            if observation is not None:
                yield _View(observation, mask, None if any(ends) else True, reward, episode)
            env.step(None if any(ends) else _legal_action(env.action_space(agent), mask, rng))


def _walk_game(game: Game, seed: int) -> Iterator[_View]:
    rng = np.random.default_rng(seed)
    seats = np.arange(game.n_seats)
    game.rngs[0] = np.random.default_rng(seed)
    game.check_scoring()
    for episode in itertools.count():
        game.reset(0, (None,) * game.seat_table.n_sides)
        rewards = np.zeros((game.n_seats, len(game.reward_names)))
        is_over = False
        while True:
            batch = game.observe(seats)
            to_move = game.to_move()
            for seat in seats:
                view = {name: values[seat] for name, values in batch.items()}
                yield _View(view, view["mask"], None if is_over else bool(to_move[seat]), rewards, episode + is_over)
            if is_over:
                break
            tick = game.step(np.array([_legal_action(game.action_space, mask, rng) for mask in batch["mask"]]))
            if np.shape(tick.rewards) != rewards.shape:
                raise InputError(f"Tick.rewards has shape {np.shape(tick.rewards)}, not {rewards.shape}.")
            rewards = tick.rewards
            is_over = bool(tick.terminated[0] or tick.truncated[0])


def _outside(name: str, value: Any, space: spaces.Space) -> str | None:
    if isinstance(space, spaces.Dict):
        if not isinstance(value, Mapping) or value.keys() != space.keys():
            return f"{name} must be a dictionary of {', '.join(space.keys())}."
        faults = (_outside(f"{name}[{key!r}]", value[key], part) for key, part in space.items())
        return next(filter(None, faults), None)
    if not isinstance(space, spaces.Box):
        return None if space.contains(value) else f"{name} is {value!r}, outside {space}."
    if (array := np.asarray(value)).shape != space.shape:
        return f"{name} has shape {array.shape}, but its space has {space.shape}."
    if len(strays := np.argwhere(~((space.low <= array) & (array <= space.high)))):
        at = tuple(strays[0].tolist())
        return f"{name} is {array[at]} at {at}, outside its bounds of {space.low[at]} to {space.high[at]}."
    if not np.can_cast(array.dtype, space.dtype):
        return f"{name} is {array.dtype}, but its space is {space.dtype}."
    return None


def _mask_fault(view: _View, space: spaces.Space) -> tuple[str, str] | None:
    mask = joined_mask(view.mask, space)
    if not is_one_mask(mask.shape, space):
        return "mask shape", f"The mask has shape {mask.shape}, but {space} needs {mask_shape(space)}."
    if mask.dtype.kind not in "biuf" or (mask.dtype != bool and not np.isin(mask, (0, 1)).all()):
        values = np.unique(mask.astype(str))[:4].tolist()
        return "mask type", f"The mask holds {', '.join(values)}. It must be True, or 1, where legal, and False, or 0."
    if view.must_act and not mask.any():
        return "no legal action", "The mask allows nothing, though it is this player's turn. True must mean legal."
    if view.must_act is False and mask.any():
        return "mask out of turn", "A seat that `to_move` leaves out must have a mask that is all False."
    return None


def _seed_fault(walk: Any, env: Any) -> str | None:
    first, second = ([copy.deepcopy(view) for view in itertools.islice(walk(env, 1), _STEPS_COMPARED)] for _ in "12")
    for step, (one, other) in enumerate(zip(first, second, strict=True)):
        if not data_equivalence(tuple(one), tuple(other), exact=True):
            return (
                f"Two runs with the same seed and actions differ at step {step}. Draw all chance from the env's own "
                "generator: self.np_random after super().reset(seed=seed), or a Game's self.rngs[match]."
            )
    return None


def check_env(env: Any, steps: int = 2000) -> Report:
    """:param env: a gymnasium env, a PettingZoo env, or a `Game` of one match"""
    if isinstance(env, gym.Env | Game):
        walk: Any = _walk_game if isinstance(env, Game) else _walk_gymnasium
        observation_space = env.observation_space
        action_space = env.action_space
    else:
        from sb3_ext.envs.pettingzoo_game import as_aec, spaces_of

        env = as_aec(env)
        walk = _walk_pettingzoo
        observation_space, action_space = spaces_of(env)
    report = Report()
    has_masks = False
    try:
        action_layout(action_space)
        try:
            check_observation_space(masked_space(observation_space, action_space))
        except InputError as error:
            report.problems["observation space"] = str(error)
        for report.steps, view in enumerate(itertools.islice(walk(env, 0), steps), start=1):
            faults = {"observation": _outside("The observation", view.observation, observation_space)}
            faults["reward"] = None if np.isfinite(view.rewards).all() else f"A reward is {view.rewards}."
            mask_fault = None if view.mask is None else _mask_fault(view, action_space)
            faults.update([mask_fault] if mask_fault else [])
            for kind, fault in faults.items():
                if fault:
                    report.problems.setdefault(kind, f"At step {report.steps}: {fault}")
            has_masks = has_masks or view.mask is not None
            report.episodes = view.episodes_done
            if mask_fault:  # there is no legal move to go on with
                return report
        if not report.problems and (fault := _seed_fault(walk, env)):  # a NaN would differ from itself
            report.problems["seed ignored"] = fault
    except Exception as error:
        report.problems["error"] = f"After {report.steps} legal steps: {type(error).__name__}: {error}"
        return report
    if not has_masks:
        report.notes.append("It gives no mask, so every action counts as legal.")
    if not report.episodes:
        report.notes.append("No episode ended. If that is not just their length, add a time limit.")
    return report
