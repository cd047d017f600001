"""A crew's turn: `review` the match and ask, then take the answers and `plan` the orders."""

import numpy as np

from sb3_ext.games.lux.jobs.compiling import inner
from sb3_ext.games.lux.jobs.crew import (
    FACTORY_ASKS,
    MAX_QUESTIONS,
    MAX_WORKERS,
    ROBOT_ASKS,
    WORKING,
    Crew,
    Option,
    Worker,
)
from sb3_ext.games.lux.jobs.factories import ask_factory, order_factory, plan_watering, set_reserves
from sb3_ext.games.lux.jobs.intentions import intend
from sb3_ext.games.lux.jobs.offers import open_question
from sb3_ext.games.lux.jobs.queries import claimant_of, is_ours, is_taken, nearest_base, steps_to_wall
from sb3_ext.games.lux.jobs.queues import plan_queue
from sb3_ext.games.lux.jobs.surroundings import list_enemy_lichen, map_base
from sb3_ext.games.lux.jobs.targets import offer_jobs
from sb3_ext.games.lux.jobs.tasks import advance_task, begin_task
from sb3_ext.games.lux.jobs.terms import CLEAR, DENY, GLOBAL, HUNT, MINE_ICE, MINE_ORE, N_JOBS, PAVE, RAID, UNIT, WAIT
from sb3_ext.games.lux.jobs.traffic import direct_traffic
from sb3_ext.games.lux.rules import set_queue
from sb3_ext.games.lux.state import HEAVY, LIGHT, NONE, POWER, Match

_TURNS_BETWEEN_MAPS = 60
_TURNS_BETWEEN_LICHEN_LISTS = 8
_JOBS_ON_A_TILE = (MINE_ICE, MINE_ORE, CLEAR, PAVE, RAID, DENY)


@inner
def _hire(match: Match, crew: Crew, worker: Worker, index: int) -> None:
    robot = match.robots[index]
    worker.id = robot.id
    worker.task.job = WAIT
    worker.task.subject = NONE
    worker.task.home = worker.depot = nearest_base(match, crew, robot.x, robot.y)
    worker.is_free = True
    worker.is_standing = False
    worker.phase = WORKING
    worker.hindered = 0
    worker.route = NONE


@inner
def _call_the_roll(match: Match, crew: Crew) -> None:
    """Drop the dead and hire the new. Workers and robots are both listed by rising id."""
    n_known = crew.n_workers
    known = place = 0
    for index in range(match.n_robots):
        robot = match.robots[index]
        if robot.side != crew.side or place == MAX_WORKERS:
            continue
        while known < n_known and crew.workers[known].id < robot.id:
            known += 1
        if known == n_known:
            _hire(match, crew, crew.workers[place], index)
        elif known != place:
            crew.workers[place] = crew.workers[known]
        known = min(known + 1, n_known)
        crew.workers[place].index = index
        crew.worker_of[index] = place
        place += 1
    crew.n_workers = place


@inner
def _enlist(match: Match, crew: Crew, place: int) -> None:
    """Count the worker's job, and claim its tile."""
    worker = crew.workers[place]
    task = worker.task
    crew.bases[task.home].busy[match.robots[worker.index].weight, task.job] += 1
    if task.job in _JOBS_ON_A_TILE and not is_taken(match, crew, worker, task.x, task.y):
        crew.claim_stamps[task.x, task.y] = crew.claim_stamp
        crew.claimant[task.x, task.y] = place


@inner
def _release(match: Match, crew: Crew, place: int) -> None:
    worker = crew.workers[place]
    robot = match.robots[worker.index]
    task = worker.task
    crew.bases[task.home].busy[robot.weight, task.job] -= 1
    if task.job in _JOBS_ON_A_TILE and claimant_of(crew, task.x, task.y) == place:
        crew.claim_stamps[task.x, task.y] = 0
    if task.job in (HUNT, RAID, DENY) and steps_to_wall(match.factories[task.home], robot.x, robot.y) > 8:
        task.home = nearest_base(match, crew, robot.x, robot.y)


@inner
def _review_workers(match: Match, crew: Crew) -> None:
    crew.claim_stamp += 1
    for place in range(crew.n_workers):
        worker = crew.workers[place]
        if not match.factories[worker.task.home].alive:
            robot = match.robots[worker.index]
            worker.task.home = worker.depot = nearest_base(match, crew, robot.x, robot.y)
            worker.is_free = True
        if not worker.is_free:
            _enlist(match, crew, place)
    for place in range(crew.n_workers):
        worker = crew.workers[place]
        if not worker.is_free:
            advance_task(match, crew, worker)
            if worker.is_free:
                _release(match, crew, place)


@inner
def _ask_worker(match: Match, crew: Crew, place: int) -> None:
    worker = crew.workers[place]
    robot = match.robots[worker.index]
    rules = match.robot_rules[robot.weight]
    question = open_question(crew, ROBOT_ASKS, place)
    question.unit[UNIT.light + robot.weight] = 1
    for resource in range(5):
        space = rules.battery_capacity if resource == POWER else rules.cargo_space
        question.unit[UNIT.ice + resource] = robot.cargo[resource] / max(space, 1)
    question.unit[UNIT.steps_home] = steps_to_wall(match.factories[worker.task.home], robot.x, robot.y) / 10
    offer_jobs(match, crew, worker, question)


@inner
def count_globals(match: Match, crew: Crew) -> None:
    for term in range(len(GLOBAL)):
        crew.globals[term] = 0
    crew.globals[GLOBAL.progress] = max(match.turn, 0) / match.rules.max_episode_length
    crew.globals[GLOBAL.day_cycle] = max(match.turn, 0) % match.rules.cycle_length / match.rules.cycle_length
    for robot in match.robots[: match.n_robots]:
        is_enemy = int(robot.side != crew.side)
        if robot.weight == LIGHT:
            crew.globals[GLOBAL.lights + is_enemy] += 1 / 50
        else:
            crew.globals[GLOBAL.heavies + is_enemy] += 1 / 10
    for factory in match.factories[: match.n_factories]:
        is_enemy = int(factory.side != crew.side)
        crew.globals[GLOBAL.factories + is_enemy] += factory.alive / 5
        crew.globals[GLOBAL.lichen + is_enemy] += factory.lichen / 20_000


@inner
def review(match: Match, crew: Crew) -> None:
    """Catch up with the match, from turn 0 on, and list who has a decision to make."""
    crew.n_questions = 0
    for index in range(match.n_factories):
        base = crew.bases[index]
        base.order = NONE
        for job in range(N_JOBS):
            base.busy[LIGHT, job] = base.busy[HEAVY, job] = 0
        is_due = not base.is_mapped or (match.turn + 7 * index) % _TURNS_BETWEEN_MAPS == 0
        if is_due and is_ours(crew, match.factories[index]):
            map_base(match, crew, index)
            base.is_mapped = True
    if nearest_base(match, crew, 0, 0) == NONE:
        crew.n_workers = 0
        return
    if match.turn % _TURNS_BETWEEN_LICHEN_LISTS == 0:
        list_enemy_lichen(match, crew)
    _call_the_roll(match, crew)
    set_reserves(match, crew)
    _review_workers(match, crew)

    for index in range(match.n_factories):
        is_due = is_ours(crew, match.factories[index]) and crew.bases[index].asks_at <= match.turn
        if is_due and crew.n_questions < MAX_QUESTIONS:
            ask_factory(match, crew, index)
    for weight in (HEAVY, LIGHT):
        for place in range(crew.n_workers):
            worker = crew.workers[place]
            if worker.is_free and match.robots[worker.index].weight == weight and crew.n_questions < MAX_QUESTIONS:
                _ask_worker(match, crew, place)


@inner
def _assign(match: Match, crew: Crew, place: int, option: Option) -> None:
    """Of two that choose one tile in the same turn, the second is asked again in the next."""
    worker = crew.workers[place]
    if option.job not in _JOBS_ON_A_TILE or not is_taken(match, crew, worker, option.x, option.y):
        begin_task(match, crew, worker, option)
        _enlist(match, crew, place)


@inner
def plan(match: Match, crew: Crew, answers: np.ndarray) -> None:
    """Take the answers [MAX_QUESTIONS] and plan the turn's orders. One that names no option means the first."""
    for number in range(crew.n_questions):
        question = crew.questions[number]
        option = question.options[answers[number] if answers[number] < question.n_options else 0]
        if question.asker == FACTORY_ASKS:
            order_factory(match, crew, question.who, option.job)
        else:
            _assign(match, crew, question.who, option)
    for index in range(match.n_factories):
        if is_ours(crew, match.factories[index]):
            plan_watering(match, crew, index)
    for worker in crew.workers[: crew.n_workers]:
        intend(match, crew, worker)
        plan_queue(match, crew, worker)
    direct_traffic(match, crew)


@inner
def give_orders(match: Match, crew: Crew) -> None:
    for index in range(match.n_factories):
        if is_ours(crew, match.factories[index]):
            match.factories[index].order = crew.bases[index].order
    for worker in crew.workers[: crew.n_workers]:
        if worker.plan_length != NONE:
            set_queue(match, match.robots[worker.index], worker.plan[: worker.plan_length])
