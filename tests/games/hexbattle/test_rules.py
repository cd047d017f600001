"""Worked examples, and properties of seeded battles."""

import numpy as np
import pytest

from sb3_ext.core import hexes
from sb3_ext.core.hexes import MOVE, NEIGHBOURS, REARS, SHOOT, WAIT
from sb3_ext.games.hexbattle import HexBattleGame, batch, combat, maps, opening, rules
from sb3_ext.games.hexbattle.state import BATTLE, BLOCKED, CREATURES, FREE, NAMES, legal_by_hex

RED, BLUE = 0, 7


def at(y, x):
    return 15 * y + x


def on(hex_id, kind):
    return 2 + 14 * hex_id + kind


def battle_of(red, blue, walls=(), fixed_damage=True):
    """Stacks are (name, count, front hex). With fixed damage, every blow is the creature's least."""
    battles, pair = np.zeros(1, BATTLE), np.zeros((2, 7, 2), int)
    for side, army in enumerate((red, blue)):
        pair[side, : len(army)] = [(NAMES.index(name), count) for name, count, _ in army]
    opening.start(battles, 0, CREATURES, pair, 0, False)
    battle = battles.view(np.recarray)[0]
    battle.occupants[:-1], battle.occupants[list(walls)] = FREE, BLOCKED
    for side, army in enumerate((red, blue)):
        for index, (*_, front) in enumerate(army, 7 * side):
            battle["stacks"]["hex"][index] = front
            battle.occupants[[front, REARS[side, front] if battle["stacks"]["wide"][index] else front]] = index
    if fixed_damage:
        battle["stacks"]["max_damage"] = battle["stacks"]["min_damage"]
    rules.pass_turn(battle)
    return battle


def play(battle, *actions):
    assert all(rules.play(battle, action) for action in actions)


def defend(battle):
    play(battle, on(battle["stacks"]["hex"][battle.active], MOVE))


def test_geometry():
    assert NEIGHBOURS[at(2, 5)].tolist() == [at(1, 6), at(2, 6), at(3, 6), at(3, 5), at(2, 4), at(1, 5)]
    assert NEIGHBOURS[at(3, 5)].tolist() == [at(2, 5), at(3, 6), at(4, 5), at(4, 4), at(3, 4), at(2, 4)]
    assert NEIGHBOURS[0].tolist() == [165, 1, 16, 15, 165, 165]
    assert hexes.DISTANCES[0, [14, at(10, 0), at(10, 14), at(1, 0)]].tolist() == [14, 10, 19, 1]
    assert (hexes.N_ACTIONS, hexes.N_VALUES, rules.action_on(46, MOVE)) == (2312, 12685, 658)


def test_order_ties_and_waiting():
    red = [("Pikeman", 1, at(0, 0)), ("Griffin", 1, at(2, 1)), ("Crusader", 1, at(4, 0))]
    battle, order = battle_of(red, [("Vampire", 1, at(0, 14)), ("Dwarf", 1, at(4, 14))]), []
    assert rules.queue_places(battle)[[1, 7, 2, 0, 8]].tolist() == [0, 1, 2, 3, 4]
    for waits in (True, False, False, True, False, False, False):
        order.append(int(battle.active))
        assert battle.mask[WAIT] == (len(order) <= 5)
        play(battle, WAIT) if waits else defend(battle)
    assert order == [1, 7, 2, 0, 8, 0, 1]  # speed 6 thrice, taking turns; 4; 3; then the waiters, the slower first
    assert (battle["round"], battle.active) == (2, 7)


def test_walkers_go_round_and_flyers_over():
    wall = [at(y, 2) for y in range(11)]
    reach = {
        name: legal_by_hex(battle_of([(name, 1, at(5, 1))], [("Dwarf", 1, at(0, 14))], wall))[:, MOVE].reshape(11, 15)
        for name in ("Swordsman", "Vampire", "Roc")
    }
    assert reach["Swordsman"].any(axis=0).nonzero()[0].tolist() == [0, 1]
    assert reach["Vampire"][5].nonzero()[0].tolist() == [0, 1, 3, 4, 5, 6, 7]
    assert reach["Roc"][5].nonzero()[0].tolist() == [1, 4, 5, 6, 7, 8]  # its rear must fit too


@pytest.mark.parametrize(
    ("striker", "target", "is_shot", "distance", "travelled", "expected"),
    [
        ("Swordsman", "Pikeman", False, 1, 3, (75, 112)),  # +5 attack: 60 and 90, times 1.25
        ("Pikeman", "Swordsman", False, 1, 0, (8, 24)),  # +8 defence: times 0.8
        ("Gremlin", "Black Dragon", False, 1, 0, (4, 9)),
        ("Archer", "Dwarf", True, 10, 0, (19, 29)),
        ("Archer", "Dwarf", True, 11, 0, (9, 14)),
        ("Archer", "Dwarf", False, 1, 0, (9, 14)),
        ("Zealot", "Swordsman", False, 1, 0, (100, 120)),
        ("Champion", "Giant", False, 1, 8, (280, 350)),
        ("Champion", "Pikeman", False, 1, 8, (310, 387)),
        ("Black Dragon", "Titan", False, 1, 0, (620, 775)),
    ],
)
def test_damage_of_ten(striker, target, is_shot, distance, travelled, expected):
    stacks = battle_of([(striker, 10, at(5, 1))], [(target, 1, at(5, 1 + distance))], fixed_damage=False)["stacks"]
    assert combat.damage_range(stacks[RED], stacks[BLUE], is_shot, travelled) == expected


def test_a_double_attack_is_strike_retaliation_strike_and_wounds_carry_over():
    battle = battle_of([("Crusader", 10, at(5, 4))], [("Swordsman", 10, at(5, 6))])
    play(battle, on(at(5, 5), 1))
    # 70 kills two of 35. Eight answer with 48 * 0.95 = 45, which kills one and wounds the next by 10. Nine deal 63.
    assert battle["stacks"][["count", "top_hit_points"]][[RED, BLUE]].tolist() == [(9, 25), (7, 7)]
    assert (battle.damage_taken.tolist(), battle.value_lost.tolist()) == ([45, 133], [588, 3 * 445])


@pytest.mark.parametrize(
    ("striker", "target", "answers"),
    [("Giant", "Dwarf", 1), ("Titan", "Griffin", 2), ("Titan", "Royal Griffin", 3), ("Vampire", "Dwarf", 0)],
)
def test_retaliations_in_a_round(striker, target, answers):
    red = [(striker, 20, front) for front in (at(5, 4), at(4, 4), at(6, 4))]
    battle = battle_of(red, [(target, 1000, at(5, 5))])
    battle["stacks"]["min_damage"][BLUE] = battle["stacks"]["max_damage"][BLUE] = 1
    play(battle, on(at(5, 4), 1), on(at(4, 4), 2), on(at(6, 4), 0))
    assert (battle["stacks"]["count"][:3] < 20).sum() == answers


def test_defending_lasts_until_the_stacks_next_turn():
    battle = battle_of([("Crusader", 20, at(5, 4))], [("Swordsman", 100, at(5, 5))])
    defend(battle)
    play(battle, on(at(5, 5), 4))
    assert battle.damage_taken[0] == 540  # defence 12 + 2 against attack 10
    assert (battle.active, battle["stacks"]["defends"][RED]) == (RED, False)


def test_breath_burns_whoever_is_behind_friend_or_foe():
    battle = battle_of([("Red Dragon", 1, at(5, 4)), ("Dwarf", 50, at(5, 6))], [("Dwarf", 1, at(5, 5))])
    play(battle, on(at(5, 4), 1))
    assert (battle.damage_taken.tolist(), battle.active) == ([64, 20], -1)


def test_shooting():
    battle = battle_of([("Grand Elf", 10, at(5, 0))], [("Centaur", 100, at(5, 8)), ("Dwarf", 1, at(0, 14))], [at(5, 4)])
    assert legal_by_hex(battle)[:, SHOOT].nonzero()[0].tolist() == [at(0, 14), at(5, 8), at(5, 9)]
    play(battle, on(at(5, 9), SHOOT))
    assert (battle.damage_taken.tolist(), battle["stacks"]["shots"][RED]) == ([0, 2 * 39], 22)
    assert not legal_by_hex(battle_of([("Grand Elf", 1, at(5, 0))], [("Dwarf", 1, at(4, 0))]))[:, SHOOT].any()


def test_a_wide_stack_strikes_from_its_rear_by_its_own_sides_actions():
    battle = battle_of([("Roc", 1, at(5, 6))], [("Dwarf", 9, at(5, 4)), ("Centaur", 9, at(4, 3))])
    assert legal_by_hex(battle)[at(5, 6), :MOVE].nonzero()[0].tolist() == [10, 11]
    battle = battle_of([("Dwarf", 9, at(5, 8))], [("Roc", 1, at(5, 6))])
    assert legal_by_hex(battle)[at(5, 6), :MOVE].nonzero()[0].tolist() == [7]


def test_in_random_battles_every_legal_action_is_accepted_and_stacks_never_overlap():
    game, rng = HexBattleGame(1), np.random.default_rng(0)
    for seed in range(15):
        game.rngs[0] = np.random.default_rng(seed)
        game.reset(0, (None, None))
        battle = game.battles.view(np.recarray)[0]
        columns = hexes.X[battle.occupants[:-1] == BLOCKED]
        assert 5 <= len(columns) <= 17
        assert 2 <= columns.min() <= columns.max() <= 12
        for turn in range(60):
            if battle.active < 0:
                break
            for action in np.flatnonzero(battle.mask) if turn % 20 == 5 else ():
                assert rules.play(game.battles.copy().view(np.recarray)[0], action)
            play(
                battle,
                rng.choice(np.flatnonzero(battle.mask))
                if turn % 2
                else batch.advise(game.battles, np.zeros(1, int), 1)[0],
            )
            expected = np.where(battle.occupants == BLOCKED, BLOCKED, FREE)
            for index, stack in enumerate(battle["stacks"]):
                held = [stack["hex"], REARS[stack["side"], stack["hex"]]][: (1 + stack["wide"]) * (stack["count"] > 0)]
                assert (expected[held] == FREE).all()
                expected[held] = index
            assert np.array_equal(battle.occupants, expected)
            worth = (battle["stacks"]["count"] * battle["stacks"]["value"]).reshape(2, 7).sum(axis=1)
            assert np.array_equal(worth, battle.first_value - battle.value_lost)


def attackers_share(bots, n, mirrored=False):
    rng, pool = np.random.default_rng(0), maps.load_map("train").armies
    pairs = rng.integers(len(pool), size=(n, 2))[:, [0, 1 - mirrored]]
    numbers = np.array([batch.BOT_NAMES.index(name) for name in bots])
    winners = batch.play_out(np.zeros(1, BATTLE), CREATURES, pool[pairs], rng.integers(2**63, size=n), numbers)
    return (winners == 0).sum() / (winners >= 0).sum()


def test_mirrored_armies_are_even():
    assert abs(attackers_share(("random", "random"), 400, mirrored=True) - 0.5) < 0.07
    # Between equal speeds the attacker moves first, and `stupid` then walks into reach first. That alone tips it.
    game, wins = HexBattleGame(1), []
    for seed in range(2000):
        opening.start(game.battles, 0, CREATURES, game.armies[[seed, seed]], seed, True)
        game.battles["last_side"] = seed % 2
        rules.pass_turn(game.battles.view(np.recarray)[0])
        batch.let_bots_play(game.battles, 0, np.ones(2, int), 500)
        wins.append(game.winner(0))
    assert abs(np.mean(wins) - 0.5) < 0.04


@pytest.mark.parametrize(("strong", "weak", "least"), [("stupid", "random", 0.95), ("tactician", "stupid", 0.6)])
def test_the_bots_strengths(strong, weak, least):
    assert attackers_share((strong, weak), 200) >= least
    assert 1 - attackers_share((weak, strong), 200) >= least
