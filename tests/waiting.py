"""For tests of other processes, which must pass however slowly either side runs.

A test waits for the condition that it needs. Where a child must not get any further, a gate holds it. A gate is two
files in the child's working folder.
"""

import time
from pathlib import Path

from stable_baselines3.common.callbacks import BaseCallback

#: Seconds. It only keeps a broken test from hanging the suite.
PATIENCE = 600
_REACHED = "gate_reached"
_OPEN = "gate_open"


def wait_until(condition, process=None):
    """:param process: a `Popen` that must not end meanwhile"""
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert process is None or process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.05)


def stand_at_gate():
    Path(_REACHED).touch()
    wait_until(Path(_OPEN).exists)


def await_gate(folder, process=None):
    wait_until(Path(folder, _REACHED).exists, process)


def open_gate(folder):
    """For good, so that a resumed run passes."""
    Path(folder, _OPEN).touch()


class Gate(BaseCallback):
    """Holds training from this step on."""

    def __init__(self, step=1):
        super().__init__()
        self.step = step

    def _on_step(self):
        if self.num_timesteps >= self.step:
            stand_at_gate()
        return True
