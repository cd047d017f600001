"""One game, shown in a window or written as a GIF, an MP4, a web page or a replay."""

import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import imageio.v2 as imageio
import numpy as np
from PIL import Image

from sb3_ext.core.randomness import random_streams_kept
from sb3_ext.envs.window import Window
from sb3_ext.evaluation.contest import Contest, Venue
from sb3_ext.evaluation.pages.page import play_to_page
from sb3_ext.util.errors import InputError, as_count, as_number, check_choice
from sb3_ext.util.files import atomic_write

MAX_GIF_FRAMES = 10_000  # all are held in memory
MAX_FPS = 1000
Show = Callable[[np.ndarray], None]


@contextmanager
def needing_pictures() -> Iterator[None]:
    try:
        yield
    except NotImplementedError as error:  # a game need not have any
        raise InputError(f"{error} Give it a render method, to watch its games.") from None


@contextmanager
def _gif(path: Path, fps: float) -> Iterator[Show]:
    frames: list[Image.Image] = []

    def add(picture: np.ndarray) -> None:
        if len(frames) == MAX_GIF_FRAMES:
            raise InputError(f"A GIF holds up to {MAX_GIF_FRAMES:,} pictures. Raise --every, or write an .mp4.")
        frames.append(Image.fromarray(picture).quantize(method=Image.Quantize.FASTOCTREE))

    yield add
    with atomic_write(path) as file:
        # Viewers slow down a GIF whose frames last under 20 ms.
        frames[0].save(file, "GIF", save_all=True, append_images=frames[1:], duration=max(1000 / fps, 20), loop=0)


@contextmanager
def _mp4(path: Path, fps: float) -> Iterator[Show]:
    with tempfile.TemporaryDirectory() as folder:  # ffmpeg wants a file of its own, with this suffix
        draft = Path(folder, "game.mp4")
        with closing(imageio.get_writer(draft, fps=fps)) as video:  # its own `with` leaves ffmpeg running on an error
            yield video.append_data
        with atomic_write(path) as file:
            file.write(draft.read_bytes())


@contextmanager
def _screen(title: str, output: Path | None, fps: float, needs_display: bool) -> Iterator[Show | None]:
    if output is None:
        with closing(Window(title, fps)) as window, suppress(KeyboardInterrupt):
            if needs_display:
                window.require_display("Write a file with -o game.gif, -o game.mp4 or -o match.html.")
            yield window.show if window.is_visible else None
    elif output.suffix.lower() == ".gif":
        with _gif(output, fps) as show:
            yield show
    elif output.suffix.lower() == ".mp4":
        with _mp4(output, fps) as show:
            yield show
    else:
        yield None


def play(
    contest: Contest, output: Path | None = None, fps: float | None = None, every: int = 1, needs_display: bool = True
) -> dict[str, Any] | None:
    """Returns the finished match's report, or None if the window was closed first.

    :param output: a .gif, an .mp4, an .html page, or a .json replay where the game has a format for one
    :param every: show one tick in so many
    :param needs_display: with no output and no display, refuse instead of playing unseen
    """
    every = as_count("every", every)
    fps = None if fps is None else as_number("fps", fps, 0.1, MAX_FPS)
    if output is not None:
        check_choice("file type", output.suffix.lower(), (".gif", ".mp4", ".html", ".json"))
        if output.suffix.lower() == ".html":
            return play_to_page(contest, output, fps, every)
    wants_replay = output is not None and output.suffix.lower() == ".json"
    if wants_replay:
        with closing((probe := Venue(contest, 1)).env):
            if not hasattr(probe.game, "replay"):
                raise InputError("This game has no replay format. Write a .gif, an .mp4 or an .html page.")
    venue = Venue(contest, 1, **({"record_replays": True} if wants_replay else {}))
    arena = venue.arena
    report = None
    with closing(venue.env), _screen(venue.env_id, output, fps or venue.game.render_fps, needs_display) as show:
        # Stepping the arena, not the env, leaves the last position on the board to be drawn.
        venue.env.reset()
        memories = [None] * arena.n_rows
        tick = 0
        while report is None:
            if show and tick % every == 0:
                show(venue.game.render(0))
            actions, memories = venue.act(memories)
            report = arena.step(actions).infos[0].get("match")
            tick += 1
        if show:
            show(venue.game.render(0))
        elif output is not None:
            with atomic_write(output) as file:
                file.write(json.dumps(venue.game.replay(0)).encode())
        report["length"] = tick
    return report


def film(contest: Contest, output: Path) -> None:
    """For the middle of a run, whose own random numbers are left as they were."""
    with random_streams_kept():
        play(contest, output)
