"""A window that shows pictures at a steady rate."""

import os
from typing import Any

import numpy as np

from sb3_ext.util.errors import InputError


class Window:
    """Closing it, or pressing Escape or Q, raises KeyboardInterrupt, which ends playback as Ctrl-C does."""

    def __init__(self, title: str, fps: float) -> None:
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        import pygame  # slow to load, and most runs open no window

        self._pygame = pygame
        self._fps = fps
        self._clock = pygame.time.Clock()
        pygame.display.init()
        pygame.display.set_caption(title)

    @property
    def is_visible(self) -> bool:
        return self._pygame.display.get_driver() != "offscreen"  # SDL's fallback where there is no screen

    def require_display(self, advice: str) -> None:
        if not self.is_visible:
            raise InputError(f"There is no display to open a window on. {advice}".strip())

    def show(self, picture: np.ndarray) -> None:
        pygame = self._pygame
        surface = pygame.surfarray.make_surface(picture.swapaxes(0, 1))
        screen = pygame.display.get_surface()
        if screen is None or screen.get_size() != surface.get_size():  # the next game may be on another map
            screen = pygame.display.set_mode(surface.get_size())
        screen.blit(surface, (0, 0))
        pygame.display.flip()
        for event in pygame.event.get():
            self._check_for_quit(event)
        self._clock.tick(self._fps)

    def _check_for_quit(self, event: Any) -> None:
        pygame = self._pygame
        if event.type == pygame.QUIT or (event.type == pygame.KEYDOWN and event.key in (pygame.K_ESCAPE, pygame.K_q)):
            raise KeyboardInterrupt

    def wait_for_gesture(self) -> str | tuple[int, int]:
        """A key's name, or the (x, y) of a left click."""
        pygame = self._pygame
        while True:
            self._check_for_quit(event := pygame.event.wait(100))  # Ctrl-C is noticed only between waits
            if event.type == pygame.KEYDOWN:
                return pygame.key.name(event.key)
            if event.type == pygame.MOUSEBUTTONDOWN and event.button == pygame.BUTTON_LEFT:
                return event.pos
            pygame.display.flip()

    def close(self) -> None:
        self._pygame.display.quit()
