"""A team that starts its own processes, on this machine. They listen on loopback alone."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import torch as th
import torch.distributed as dist

from sb3_ext.distributed import follower, shared_sums
from sb3_ext.distributed.group import LOOPBACK, Group
from sb3_ext.distributed.team import Team
from sb3_ext.util.capacity import check_memory, n_cores
from sb3_ext.util.processes import guard, set_off

_BYTES_A_PROCESS = 200 * 2**20  # at least, since each imports torch
_SECONDS_BETWEEN_LOOKS = 0.02
_SECONDS_TO_END = 5


class LocalTeam(Team):
    """Its followers end when it is dismissed, or when this process ends in any way."""

    def __init__(self, count: int) -> None:
        check_memory(f"{count:,} learners", count * _BYTES_A_PROCESS, "learners")
        self._count = count
        self._processes: list[subprocess.Popen] = []
        with ExitStack() as resources:
            folder = resources.enter_context(tempfile.TemporaryDirectory(prefix="sb3_ext-"))
            self._store_file = str(Path(folder, "store"))
            self._store = dist.FileStore(self._store_file)
            resources.callback(self._end_followers)
            sums = self._start_followers(resources)
            resources.callback(set_off, guard([process.pid for process in self._processes], folder))
            self._wait_until_ready()
            super().__init__(Group(self._store, 0, count, sums, hostname=LOOPBACK), self._store)
            resources.callback(self.group.close)
            resources.callback(th.set_num_threads, th.get_num_threads())
            th.set_num_threads(min(th.get_num_threads(), max(n_cores() // count, 1)))
            self._resources = resources.pop_all()

    def _start_followers(self, resources: ExitStack) -> shared_sums.SharedSums | None:
        if not shared_sums.IS_AVAILABLE:
            for rank in range(1, self._count):
                self._start(rank)
            return None
        memory = shared_sums.new_memory(self._count)
        resources.callback(os.close, memory)
        lines = []
        for rank in range(1, self._count):
            ours, theirs = socket.socketpair()
            lines.append(resources.enter_context(ours))
            with theirs:
                self._start(rank, memory, theirs.fileno())
        return shared_sums.SharedSums(memory, lines, 0, self._count)

    def _start(self, rank: int, *descriptors: int) -> None:
        """Not by `multiprocessing`, which would run the user's script again."""
        numbers = map(str, (rank, self._count, *descriptors))
        command = [sys.executable, "-P", "-u", "-m", follower.__name__, self._store_file, *numbers]
        search_path = os.pathsep.join(str(Path(folder).resolve()) for folder in sys.path)  # for the user's modules
        process = subprocess.Popen(
            command,
            env=os.environ | {"PYTHONPATH": search_path},
            stdin=subprocess.DEVNULL,
            pass_fds=descriptors,
            start_new_session=True,  # out of Ctrl-C's reach
        )
        self._processes.append(process)

    def _end_followers(self) -> None:
        for process in self._processes:
            process.kill()
            process.wait()

    def _wait_until_ready(self) -> None:
        """Gloo would wait for ever for one that fails to start."""
        keys = [follower.ready_key(rank) for rank in range(1, self._count)]
        while not self._store.check(keys):
            if any(process.poll() is not None for process in self._processes):
                raise self._failure()
            time.sleep(_SECONDS_BETWEEN_LOOKS)

    def _what_happened(self) -> str:
        deadline = time.monotonic() + _SECONDS_TO_END
        while time.monotonic() < deadline:
            for rank, process in enumerate(self._processes, start=1):
                status = process.poll()
                if status is None or status == follower.ABANDONED:
                    continue
                name = f"The learner of rank {rank} (process {process.pid})"
                if status < 0:
                    return f"{name} has died of signal {-status} ({signal.strsignal(-status)})"
                return f"{name} has ended with status {status}"
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        return super()._what_happened()

    def dismiss(self) -> None:
        with self._resources:
            super().dismiss()
