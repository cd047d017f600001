"""What the `VecEnv` and the gymnasium env both show of their `Arena`."""

import numpy as np

from sb3_ext.core.arena_link import HasArena
from sb3_ext.envs.arena import Arena
from sb3_ext.envs.pool import Pool
from sb3_ext.envs.window import Window
from sb3_ext.games.game import Game
from sb3_ext.util.errors import check_choice

RENDER_MODES = ["human", "rgb_array"]


class Screen:
    """A game and the window that shows its first match."""

    def __init__(self, game: Game, title: str, render_mode: str | None) -> None:
        if render_mode is not None:
            check_choice("render_mode", render_mode, RENDER_MODES)
        self.game = game
        self._title = title
        self.render_mode = render_mode
        self._window: Window | None = None

    def _show(self) -> None:
        self._window = self._window or Window(self._title, self.game.render_fps)
        self._window.show(np.asarray(self.game.render(0)))

    def close(self) -> None:
        if self._window is not None:
            self._window.close()
        self.game.close()


class ArenaFront(Screen, HasArena):
    arena: Arena

    def __init__(self, arena: Arena, render_mode: str | None) -> None:
        super().__init__(arena.game, arena.recipe.env_id, render_mode)
        self.arena = arena

    @property
    def pool(self) -> Pool:
        return self.arena.pool
