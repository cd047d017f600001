"""What an option is to a policy: its kind, and the terms that describe it."""

from typing import NamedTuple

WAIT, MINE_ICE, MINE_ORE, CLEAR, PAVE, CARRY_POWER, GIVE_POWER, CARRY_WATER, MOVE_HOME = range(9)
GUARD, HUNT, RAID, DENY = range(9, 13)
JOB_NAMES = (
    *("wait", "mine_ice", "mine_ore", "clear", "pave", "carry_power", "give_power", "carry_water", "move_home"),
    *("guard", "hunt", "raid", "deny"),
)
N_JOBS = len(JOB_NAMES)

# A robot's option has the kind `weight * N_JOBS + job`. The others follow.
REST, WATER_FIELD, ORDER_LIGHT, ORDER_HEAVY, BID, PLACE = range(2 * N_JOBS, 2 * N_JOBS + 6)
KIND_NAMES = (
    *(f"{weight}_{job}" for weight in ("light", "heavy") for job in JOB_NAMES),
    *("rest", "water", "build_light", "build_heavy", "bid", "place"),
)


class _JobTerms(NamedTuple):
    """Of a robot's job. "Home" is the factory that the job serves. All are near the range -1 to 2."""

    one: int = 0
    early: int = 1  # falls from 1 to 0 over the first 150 turns
    progress: int = 2  # the share of the match that has been played
    late: int = 3  # rises from 0 to 1 over the last 300 turns
    last: int = 4  # the same over the last 100
    thirst: int = 5  # rises from 0 to 1 as the home's last 120 water goes, unless that outlasts the match
    water: int = 6  # the home's, in 500s
    deficit: int = 7  # the share of the next 100 turns' watering that the home lacks, down to -1
    power: int = 8  # the home's, in 2,000s
    room: int = 9  # bare tiles that the home's lichen can still reach, in 40s
    steps: int = 10  # to the target, in tens
    haul: int = 11  # the power for the way from home to the target and back, in 1,000s for a heavy and 100s for a light
    worth: int = 12  # docs/lux_jobs.md gives these two for each job
    promise: int = 13
    crowd: int = 14  # friends on this job for this home; for ice and ore, a light counts a tenth of a heavy
    unmanned: int = 15  # no other heavy mines ice for the home
    battery: int = 16  # how full the robot's is
    shortage: int = 17  # the share of the power for a long stint that neither it nor its factory has
    danger: int = 18  # an enemy at the target could crush it, or the enemy's factory is near
    same: int = 19  # this was its last job and target


class _FactoryTerms(NamedTuple):
    """Of a factory's order. The first ten are those of a job."""

    one: int = 0
    early: int = 1
    progress: int = 2
    late: int = 3
    last: int = 4
    thirst: int = 5
    water: int = 6
    deficit: int = 7
    power: int = 8
    room: int = 9
    lights: int = 10  # that live here, in tens
    heavies: int = 11  # in threes
    no_heavy: int = 12
    unmanned: int = 13  # no heavy is at work on its ice
    metal: int = 14  # in 100s
    ore_coming: int = 15  # a heavy mines ore for it
    saturated: int = 16  # the share of its lichen tiles that can grow no more
    withering: int = 17  # the share that are too thin to spread
    finish: int = 18  # from -1 to 1: how far its water would outlast watering until the last turn
    besieged: int = 19  # an enemy heavy is near


class _SiteTerms(NamedTuple):
    """Of a place for a factory. Deposits beside another factory are left out."""

    ice_beside: int = 0
    ice_steps: int = 1  # to the nearest, in fives
    ice_rubble: int = 2  # on that tile, in 100s
    second_ice: int = 3  # one over the steps to the second nearest
    third_ice: int = 4
    ore_beside: int = 5
    ore_near: int = 6  # one over the root of the steps to the nearest
    ore_haul: int = 7  # a heavy's power for the way there, in 500s
    second_ore: int = 8
    open_near: int = 9  # the share of soft ground within two steps
    open_far: int = 10  # within six
    enemy_near: int = 11  # falls from 1 to 0 with the distance to their nearest factory
    friend_near: int = 12
    ice_contested: int = 13  # its ice is within four steps of the enemy's factory
    central: int = 14  # 1 in the middle of the map, 0 at its edge


class _BidTerms(NamedTuple):
    amount: int = 0  # in 50s
    squared: int = 1
    scarcity: int = 2  # the amount, times the factories for each ice tile
    share: int = 3  # of the side's water


class _UnitTerms(NamedTuple):
    """Of whoever decides. All are zero for a bid or a placement."""

    light: int = 0
    heavy: int = 1
    factory: int = 2
    ice: int = 3  # this and the next four: how full its hold or battery is; for a factory, in 1,000s
    ore: int = 4
    water: int = 5
    metal: int = 6
    power: int = 7
    steps_home: int = 8  # in tens


class _GlobalTerms(NamedTuple):
    progress: int = 0
    day_cycle: int = 1
    lights: int = 2  # in 50s; this and the next three are followed by the enemy's
    enemy_lights: int = 3
    heavies: int = 4  # in tens
    enemy_heavies: int = 5
    factories: int = 6  # in fives
    enemy_factories: int = 7
    lichen: int = 8  # in 20,000s
    enemy_lichen: int = 9


JOB = _JobTerms()
FACTORY = _FactoryTerms()
SITE = _SiteTerms()
BIDDING = _BidTerms()
UNIT = _UnitTerms()
GLOBAL = _GlobalTerms()
N_TERMS = len(JOB)
TERMS_BOUND = 100.0


def term_names(kind: int) -> tuple[str, ...]:
    if kind < REST:
        return JOB._fields
    return {BID: BIDDING, PLACE: SITE}.get(kind, FACTORY)._fields  # type: ignore[attr-defined]
