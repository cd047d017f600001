"""One match on the engine.

The makers' clients step and reset by themselves, which loses the last observation and fixes the
bot's side. Here the engine's own parts are called one by one, and a client only writes the masks.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from sb3_ext.games.microrts import java
from sb3_ext.games.microrts.actions import UNIT_TYPES
from sb3_ext.games.microrts.bots import BOT_CLASSES, Bot
from sb3_ext.games.microrts.long_waits import LongWaits
from sb3_ext.games.microrts.maps import Map
from sb3_ext.games.microrts.strict_masks import forbid_claimed

# The engine pays these for giving an order, not for completing it.
ORDER_REWARDS = {
    "gather": "ResourceGather",
    "worker": "ProduceWorker",
    "building": "ProduceBuilding",
    "attack": "Attack",
    "combat_unit": "ProduceCombatUnit",
}
_WORKER_SCORE = 40


class Match:
    """Shares three int32 arrays [2, H, W, ...] with the engine, in its own orientation.

    Orders take many ticks, so on many none begins or ends. Such a tick changes only the time, and nothing is read anew.
    """

    def __init__(
        self,
        board: Map,
        partial_observability: bool,
        planes: np.ndarray,
        masks: np.ndarray,
        actions: np.ndarray,
        wait_ticks: int = 1,
    ) -> None:
        self._partial_observability = partial_observability
        self._new_waits = partial(LongWaits, wait_ticks, planes, masks, actions) if wait_ticks > 1 else None
        self._masks = masks
        self._planes = java.share(planes)
        self._actions = java.share(actions.reshape(2, -1, actions.shape[-1]))
        shared = self._planes, java.share(masks), self._actions
        any_map = (java.start() / "maps/base4x5.xml").as_uri()
        nobody = java.java_class("ai.PassiveAI")()
        client = java.java_class("tests.JNIGridnetSharedMemClient")
        self._clients = [client([], any_map, nobody, java.unit_types(), False, side, *shared) for side in range(2)]
        self._reader = self._clients[0].ai1
        self._scorers = [
            java.java_class(f"ai.rewardfunction.{name}RewardFunction")() for name in ORDER_REWARDS.values()
        ]
        self._appraiser = java.java_class("ai.evaluation.SimpleEvaluationFunction")()
        self.reset(board, (None, None), np.random.default_rng(0))

    def reset(self, board: Map, bots: Sequence[str | None], rng: np.random.Generator) -> None:
        """On any map of the arrays' size."""
        self.map = board
        self._board = board.opening.clone()
        # The engine fills this cache only after a tick, and without it marks no tile as empty.
        self._board.resetUnitPositions()
        self._board.computeUnitPositions()
        self.state = java.java_class("rts.GameState")(self._board, java.unit_types())
        for client in self._clients:
            client.pgs = self._board
            client.gs = self.state
        self.time = 0
        self.is_over = False
        #: By the latest tick, in more than its time. The end of a long wait counts.
        self.is_changed = True
        self._count_orders = self.state.getUnitActions().size  # those under way
        self._n_orders = 0
        self._waits = self._new_waits() if self._new_waits else None
        self._seeds = rng.integers(2**63, size=2).tolist()
        self.bots = [self._new_bot(name, side) if name in BOT_CLASSES else None for side, name in enumerate(bots)]
        self._advisers: dict[tuple[str, int], Bot] = {}
        self._lead = self._material_lead()
        #: Which bot has forfeited, and why.
        self.forfeit: str | None = None

    def give_up_on(self, bot: str, reason: str) -> None:
        self.is_over = True
        self.forfeit = self.forfeit or f"{bot} forfeits: {reason}."

    def _material_lead(self) -> float:
        """In workers. A unit counts its cost times its health, a stored resource 1/2, and a carried one 1/4."""
        return self._appraiser.evaluate(0, 1, self.state) / _WORKER_SCORE

    def seen_by(self, side: int) -> Any:
        if self._partial_observability:
            return java.java_class("rts.PartiallyObservableGameState")(self.state, side)
        return self.state

    def census(self, side: int) -> Counter[str]:
        """The side's units, by type."""
        return Counter(UNIT_TYPES[unit.getType().ID] for unit in self.state.getUnits() if unit.getPlayer() == side)

    def unit_seen_at(self, side: int, cell: tuple[int, ...]) -> Any:
        """The unit on that cell of the side's own view, which for player 1 is turned half round."""
        y, x = np.subtract(self.map.shape, cell) - 1 if side else cell
        return self._board.getUnitAt(int(x), int(y))

    def _new_bot(self, name: Any, side: int) -> Bot:
        return Bot(name, side, self._seeds[side], self._partial_observability)

    def write_planes(self, side: int) -> None:
        self.state.getBufferObservation(side, side, self._planes)

    def write_mask(self, side: int, is_strict: bool) -> bool:
        """Returns False, and writes nothing, if the side is a bot's or none of its units can take an order."""
        has_idle_unit = self.bots[side] is None and not self.is_over and self.state.canExecuteAnyAction(side)
        if has_idle_unit:
            self._clients[side].getMasks(side)
            if is_strict and self._n_orders:
                forbid_claimed(self._masks[side], self.state, side)
            if self._waits:
                self._waits.hide(side, self.time)
        return has_idle_unit

    def adviser(self, name: str, side: int) -> Callable[[], np.ndarray]:
        """A call that gives what the bot would order [H, W, 7], after `write_mask`."""
        if (name, side) not in self._advisers:
            self._advisers[name, side] = self._new_bot(name, side)
        return partial(self._advisers[name, side].advise, self.seen_by(side), self._masks[side])

    def _score(self, side: int, orders: Any) -> list[float]:
        entry = java.java_class("rts.TraceEntry")(self._board, self.time)
        entry.addPlayerAction(orders)
        for scorer in self._scorers:
            scorer.computeReward(side, 1 - side, entry, self.state)
        return [scorer.getReward() for scorer in self._scorers]

    def play_tick(
        self, bot_orders: Sequence[Any], acts: Sequence[bool], may_score: Sequence[bool], rewards: np.ndarray
    ) -> float:
        """Returns how much player 0's lead in material has grown. Each argument has an entry for each side.

        :param bot_orders: the engine's `PlayerAction`, for a side that is a bot's
        :param acts: whether to read the side's actions. With long waits, its planes must have been written.
        :param may_score: whether any of them could earn a reward
        :param rewards: [2, len(ORDER_REWARDS)], filled in place
        """
        self.is_changed = True
        if self.is_over:
            return 0
        state = self.state
        chosen = []
        for side, bot in enumerate(self.bots):  # both choose before either is issued, or the second would see more
            if bot is None and acts[side]:
                if self._waits:
                    self._waits.begin(side, self.time)
                chosen.append((side, self._reader.getActionFromBuffer(side, state, side, self._actions)))
            elif bot is not None and not bot_orders[side].isEmpty():
                chosen.append((side, bot_orders[side]))
        for side, orders in chosen:
            state.issueSafe(orders)
            if may_score[side]:
                rewards[side] = self._score(side, orders)
        self.time += 1
        self.is_over = bool(state.cycle())
        n_orders_before = self._n_orders
        self._n_orders = self._count_orders()
        if not (chosen or self.is_over) and self._n_orders == n_orders_before:
            self.is_changed = self._waits is not None and self._waits.may_end_at(self.time)
            return 0
        lead_before = self._lead
        self._lead = self._material_lead()
        return self._lead - lead_before
