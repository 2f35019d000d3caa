"""The page and the metrics of `closeup watch --port`."""

import socket
import tomllib
from pathlib import Path

import pytest
import requests
from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

from closeup.watch import site
from support import browser as browsers
from support import sites, videos
from support.checks import until

NAME = '<img src=x onerror="throw 1"> \\ é'
SHAPES = (
    "zones.yard = [[20, 100], [200, 100], [200, 200], [20, 200]]\nlines.entry = [0, 220, 320, 220]"
)


@pytest.fixture(scope="module")
def run(paint, tmp_path_factory):
    with socket.socket() as closed, pytest.MonkeyPatch.context() as patch:
        closed.bind(("127.0.0.1", 0))
        port, closed_port = videos.free_port(), closed.getsockname()[1]
        text = sites.live(f"'{NAME}'", port, SHAPES) + sites.live("dead", closed_port)
        text += '[alerts.inside]\nzone = "yard"\n'
        text += f'[send]\nwebhook = "http://127.0.0.1:{closed_port}"'
        patch.chdir(folder := tmp_path_factory.mktemp("site"))
        patch.setattr("closeup.watch.running._SECONDS_FOR_RECEIVERS", 0)
        patch.setattr("closeup.watch.camera.back_off", lambda attempt: 0.2)
        options = {"port": 0, "snapshots": folder / "snapshots", "outbox": folder / "outbox"}
        with videos.camera(port), sites.watching(paint.client, text, **options) as run:
            until(lambda: "alert" in run.kinds(NAME) and run.kinds("dead"))
            yield run


def test_the_metrics_and_the_guards(run):
    families = text_string_to_metric_families(requests.get(f"{run.url}/metrics").text)
    values = {(x.name, *x.labels.values()): x.value for each in families for x in each.samples}
    assert (values["closeup_camera_up", NAME], values["closeup_camera_up", "dead"]) == (1, 0)
    assert values["closeup_camera_frames_total", NAME] >= 3
    assert values["closeup_camera_delay_seconds", NAME] > 0
    assert values["closeup_camera_dropped_frames_total", "dead"] == 0
    assert values["closeup_outbox_events", "webhook"] == len(run.events) == 4

    assert run.url.startswith("http://127.0.0.1:")
    for header in ({"Host": "evil.example"}, {"Origin": "http://evil.example"}):
        assert requests.get(f"{run.url}/cameras/0", headers=header).status_code == 403
    for path in ("cameras/1", "cameras/9", "snapshots/..%2Fsite.toml"):
        response = requests.get(f"{run.url}/{path}")
        assert (response.status_code, "openapi" in response.text) == (404, False)
    assert "s3cret" not in requests.get(f"{run.url}/state").text


def test_the_page_shows_the_site_and_gives_the_toml_of_what_is_clicked(run):
    rights = ["clipboard-read", "clipboard-write"]
    with browsers.chromium() as browser, browsers.tab(browser, run.url, permissions=rights) as page:
        card, dead = (page.locator(".camera").nth(each) for each in (0, 1))
        expect(card.locator("h2")).to_have_text(NAME)
        expect(card.locator(".picture img")).to_have_js_property("naturalWidth", 320)
        assert float(card.locator("rect").get_attribute("x")) == pytest.approx(40, abs=2)
        expect(card.locator(".counts button")).to_have_text(
            ["yard: 1 inside, 1 visit", "entry: 0 in, 0 out"]
        )
        expect(card.locator(".of-line")).to_have_text("entry, in ↓")
        expect(dead.locator(".banner")).to_have_text("dead can't be opened: Connection refused")
        expect(dead.get_by_role("button", name="Draw a zone")).to_be_hidden()
        expect(page.locator("#events .alert")).to_contain_text("#1 red raised the alert inside")
        expect(page.locator("#events .alert img")).to_have_js_property("naturalWidth", 320)

        picture = card.locator(".picture svg")
        scale = picture.bounding_box()["width"] / 320

        def copied(*points):
            for x, y in points:
                picture.click(position={"x": x * scale, "y": y * scale})
            card.get_by_role("button", name="Copy").click()
            expect(card.get_by_text("Copied")).to_be_visible()
            return page.evaluate("navigator.clipboard.readText()")

        assert tomllib.loads(copied((150, 150))) == tomllib.loads(SHAPES.splitlines()[0])
        card.get_by_role("button", name="Draw a zone").click()
        card.get_by_label("Name").fill('the "till"')
        zone = copied((100, 50), (318, 50), (150, 150))
        card.get_by_role("button", name="Draw a line").click()
        line = copied((1, 120), (300, 120))
        page.set_viewport_size({"width": 360, "height": 640})
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        card.get_by_role("button", name="Close").press("Enter")
        expect(card.get_by_role("button", name="Draw a zone")).to_be_focused()
        page.route("**/state", lambda route: route.abort())
        expect(page.locator("#down")).to_contain_text("out of date")

    Path("new.toml").write_text(f'[cameras.a]\nsource = "a.mp4"\n{zone}\n{line}')
    (camera,) = site.load(Path("new.toml"))[0].cameras.values()
    corners = [x for point in camera.zones['the "till"'].points for x in point]
    assert corners == pytest.approx([100, 50, 320, 50, 150, 150], abs=1)
    assert camera.lines["line"] == pytest.approx((0, 120, 300, 120), abs=1)
