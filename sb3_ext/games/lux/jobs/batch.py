"""The crews [2M] of a batch of matches [M], in one compiled call for each step."""

import numpy as np
from numba import njit

from sb3_ext.games.lux.jobs.crew import MAX_OPTIONS, MAX_QUESTIONS, Question
from sb3_ext.games.lux.jobs.sites import ask_bid, ask_site
from sb3_ext.games.lux.jobs.terms import GLOBAL, N_TERMS, UNIT
from sb3_ext.games.lux.jobs.turns import count_globals, give_orders, plan, review
from sb3_ext.games.lux.rules import is_over


@njit(cache=True)
def ask_crews(matches: np.ndarray, crews: np.ndarray, is_asked: np.ndarray) -> None:
    """Bring the crews in `is_asked` [2M] up to date, and list their questions for the coming turn."""
    for seat, crew in enumerate(crews):
        if not is_asked[seat]:
            continue
        match = matches[seat // 2]
        crew.n_questions = 0
        if is_over(match):
            continue
        count_globals(match, crew)
        if match.turn >= 0:
            review(match, crew)
        elif match.turn == -2 * match.factories_per_side - 1:
            ask_bid(match, crew)
        elif match.teams[crew.side].place_first == (match.turn % 2 == 0):
            ask_site(match, crew)


@njit(cache=True)
def plan_crews(matches: np.ndarray, crews: np.ndarray, is_planned: np.ndarray, answers: np.ndarray) -> None:
    """From answers [2M, MAX_QUESTIONS], for the crews in `is_planned` [2M]."""
    for seat, crew in enumerate(crews):
        if is_planned[seat] and not is_over(matches[seat // 2]):
            plan(matches[seat // 2], crew, answers[seat])


@njit(cache=True)
def give_crews_orders(matches: np.ndarray, crews: np.ndarray, is_planned: np.ndarray) -> None:
    for seat, crew in enumerate(crews):
        if is_planned[seat] and not is_over(matches[seat // 2]):
            give_orders(matches[seat // 2], crew)


@njit(cache=True)
def _score(question: Question, option: int, table: np.ndarray) -> float:
    score = 0.0
    for term in range(N_TERMS):
        score += table[question.kinds[option], term] * question.terms[option, term]
    return np.float32(score)  # type: ignore[return-value]


@njit(cache=True)
def best_answers(crews: np.ndarray, seats: np.ndarray, table: np.ndarray) -> np.ndarray:
    """[B, MAX_QUESTIONS], by a bot's weights [kinds, N_TERMS]."""
    answers = np.zeros((len(seats), MAX_QUESTIONS), np.uint8)
    for row, seat in enumerate(seats):
        for number in range(crews[seat].n_questions):
            question = crews[seat].questions[number]
            best_score = -np.inf
            for option in range(question.n_options):
                score = _score(question, option, table)
                if score > best_score:
                    best_score = score
                    answers[row, number] = option
    return answers


@njit(cache=True)
def list_questions(crews: np.ndarray, seats: np.ndarray, table: np.ndarray) -> tuple[np.ndarray, ...]:
    """Of the N questions of B seats: rows [N], cells [N], masks [N, K], units [N, C], terms [N, K, N_TERMS],
    kinds [N, K], and the scores [N, K] that these weights give; and the seats' globals [B, G].
    """
    n_questions = 0
    for seat in seats:
        n_questions += crews[seat].n_questions
    rows = np.empty(n_questions, np.int64)
    cells = np.empty(n_questions, np.int64)
    masks = np.zeros((n_questions, MAX_OPTIONS), np.bool_)
    units = np.empty((n_questions, len(UNIT)), np.float32)
    terms = np.zeros((n_questions, MAX_OPTIONS, N_TERMS), np.float32)
    kinds = np.zeros((n_questions, MAX_OPTIONS), np.uint8)
    scores = np.zeros((n_questions, MAX_OPTIONS), np.float32)
    summaries = np.empty((len(seats), len(GLOBAL)), np.float32)
    place = 0
    for row, seat in enumerate(seats):
        crew = crews[seat]
        for term in range(len(GLOBAL)):
            summaries[row, term] = crew.globals[term]
        for number in range(crew.n_questions):
            question = crew.questions[number]
            rows[place] = row
            cells[place] = number
            for term in range(len(UNIT)):
                units[place, term] = question.unit[term]
            for option in range(question.n_options):
                masks[place, option] = True
                kinds[place, option] = question.kinds[option]
                scores[place, option] = _score(question, option, table)
                for term in range(N_TERMS):
                    terms[place, option, term] = question.terms[option, term]
            place += 1
    return rows, cells, masks, units, terms, kinds, scores, summaries
