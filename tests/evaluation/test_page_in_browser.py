"""A match's page in a real browser, against the game's own pictures and `explain`."""

import base64
import io
import os

import numpy as np
import pytest
from PIL import Image

import sb3_ext
from sb3_ext.evaluation.contest import Contest, Venue
from sb3_ext.evaluation.playback import play
from tests.evaluation.browser import BROWSER_SETTING, browser_path, offline_tab, open_match
from tests.tiny_games import Nim

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("browser")]
MARKUP = "</script><img src=x onerror=alert(1)> $style ${x} & <!-- é"
N_TURNS = 40


class MarkedUpNim(Nim):
    action_names = (MARKUP, "two", "three")
    reward_names = (MARKUP, "stones")
    default_reward_weights = {MARKUP: 1}  # noqa: RUF012
    bot_names = (MARKUP,)

    def name_unit(self, decider):
        return MARKUP

    def stats(self, match, side):
        return {MARKUP: self.stones[match], "nothing": np.nan}


sb3_ext.register_game("MarkedUpNim-v0", MarkedUpNim)


@pytest.fixture(scope="module")
def tab():
    if browser_path() is None:
        assert BROWSER_SETTING not in os.environ, f"{BROWSER_SETTING} names no program"
        pytest.skip(f"chromium is not on PATH, and {BROWSER_SETTING} names no other browser")
    with offline_tab() as tab:
        troubles = []
        for event in ("pageerror", "console", "dialog", "requestfailed"):
            tab.on(event, lambda trouble: troubles.append(str(trouble)))
        yield tab
        assert troubles == []


@pytest.fixture(scope="module")
def lux(shipped_agent, tmp_path_factory):
    """A page's path; and from the same game, each turn's picture, explanation, boxes and statistics."""
    contest = Contest(shipped_agent, "scripted", env_kwargs={"max_episode_length": N_TURNS})
    path = tmp_path_factory.mktemp("pages") / "lux.html"
    play(contest, path)
    model = sb3_ext.MPPO.load(shipped_agent)
    venue = Venue(contest, 1)
    game = venue.game
    observation = venue.env.reset()
    turns = []
    for _ in range(N_TURNS):
        explanation = model.explain(observation, env=venue.env)[0]
        turns.append((game.render(0), explanation, game.unit_boxes(0, 0), game.stats(0, 1)))
        observation, *_ = venue.env.step(venue.agent(observation, [None])[0])
    return path, turns


def turn_of(tab):
    return int(tab.inner_text("#turn").split()[1])


def test_the_board_is_the_games_own_picture_wherever_it_is_scrubbed_to(tab, lux):
    path, turns = lux
    open_match(tab, path)
    for turn in (31, 2, 39):
        tab.fill("#scrubber", str(turn))
        encoded = tab.evaluate("document.getElementById('picture').toDataURL()").partition(",")[2]
        shown = Image.open(io.BytesIO(base64.b64decode(encoded))).convert("RGB")
        assert np.array_equal(shown, turns[turn][0])


def test_keys_and_buttons_step_play_and_pause(tab, lux):
    open_match(tab, lux[0])
    tab.focus("#scrubber")  # which has keys of its own
    keys = {"ArrowRight": 1, "Shift+ArrowRight": 11, "ArrowLeft": 10, "]": 11, "[": 10, "End": N_TURNS, "Home": 0}
    for key, turn in keys.items():
        tab.keyboard.press(key)
        assert turn_of(tab) == turn
    tab.click("#forward")
    tab.keyboard.press(" ")
    tab.wait_for_selector(f"#turn:text('Turn {N_TURNS} of')")
    assert tab.inner_text("#play") == "Play"
    states = (
        "() => [1, 2].map(() => (document.getElementById('play').click(), document.getElementById('play').innerText))"
    )
    assert tab.evaluate(states) == ["Pause", "Play"] and turn_of(tab) == 0


def test_a_click_on_a_unit_shows_what_explain_says(tab, lux):
    path, turns = lux
    open_match(tab, path)
    tab.fill("#scrubber", "20")
    _, explanation, boxes, _ = turns[20]
    unit = next(unit for unit in explanation.units[1:] if unit.name.startswith("heavy"))
    left, top, width, height = boxes[unit.name]
    tab.click("#picture", position={"x": left + width / 2, "y": top + height / 2})
    assert tab.inner_text("#unit") == unit.name
    rows = [row.replace(" played", "").split("\t") for row in tab.locator("#options tbody tr").all_inner_texts()]
    assert [name for name, _ in rows] == [option.name for option in unit.options]
    shares = [float(share.rstrip("%")) / 100 for _, share in rows]
    assert shares == pytest.approx([option.probability for option in unit.options], abs=1e-3)
    tab.keyboard.press("ArrowRight")
    assert tab.inner_text("#unit") == unit.name
    tab.keyboard.press("u")
    assert tab.inner_text("#unit") != unit.name


def test_the_charts_and_the_falls_are_tied_to_the_board(tab, lux):
    path, turns = lux
    open_match(tab, path)
    plot = tab.locator("#value .plot")
    plot.click(position={"x": plot.bounding_box()["width"] * 0.75, "y": 20})
    assert turn_of(tab) == 30
    _, explanation, _, opponents_stats = turns[30]
    assert float(tab.inner_text("#value .legend b")) == pytest.approx(explanation.value, rel=0.01)
    power = tab.locator(".chart:has(h2:text-is('power')) .legend b").all_inner_texts()
    assert power[1] == f"{opponents_stats['power']:,}"
    marks = [int(text.split()[1].rstrip(":")) for text in tab.locator("#falls button").all_inner_texts()]
    tab.locator("#falls button").first.click()
    assert turn_of(tab) == marks[0] and tab.locator("#value .fall").count() == len(marks)
    tab.keyboard.press("f")
    assert turn_of(tab) == min([mark for mark in marks if mark > marks[0]] or marks)


def test_an_agent_without_a_critic_says_so_and_marks_its_own_setbacks(tab, tmp_path):
    sb3_ext.MARS("MlpPolicy", sb3_ext.make_vec_env("MarkedUpNim-v0", 2, opponents=MARKUP)).save(tmp_path / "mars.zip")
    play(Contest(str(tmp_path / "mars.zip"), MARKUP), tmp_path / "nim.html")
    open_match(tab, tmp_path / "nim.html")
    assert "has no critic" in tab.inner_text("#value") and tab.locator("#value .plot").count() == 0
    button = tab.locator("#falls button").first
    _, turn, drop, name = button.inner_text().split(maxsplit=3)
    stones = tab.locator("#figures .chart:not(.wide):has(.fall) .legend b").first
    button.click()
    before = int(stones.inner_text())
    assert turn_of(tab) == int(turn.rstrip(":")) and name == MARKUP
    tab.keyboard.press("ArrowRight")
    assert int(stones.inner_text()) - before == int(drop) < 0


def test_users_names_stay_text(tab, tmp_path):
    env = sb3_ext.make_vec_env("MarkedUpNim-v0", opponents=MARKUP)
    sb3_ext.MPPO("MlpPolicy", env).save(tmp_path / "<b>.zip")
    play(Contest(str(tmp_path / "<b>.zip"), MARKUP, simulations=8), tmp_path / "nim.html")
    open_match(tab, tmp_path / "nim.html")
    assert tab.title().endswith(f"<b>.zip against {MARKUP}") and tab.locator("img").count() == 0
    assert all(MARKUP in tab.inner_text(place) for place in ("#title", "#unit", "#options"))
    assert tab.inner_text("#figures").count(MARKUP) == 2
    assert "Visits" in tab.inner_text("#options") and tab.inner_text("#line").startswith("Expected line: ")
