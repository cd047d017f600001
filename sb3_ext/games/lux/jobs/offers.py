"""Putting an option into a question, with the terms that describe it."""

import numpy as np

from sb3_ext.games.lux.board import turns_left
from sb3_ext.games.lux.jobs.budgets import budget, is_one_way
from sb3_ext.games.lux.jobs.compiling import inner
from sb3_ext.games.lux.jobs.crew import Crew, Option, Question, Worker
from sb3_ext.games.lux.jobs.queries import (
    as_power,
    clamp,
    has_rival_near,
    is_theirs,
    power_on_offer,
    steps_between,
    steps_to_wall,
    thirst_of,
    water_of,
)
from sb3_ext.games.lux.jobs.tasks import depot_for
from sb3_ext.games.lux.jobs.terms import JOB, MINE_ICE, MINE_ORE, N_JOBS, N_TERMS, UNIT, WAIT
from sb3_ext.games.lux.state import HEAVY, LIGHT, POWER, Match, Robot


@inner
def open_question(crew: Crew, asker: int, who: int) -> Question:
    question = crew.questions[crew.n_questions]
    crew.n_questions += 1
    question.asker = asker
    question.who = who
    question.n_options = 0
    for term in range(len(UNIT)):
        question.unit[term] = 0
    return question


@inner
def add_option(question: Question, kind: int) -> np.ndarray:
    """Count the option that follows the question's last. Returns its terms [N_TERMS], all zero."""
    terms = question.terms[question.n_options]
    for term in range(N_TERMS):
        terms[term] = 0
    question.kinds[question.n_options] = kind
    question.n_options += 1
    return terms


@inner
def describe_home(match: Match, crew: Crew, home: int, terms: np.ndarray) -> None:
    """The terms that a job shares with a factory's order."""
    factory = match.factories[home]
    base = crew.bases[home]
    left = turns_left(match)
    water = water_of(match, factory)
    demand = min(left, 100) * (1 + base.field / match.rules.lichen_watering_cost_factor)
    terms[JOB.one] = 1
    terms[JOB.early] = max(1 - match.turn / 150, 0)
    terms[JOB.progress] = match.turn / match.rules.max_episode_length
    terms[JOB.late] = max(1 - left / 300, 0)
    terms[JOB.last] = max(1 - left / 100, 0)
    terms[JOB.thirst] = thirst_of(match, factory)
    terms[JOB.water] = min(water / 500, 2)
    terms[JOB.deficit] = max(1 - water / max(demand, 1), -1)
    terms[JOB.power] = min(factory.cargo[POWER] / 2000, 2)
    terms[JOB.room] = min(base.room / 40, 2)


@inner
def _danger(match: Match, crew: Crew, robot: Robot, option: Option) -> float:
    danger = 1.0 if has_rival_near(match, robot, option.x, option.y, 2, robot.weight) else 0.0
    for factory in match.factories[: match.n_factories]:
        if is_theirs(crew, factory):
            danger += max(1 - steps_to_wall(factory, option.x, option.y) / 5, 0) / 2
    return danger


@inner
def _crowd(crew: Crew, robot: Robot, option: Option) -> float:
    busy = crew.bases[option.home].busy
    if option.job in (MINE_ICE, MINE_ORE):
        return min(busy[HEAVY, option.job] + busy[LIGHT, option.job] / 10, 4)
    return min(busy[robot.weight, option.job] / (1 if robot.weight == HEAVY else 5), 4)


@inner
def offer(
    match: Match,
    crew: Crew,
    worker: Worker,
    question: Question,
    job: int,
    x: int,
    y: int,
    home: int,
    subject: int,
    worth: float,
    promise: float,
) -> None:
    """Add the job to the question, unless the robot cannot get the power for it."""
    robot = match.robots[worker.index]
    option = question.options[question.n_options]
    option.job = job
    option.x, option.y = x, y
    option.home = home
    option.subject = subject

    depot = depot_for(match, crew, worker, option)
    from_here, from_depot, wanted = budget(match, crew, robot, option, depot)
    battery = match.robot_rules[robot.weight].battery_capacity
    power = robot.cargo[POWER] + power_on_offer(match, crew, robot, job, depot)
    steps = steps_between(robot, x, y)
    if robot.cargo[POWER] < from_here:
        waits_for_power = robot.weight == HEAVY and job == MINE_ICE
        if from_depot > battery * 0.98 or (power < from_depot and not waits_for_power):
            return
        factory = match.factories[depot]
        steps = steps_to_wall(factory, robot.x, robot.y) + steps_to_wall(factory, x, y)
        if is_one_way(match, robot, job) and steps > turns_left(match) - 10:
            return

    terms = add_option(question, robot.weight * N_JOBS + job)
    describe_home(match, crew, home, terms)
    terms[JOB.battery] = robot.cargo[POWER] / max(battery, 1)
    terms[JOB.unmanned] = crew.bases[home].busy[HEAVY, MINE_ICE] == 0
    terms[JOB.crowd] = _crowd(crew, robot, option)
    if job == WAIT:
        return
    terms[JOB.steps] = steps / 10
    haul = 2 * as_power(match, robot, crew.bases[home].ways[x, y])
    terms[JOB.haul] = min(haul / (1000 if robot.weight == HEAVY else 100), 5)
    terms[JOB.worth] = worth
    terms[JOB.promise] = promise
    terms[JOB.shortage] = clamp(1 - power / max(wanted, 1), 0, 1)
    terms[JOB.danger] = _danger(match, crew, robot, option)
    terms[JOB.same] = job == worker.task.job and x == worker.task.x and y == worker.task.y
