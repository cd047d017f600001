"""To and from the official engine's dictionaries: its configuration and observations."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sb3_ext.games.lux.early_game import first_turn, put_factory, start_match
from sb3_ext.games.lux.lichen import decay_lichen
from sb3_ext.games.lux.state import (
    AMOUNT,
    DEFAULT_ROBOT_RULES,
    DEFAULT_RULES,
    MAX_FACTORIES,
    MAX_FACTORIES_PER_SIDE,
    MAX_ON_TILE,
    MAX_QUEUE,
    NONE,
    POWER,
    Match,
    new_matches,
)
from sb3_ext.util.errors import InputError, as_count

Dictionary = dict[str, Any]

PLAYERS = ("player_0", "player_1")
FACTIONS = ("AlphaStrike", "MotherMars", "TheBuilders", "FirstMars")
_WEIGHTS = ("LIGHT", "HEAVY")
_CARGO = ("ice", "ore", "water", "metal")
_LOWER_CASE_RULES = ("map_size", "max_episode_length", "max_transfer_amount")
_CHANGING_BOARDS = ("rubble", "lichen", "lichen_strains")


def to_json(value: Any) -> str:
    return json.dumps(value, default=lambda array: array.tolist())


def _official_name(rule: str) -> str:
    return rule if rule in _LOWER_CASE_RULES else rule.upper()


def match_for_config(env_cfg: Any) -> np.ndarray:
    """One empty match [1] under an official `EnvConfig`, or its dictionary. Missing entries keep their defaults."""
    config = env_cfg if isinstance(env_cfg, Mapping) else dataclasses.asdict(env_cfg)
    if not config.get("BIDDING_SYSTEM", True):
        raise InputError("BIDDING_SYSTEM=False is not supported: the official engine cannot play it either.")
    rules = {name: config.get(_official_name(name), value) for name, value in DEFAULT_RULES.items()}
    robots = [config.get("ROBOTS", {}).get(weight, {}) for weight in _WEIGHTS]
    light, heavy = (robot if isinstance(robot, Mapping) else vars(robot) for robot in robots)
    robot_rules = {
        name: (light.get(name.upper(), values[0]), heavy.get(name.upper(), values[1]))
        for name, values in DEFAULT_ROBOT_RULES.items()
    }
    return new_matches(1, rules, robot_rules)


def write_config(match: Match) -> Dictionary:
    config = {_official_name(name): match.rules[name].item() for name in DEFAULT_RULES}
    config["ROBOTS"] = {
        weight: {name.upper(): rules[name].item() for name in DEFAULT_ROBOT_RULES}
        for weight, rules in zip(_WEIGHTS, match.robot_rules, strict=True)
    }
    fixed = {"BIDDING_SYSTEM": True, "LICHEN_LOST_WITHOUT_WATER": 1, "LICHEN_GAINED_WITH_WATER": 1}
    return {**config, **fixed, "verbose": 0, "validate_action_space": True}


def _number_in(unit_id: str) -> int:
    return int(unit_id.rpartition("_")[2])


def _read_position(match: Match, entity: Mapping[str, Any], margin: int) -> list[int]:
    limit = match.rules.map_size - 1 - margin
    return [as_count(f"The position of {entity['unit_id']}", value, margin, limit) for value in entity["pos"]]


def _read_cargo(entity: Mapping[str, Any]) -> list[int]:
    return [*(entity["cargo"][name] for name in _CARGO), entity["power"]]


def _read_queue(unit: Mapping[str, Any]) -> np.ndarray:
    actions = unit["action_queue"]
    queue = np.array(actions, np.int32) if len(actions) else np.zeros((0, 6), np.int32)
    if queue.shape[1:] != (6,) or len(queue) > MAX_QUEUE or (queue < 0).any() or (queue[:, :AMOUNT] > (5, 4, 4)).any():
        raise InputError(f"The action queue of {unit['unit_id']} is too long, or holds an action that does not exist.")
    return queue


def _read_factories(match: Match, obs: Mapping[str, Any]) -> None:
    match.factories["alive"] = False
    match.factories["order"] = NONE
    for side, player in enumerate(PLAYERS):
        living = {factory["strain_id"]: factory for factory in obs["factories"].get(player, {}).values()}
        for strain in {*living, *obs["teams"].get(player, {}).get("factory_strains", ())}:
            index = as_count("A factory's strain_id", strain, 0, MAX_FACTORIES - 1)
            match.n_factories = max(match.n_factories, index + 1)
            match.factories[index].side = side
            if strain in living:
                put_factory(match, index, side, *_read_position(match, living[strain], margin=1))
                match.factories[index].cargo = _read_cargo(living[strain])


def _read_robots(match: Match, obs: Mapping[str, Any]) -> None:
    units = [(side, unit) for side, player in enumerate(PLAYERS) for unit in obs["units"].get(player, {}).values()]
    for index, (side, unit) in enumerate(sorted(units, key=lambda entry: _number_in(entry[1]["unit_id"]))):
        x, y = _read_position(match, unit, margin=0)
        if match.robot_at[x, y] != NONE:
            raise InputError(f"{unit['unit_id']} shares tile ({x}, {y}) with another robot.")
        robot = match.robots[index]
        queue = _read_queue(unit)
        robot.id = _number_in(unit["unit_id"])
        robot.side = side
        robot.weight = _WEIGHTS.index(unit["unit_type"])
        robot.x, robot.y = x, y
        robot.cargo = _read_cargo(unit)
        robot.dead = False
        robot.queue[: len(queue)] = queue
        robot.queue_length = len(queue)
        match.robot_at[x, y] = index
    match.n_robots = len(units)


def read_observation(match: Match, obs: Mapping[str, Any]) -> None:
    """Set the match to a whole official observation, whose boards are lists or arrays."""
    board = obs["board"]
    size = match.rules.map_size
    for name in ("ice", "ore", *_CHANGING_BOARDS):
        if np.shape(board.get(name)) != (size, size):
            raise InputError(f"The observation's {name} board must be whole, and {size}x{size} as map_size says.")
    for name in ("rubble", "lichen"):
        amounts = np.asarray(board[name])
        if not 0 <= amounts.min() <= amounts.max() <= MAX_ON_TILE:
            raise InputError(f"The observation's {name} must be 0 to {MAX_ON_TILE:,} on each tile.")
    per_side = as_count("factories_per_team", board["factories_per_team"], 1, MAX_FACTORIES_PER_SIDE)
    start_match(match, np.asarray(board["rubble"]), np.asarray(board["ice"]), np.asarray(board["ore"]), per_side)
    match.turn = obs["real_env_steps"]
    match.next_id = obs["global_id"]
    for player, team in obs["teams"].items():
        for name in ("bid", "water", "metal", "factories_to_place", "place_first"):
            match.teams[PLAYERS.index(player)][name] = team[name]
    _read_factories(match, obs)
    _read_robots(match, obs)
    if "valid_spawns_mask" in board:
        match.can_spawn[:size, :size] = board["valid_spawns_mask"]
    strains = np.asarray(board["lichen_strains"])
    if strains.min() < NONE or strains.max() >= match.n_factories:
        raise InputError("The observation has lichen of a strain that is in neither team's factory_strains.")
    match.lichen[:size, :size] = board["lichen"]
    match.strain[:size, :size] = strains
    decay_lichen(match, 0)


def _write_entity(unit_id: str, side: int, x: int, y: int, cargo: list[int]) -> Dictionary:
    held = dict(zip(_CARGO, cargo, strict=False))
    return {"unit_id": unit_id, "team_id": side, "pos": np.array([x, y]), "power": cargo[POWER], "cargo": held}


def write_observation(match: Match, factions: Sequence[str] = (FACTIONS[0], FACTIONS[0])) -> Dictionary:
    """The official observation of the match. It shares no memory with it."""
    size = match.rules.map_size
    obs: Dictionary = {
        "units": {name: {} for name in PLAYERS},
        "teams": {},
        "factories": {name: {} for name in PLAYERS},
    }
    robots = match.robots[: match.n_robots]
    factories = match.factories[: match.n_factories]
    columns = (robots[name].tolist() for name in ("id", "side", "weight", "x", "y", "cargo", "queue_length"))
    for queue, number, side, weight, x, y, cargo, length in zip(robots["queue"], *columns, strict=True):
        unit = _write_entity(f"unit_{number}", side, x, y, cargo)
        unit.update(unit_type=_WEIGHTS[weight], action_queue=list(queue[:length].astype(int)))
        obs["units"][PLAYERS[side]][unit["unit_id"]] = unit
    columns = (factories[name].tolist() for name in ("alive", "side", "x", "y", "cargo"))
    for strain, (alive, side, x, y, cargo) in enumerate(zip(*columns, strict=True)):
        if alive:
            factory = _write_entity(f"factory_{strain}", side, x, y, cargo)
            obs["factories"][PLAYERS[side]][factory["unit_id"]] = {**factory, "strain_id": strain}
    if match.turn > first_turn(match):
        for side, team in enumerate(match.teams):
            obs["teams"][PLAYERS[side]] = {
                "team_id": side,
                "faction": factions[side],
                "factory_strains": np.flatnonzero(factories["side"] == side).tolist(),
                **{name: team[name].item() for name in ("water", "metal", "factories_to_place", "place_first", "bid")},
            }
    obs["board"] = {name: match[name][:size, :size].astype(int) for name in ("rubble", "ore", "ice", "lichen")}
    obs["board"]["lichen_strains"] = match.strain[:size, :size].astype(int)
    obs["board"]["valid_spawns_mask"] = match.can_spawn[:size, :size].astype(bool)
    obs["board"]["factories_per_team"] = int(match.factories_per_side)
    return {**obs, "real_env_steps": int(match.turn), "global_id": int(match.next_id)}


def board_changes(obs: Dictionary, previous: Dictionary) -> Dictionary:
    """The observation as the competition sends it after the first: boards hold only changed tiles."""
    board = {"factories_per_team": obs["board"]["factories_per_team"]}
    for name in _CHANGING_BOARDS:
        now = obs["board"][name]
        board[name] = {f"{x},{y}": int(now[x, y]) for x, y in np.argwhere(now != previous["board"][name])}
    if obs["real_env_steps"] < 0:
        board["valid_spawns_mask"] = obs["board"]["valid_spawns_mask"]
    return {**obs, "board": board}


def apply_board_changes(obs: Dictionary, previous: Dictionary | None) -> Dictionary:
    """The whole observation, from one that the competition sent and the whole one before it."""
    board = {} if previous is None else dict(previous["board"])
    for name, value in obs["board"].items():
        if isinstance(value, Mapping):
            board[name] = board[name].copy()
            for tile, amount in value.items():
                board[name][tuple(map(int, tile.split(",")))] = amount
        else:
            board[name] = np.asarray(value)
    return {**obs, "board": board}
