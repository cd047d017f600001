"""A person against an agent, in a window."""

from contextlib import closing, suppress
from typing import Any

import numpy as np

from sb3_ext.envs.window import Window
from sb3_ext.evaluation.contest import Contest, Venue
from sb3_ext.evaluation.playback import MAX_FPS
from sb3_ext.util.errors import InputError, as_number


def play_human(contest: Contest, fps: float | None = None) -> dict[str, Any] | None:
    """The person takes the agent's seat, against `contest.opponent`. Returns the report, or None if they left."""
    venue = Venue(contest, 1)
    game = venue.game
    arena = venue.arena
    report = None
    if not game.controls:
        raise InputError(f"{venue.env_id} has no controls for a person. Try --env HexBattle-v0.")
    window = Window(venue.env_id, game.render_fps if fps is None else as_number("fps", fps, 0.1, MAX_FPS))
    with closing(venue.env), closing(window), suppress(KeyboardInterrupt):
        window.require_display("")
        venue.env.reset()
        print(game.controls)
        length = 0
        while report is None:
            action = None if arena.observe()["mask"].any() else 0
            window.show(game.render(0))
            while action is None:
                action = game.action_for(0, window.wait_for_gesture())
            report = arena.step(np.array([action])).infos[0].get("match")
            length += 1
        report["length"] = length
        window.show(game.render(0))
        print(f"{('A draw', 'You have won', 'You have lost')[report['outcome']]}. Press a key to close the window.")
        window.wait_for_gesture()
    return report
