"""Opening a match's page in the Chromium that is installed. Nothing is downloaded."""

import os
import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

BROWSER_SETTING = "SB3_EXT_TEST_BROWSER"
_QUIET = (
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
)


def browser_path():
    return shutil.which(os.environ.get(BROWSER_SETTING, "chromium"))


@contextmanager
def offline_tab():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=browser_path(), args=_QUIET)
        yield browser.new_context(viewport={"width": 1280, "height": 800}, offline=True).new_page()
        browser.close()


def open_match(tab, path):
    tab.goto(path.absolute().as_uri())
    tab.wait_for_selector("#match", timeout=120_000)
