"""The page in a real Chromium, in front of a real Triton."""

import pytest

from support import browser as browsers
from support.web import in_front_of


@pytest.fixture(scope="module")
def browser():
    with browsers.chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def web(browser, paint):
    with in_front_of(paint.server.grpc_url, file_mib=2) as url:
        yield url


@pytest.fixture(scope="module")
def shared_tab(browser, web):
    """A new tab costs a process, and a new page in this one doesn't."""
    with browsers.tab(browser, web) as opened:
        yield opened


@pytest.fixture
def page(shared_tab, web):
    shared_tab.goto(web)
    yield shared_tab
    shared_tab.unroute_all(behavior="ignoreErrors")
    shared_tab.set_viewport_size({"width": 1280, "height": 720})
