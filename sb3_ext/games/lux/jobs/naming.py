"""The questions of the jobs game, and their options, in words."""

from sb3_ext.core.naming import name_step
from sb3_ext.games.lux.jobs.crew import FACTORY_ASKS, ROBOT_ASKS, Crew, Question
from sb3_ext.games.lux.jobs.terms import BID, JOB_NAMES, KIND_NAMES, N_JOBS, PLACE, REST, WAIT
from sb3_ext.games.lux.naming import name_factory, name_robot
from sb3_ext.games.lux.state import Match, Robot


def name_kind(kind: int) -> str:
    name = JOB_NAMES[kind % N_JOBS] if kind < REST else KIND_NAMES[kind]
    return name.replace("_", " ")


def _robot_of(match: Match, crew: Crew, question: Question) -> Robot:
    return match["robots"][crew["workers"]["index"][question["who"]]]


def name_asker(match: Match, crew: Crew, question: Question) -> str:
    if question["asker"] == ROBOT_ASKS:
        return name_robot(_robot_of(match, crew, question))
    return name_factory(question["who"]) if question["asker"] == FACTORY_ASKS else "opening"


def name_option(match: Match, crew: Crew, question: Question, number: int) -> str:
    """Its kind, with its target or its amount."""
    kind = int(question["kinds"][number])
    option = question["options"][number]
    name = name_kind(kind)
    if kind == BID:
        return f"{name} {option['subject']}"
    targeted = f"{name} at ({option['x']}, {option['y']})"
    if kind == PLACE:
        return targeted
    if kind >= REST or kind % N_JOBS == WAIT:
        return name
    robot = _robot_of(match, crew, question)
    return f"{targeted}: {name_step(option['y'] - robot['y'], option['x'] - robot['x'])}"
