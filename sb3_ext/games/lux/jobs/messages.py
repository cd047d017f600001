"""A crew's questions as an observation, and its orders as an official action. Exported agents need both."""

import numpy as np

from sb3_ext.core.unit_lists import ActingUnits
from sb3_ext.games.lux.jobs.batch import list_questions
from sb3_ext.games.lux.jobs.bots import FOREMAN
from sb3_ext.games.lux.jobs.crew import MAX_QUESTIONS, Crew
from sb3_ext.games.lux.jobs.terms import BID
from sb3_ext.games.lux.official import FACTIONS, Dictionary
from sb3_ext.games.lux.state import LIGHT, NONE, Match


def acting_units(crews: np.ndarray, seats: np.ndarray) -> ActingUnits:
    rows, cells, masks, units, terms, kinds, priors, summaries = list_questions(crews, seats, FOREMAN)
    per_cell = {"obs": units, "targets": terms, "kinds": kinds, "priors": priors}
    return ActingUnits(len(seats), rows, cells, masks, {"globals": summaries}, per_cell=per_cell)


def as_observation(units: ActingUnits) -> dict[str, np.ndarray]:
    """Each entry [B, MAX_QUESTIONS, 1, ...], but for the globals."""
    observation = dict(units.per_row)
    for name, values in {**units.per_cell, "mask": units.masks}.items():
        observation[name] = np.zeros((units.n_rows, MAX_QUESTIONS, 1, *values.shape[1:]), values.dtype)
        observation[name][units.rows, units.cells, 0] = values
    return observation


def opening_action(match: Match, crew: Crew, answer: int) -> Dictionary:
    """Before turn 0. Each factory gets an equal share of what is left, with its metal rounded to whole robots."""
    if not crew["n_questions"]:
        return {}
    question = crew["questions"][0]
    option = question["options"][answer if answer < question["n_options"] else 0]
    if option["job"] == BID:
        return {"faction": FACTIONS[0], "bid": int(option["subject"])}
    team = match["teams"][crew["side"]]
    n_left = max(int(team["factories_to_place"]), 1)
    light = max(int(match["robot_rules"]["metal_cost"][LIGHT]), 1)
    metal = min(-(-int(team["metal"]) // (n_left * light)) * light, int(team["metal"]))
    return {"spawn": [int(option["x"]), int(option["y"])], "water": int(team["water"]) // n_left, "metal": metal}


def planned_action(match: Match, crew: Crew) -> Dictionary:
    """From turn 0 on, once the crew has planned."""
    factories = match["factories"][: match["n_factories"]]
    orders = crew["bases"]["order"][: len(factories)]
    has_order = factories["alive"] & (factories["side"] == crew["side"]) & (orders != NONE)
    action: Dictionary = {f"factory_{index}": int(orders[index]) for index in np.flatnonzero(has_order)}
    workers = crew["workers"][: crew["n_workers"]]
    for worker in workers[workers["plan_length"] != NONE]:
        action[f"unit_{worker['id']}"] = worker["plan"][: worker["plan_length"]].tolist()
    return action
