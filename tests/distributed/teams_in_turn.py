"""Learners as threads of this process. Only one runs at a time, in a fixed order, so a seed fixes the result."""

import pickle
import threading
from collections import deque

import cloudpickle
import torch.distributed as dist

from sb3_ext.distributed.follower import follow
from sb3_ext.distributed.group import BrokenGroupError
from sb3_ext.distributed.team import Team


class GroupInTurn:
    def __init__(self, rank, count, groups):
        self.rank = rank
        self.count = count
        self.groups = groups
        self.turn = threading.Semaphore(0)
        self.inboxes = {(kind, sender): deque() for kind in ("message", "tensor") for sender in range(count)}
        self.has_ended = False
        self.n_sums = 0

    def pass_turn(self):
        following = self.groups[self.rank + 1 :] + self.groups[: self.rank + 1]
        next(group for group in following if not group.has_ended or not group.rank).turn.release()

    def _take(self, kind, sender):
        inbox = self.inboxes[kind, sender]
        for _ in range(100):
            if inbox:
                return inbox.popleft()
            if self.groups[sender].has_ended:
                raise BrokenGroupError
            self.pass_turn()
            self.turn.acquire()
        raise AssertionError("The learners are waiting for each other.")

    def add_up(self, values):
        self.n_sums += 1
        for group in self.groups:
            group.inboxes["tensor", self.rank].append(values.cpu().clone())
        values.copy_(sum(self._take("tensor", sender) for sender in range(self.count)))

    def announce(self, message):
        for group in self.groups[1:]:
            group.inboxes["message", 0].append(cloudpickle.dumps(message))

    def listen(self):
        return self.answer_of(0)

    def answer(self, message):
        self.groups[0].inboxes["message", self.rank].append(cloudpickle.dumps(message))

    def answer_of(self, rank):
        return pickle.loads(self._take("message", rank))

    def close(self):
        self.has_ended = True


class TeamInTurn(Team):
    def __init__(self, count):
        self.groups = []
        self.groups += [GroupInTurn(rank, count, self.groups) for rank in range(count)]
        super().__init__(self.groups[0], dist.HashStore())
        for group in self.groups[1:]:
            threading.Thread(target=self._follow, args=(group,), daemon=True).start()

    def _follow(self, group):
        group.turn.acquire()
        try:
            follow(group, self._store)
        finally:
            group.close()
            group.pass_turn()

    def dismiss(self):
        super().dismiss()
        self.group.close()
        while not all(group.has_ended for group in self.groups):
            self.group.pass_turn()
            self.group.turn.acquire()
