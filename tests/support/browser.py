"""A real Chromium, through Playwright."""

import os
import shutil
from contextlib import contextmanager
from urllib.parse import urljoin

import pytest
from playwright.sync_api import expect, sync_playwright

_NAMES = ("chromium", "chromium-browser", "google-chrome")
_FLAGS = [
    "--disable-gpu",
    # Nothing leaves this machine.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--use-fake-device-for-media-stream",
    "--use-fake-ui-for-media-stream",
]
_PATIENCE_MS = 60_000


def _program():
    """Only a machine without a browser skips. Once CLOSEUP_BROWSER is set, a missing one fails."""
    if named := os.environ.get("CLOSEUP_BROWSER"):
        assert shutil.which(named), f"CLOSEUP_BROWSER names {named}, which is not a program"
        return shutil.which(named)
    found = next(filter(None, map(shutil.which, _NAMES)), None)
    return found or pytest.skip("needs a browser: install Chromium, or set CLOSEUP_BROWSER")


@contextmanager
def chromium():
    """Hold it for one module at most: no other event loop can run in its thread."""
    program = _program()
    expect.set_options(timeout=_PATIENCE_MS)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=_FLAGS) as browser,
    ):
        yield browser


@contextmanager
def tab(browser, url, **options):
    """It fails on a script's error, and on any request to a place that it hasn't opened."""
    faults = []
    own = {url, "blob:", "data:"}

    def check(sent):
        if sent.is_navigation_request() and sent.url.startswith("http://127.0.0.1:"):
            own.add(urljoin(sent.url, "/"))
        elif not sent.url.startswith(tuple(own)):
            faults.append(sent.url)

    # Without a GPU, an animation keeps a core busy.
    with browser.new_context(reduced_motion="reduce", **options) as context:
        context.set_default_timeout(_PATIENCE_MS)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", check)
        page.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
        # Playwright starts to catch these only some time after the first listener is added.
        page.on("filechooser", lambda _: None)
        page.goto(url)
        yield page
    assert not faults
