"""The decisions before turn 0: the bid, and where each factory stands."""

import numpy as np
from numba import njit

from sb3_ext.games.lux.board import on_map, steps_from_wall
from sb3_ext.games.lux.jobs.compiling import inner
from sb3_ext.games.lux.jobs.crew import MAX_OPTIONS, SIDE_ASKS, Crew
from sb3_ext.games.lux.jobs.offers import add_option, open_question
from sb3_ext.games.lux.jobs.queries import steps_to_wall
from sb3_ext.games.lux.jobs.surroundings import softness
from sb3_ext.games.lux.jobs.terms import BID, BIDDING, N_TERMS, PLACE, SITE
from sb3_ext.games.lux.state import HEAVY, Match

_BIDS = (0, 10, 20, 30, 50)
_FAR = 25
_SHORTLISTED_STEPS = (1, 3, _FAR)  # from ice; the next is tried while there are too few sites


@njit(cache=True)
def ask_bid(match: Match, crew: Crew) -> None:
    size = match.rules.map_size
    n_ice = max(len(_free_deposits(match, match.ice[:size, :size])), 1)
    water = match.teams[crew.side].water
    question = open_question(crew, SIDE_ASKS, 0)
    for bid in _BIDS:
        if bid <= water // 4:
            option = question.options[question.n_options]
            option.job = BID
            option.subject = bid
            terms = add_option(question, BID)
            terms[BIDDING.amount] = bid / 50
            terms[BIDDING.squared] = (bid / 50) ** 2
            terms[BIDDING.scarcity] = bid / 50 * min(2 * match.factories_per_side / n_ice, 2)
            terms[BIDDING.share] = 5 * bid / max(water, 1)


@inner
def _free_deposits(match: Match, board: np.ndarray) -> list[tuple[int, int]]:
    deposits = []
    for x in range(board.shape[0]):
        for y in range(board.shape[1]):
            is_free = board[x, y] > 0
            for index in range(match.n_factories if is_free else 0):
                is_free = is_free and steps_to_wall(match.factories[index], x, y) > 1
            if is_free:
                deposits.append((x, y))
    return deposits


@inner
def _three_nearest(deposits: list[tuple[int, int]], x: int, y: int) -> tuple[int, int, int, int, int]:
    """The steps to each from a factory at the tile, and where the nearest is."""
    first = second = third = _FAR
    nearest_x, nearest_y = x, y
    for deposit_x, deposit_y in deposits:
        steps = steps_from_wall(deposit_x - x, deposit_y - y)
        if steps < first:
            first, second, third = steps, first, second
            nearest_x, nearest_y = deposit_x, deposit_y
        elif steps < second:
            second, third = steps, second
        else:
            third = min(steps, third)
    return first, second, third, nearest_x, nearest_y


@inner
def _straight_haul(match: Match, x: int, y: int, to_x: int, to_y: int) -> float:
    """A heavy's power for the straight way from a factory at the tile."""
    rules = match.robot_rules[HEAVY]
    power = 0.0
    while steps_from_wall(to_x - x, to_y - y) > 0:
        power += rules.move_cost + rules.rubble_movement_cost * match.rubble[to_x, to_y]
        if abs(to_x - x) > abs(to_y - y):
            to_x += 1 if to_x < x else -1
        else:
            to_y += 1 if to_y < y else -1
    return power


@inner
def _describe_ground(match: Match, crew: Crew, x: int, y: int, ice_x: int, ice_y: int, terms: np.ndarray) -> None:
    for dx in range(-7, 8):
        for dy in range(-7, 8):
            steps = steps_from_wall(dx, dy)
            if 0 < steps <= 6 and on_map(match, x + dx, y + dy):
                soft = softness(match, x + dx, y + dy)
                terms[SITE.open_near] += soft / 28 if steps <= 2 else 0.0
                terms[SITE.open_far] += soft / 132
    for factory in match.factories[: match.n_factories]:
        nearness = max(1 - (abs(factory.x - x) + abs(factory.y - y) - 7) / 12, 0)
        term = SITE.friend_near if factory.side == crew.side else SITE.enemy_near
        terms[term] = max(terms[term], nearness)
        if factory.side != crew.side and steps_to_wall(factory, ice_x, ice_y) <= 4:
            terms[SITE.ice_contested] = 1
    size = match.rules.map_size
    terms[SITE.central] = 2 * min(x, y, size - 1 - x, size - 1 - y) / size


@inner
def _rough_score(terms: np.ndarray) -> float:
    """Only for choosing which sites to offer."""
    ice = 2 * terms[SITE.ice_beside] - terms[SITE.ice_steps] + terms[SITE.second_ice] / 2
    ore = 2 * terms[SITE.ore_near] - terms[SITE.ore_haul] / 2
    return ice + ore + terms[SITE.open_near] / 2 + terms[SITE.open_far]


@inner
def _describe_sites(match: Match, crew: Crew, most_steps: int) -> tuple[np.ndarray, np.ndarray]:
    """The places [S, 2] within so many steps of free ice, and their terms [S, N_TERMS]."""
    size = match.rules.map_size
    ice = _free_deposits(match, match.ice[:size, :size])
    ore = _free_deposits(match, match.ore[:size, :size])
    places = np.zeros((size * size, 2), np.int64)
    all_terms = np.zeros((size * size, N_TERMS), np.float32)
    n_sites = 0
    for x in range(size):
        for y in range(size):
            if not match.can_spawn[x, y]:
                continue
            first, second, third, ice_x, ice_y = _three_nearest(ice, x, y)
            if first > most_steps:
                continue
            places[n_sites, 0], places[n_sites, 1] = x, y
            terms = all_terms[n_sites]
            n_sites += 1
            terms[SITE.ice_beside] = first == 1
            terms[SITE.ice_steps] = first / 5
            terms[SITE.ice_rubble] = match.rubble[ice_x, ice_y] / 100
            terms[SITE.second_ice] = 1 / max(second, 1)
            terms[SITE.third_ice] = 1 / max(third, 1)
            first, second, third, ore_x, ore_y = _three_nearest(ore, x, y)
            terms[SITE.ore_beside] = first == 1
            terms[SITE.ore_near] = 1 / max(first, 1) ** 0.5
            terms[SITE.ore_haul] = min(_straight_haul(match, x, y, ore_x, ore_y) / 500, 3) if first < _FAR else 3
            terms[SITE.second_ore] = 1 / max(second, 1)
            _describe_ground(match, crew, x, y, ice_x, ice_y, terms)
    return places[:n_sites], all_terms[:n_sites]


@njit(cache=True)
def ask_site(match: Match, crew: Crew) -> None:
    """Offer the most promising sites. Those beside one that is already offered count for less, so that they differ."""
    for most_steps in _SHORTLISTED_STEPS:
        places, all_terms = _describe_sites(match, crew, most_steps)
        if len(places) >= MAX_OPTIONS:
            break
    if len(places) == 0:
        return
    scores = np.zeros(len(places))
    for site in range(len(places)):
        scores[site] = _rough_score(all_terms[site])
    question = open_question(crew, SIDE_ASKS, 0)
    for _ in range(min(MAX_OPTIONS, len(places))):
        best = scores.argmax()
        option = question.options[question.n_options]
        option.job = PLACE
        option.x, option.y = places[best, 0], places[best, 1]
        terms = add_option(question, PLACE)
        for term in range(N_TERMS):
            terms[term] = all_terms[best, term]
        scores[best] = -np.inf
        for site in range(len(places)):
            if abs(places[site, 0] - option.x) + abs(places[site, 1] - option.y) <= 3:
                scores[site] -= 0.15
