"""The leader's side of a group: every process holds a member, and the leader calls them all together."""

import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import torch.distributed as dist

from sb3_ext.distributed import follower
from sb3_ext.distributed.group import BrokenGroupError, Group

T = TypeVar("T")


class LostLearnerError(ChildProcessError):
    """Commands print it without a traceback."""


class Team:
    """A member is any object that has `close`. What is announced to the followers must be picklable."""

    def __init__(self, group: Group, store: dist.Store) -> None:
        self.group = group
        self._store = store
        #: False during a call, and for good after one that did not return: the followers' state is then unknown.
        self.is_in_step = True

    def hire(self, build: Callable[[Group], Any]) -> None:
        """Have each follower build its member. The leader builds its own."""
        with self._exchange():
            self.group.announce(build)

    def call(self, function: Callable[[Any], T], own_member: Any) -> list[T]:
        """Its result for each member, in the order of the ranks."""
        with self._exchange():
            self.group.announce(function)
            own_result = function(own_member)
            return [own_result, *(self.group.answer_of(rank) for rank in range(1, self.group.count))]

    def dismiss(self) -> None:
        """Have each follower close its member. That one of them has died no longer matters."""
        if not self.is_in_step:
            self.group.close()
            return
        with suppress(LostLearnerError), self._exchange():
            self.group.announce(None)
            for rank in range(1, self.group.count):
                self.group.answer_of(rank)

    @contextmanager
    def _exchange(self) -> Iterator[None]:
        self.is_in_step = False
        try:
            yield
        except BrokenGroupError:
            raise self._failure() from None
        self.is_in_step = True

    def _failure(self) -> Exception:
        if self._store.check([follower.ERROR_KEY]):
            return pickle.loads(self._store.get(follower.ERROR_KEY))
        return LostLearnerError(f"{self._what_happened()}, so training has stopped.")

    def _what_happened(self) -> str:
        return "Another learner has died or been cut off"
