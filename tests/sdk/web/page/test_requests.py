"""The requests that the page's filters make, and the code that repeats them."""

import io
import json
import os
import subprocess
from contextlib import chdir, redirect_stdout

import pytest
from playwright.sync_api import Error, expect

from support import cascades, manual, networks, photos, tools
from support.photo_page import BLUE, MARKUP, PHOTO, RED, answer_with, choose, made_up, saved, says
from support.web import in_front_of


@pytest.fixture(scope="module")
def crowd(browser, tmp_path_factory):
    """A cascade with scores by class. It finds 70 red, 70 green and 3 blue objects in each tile."""
    folder = tmp_path_factory.mktemp("crowd")
    scores = [(0.1 + n / 875, n % 2) for n in range(140)] + [(x, 2) for x in (0.35, 0.45, 0.8)]
    boxes = [(x, y, x + 5, y + 5) for y in range(10, 110, 7) for x in range(10, 147, 7)]
    rows = [(*box, *score) for box, score in zip(boxes, scores, strict=False)]
    networks.scripted_detector(folder / "detector.onnx", rows, side=160)
    (folder / "closeup.toml").write_text(f"""
        [detector]
        model = "detector.onnx"
        family = "yolov8"
        labels = {json.dumps(networks.PAINT_LABELS)}
        tiles = 640
        min_score = 0.3
        class_min_score = {{ red = 0.25, blue = 0.6 }}
    """)
    with (
        cascades.serve(cascades.build(folder / "closeup.toml", layout="fused")) as served,
        in_front_of(served.server.grpc_url) as url,
    ):
        yield url


def assert_snippets_agree(page, folder, name="photo.png", file=PHOTO):
    """Runs all three, and returns the document that they and the page give."""
    (folder / name).write_bytes(file)
    shown = json.loads(saved(page, "#save-json"))
    expect(page.locator(".card")).to_have_count(len(shown["objects"]))
    page.press("#show-code", "Enter")
    curl, python, javascript = page.locator("pre").all_text_contents()
    page.keyboard.press("Escape")
    path = f"{os.environ['PATH']}:{tools.PREFIX}/bin"
    options = {"cwd": folder, "text": True, "env": {"PATH": path}}
    assert json.loads(subprocess.check_output(["bash", "-c", curl], **options)) == shown
    with chdir(folder), redirect_stdout(io.StringIO()) as printed:
        exec(python, {})
    lines = [f"{x['label']} {x['score']} {list(map(float, x['box']))}" for x in shown["objects"]]
    assert printed.getvalue().splitlines() == lines
    script = f"async (x) => {{ const file = new Uint8Array(x); {javascript} return answer; }}"
    assert page.evaluate(script, list(file)) == shown
    return shown


def test_the_slider_filters_at_once_and_asks_again(page):
    answer_with(page, [made_up(RED, "red", 0.9), made_up(BLUE, "blue", 0.4)])
    choose(page, PHOTO)
    says(page, "2 objects")
    with page.expect_request("**/predict?min_score=0.5*"):
        page.fill("#score", "0.5")
    says(page, "1 object")
    expect(page.locator(".card h3")).to_have_text(["red"])


def test_the_snippets_give_what_the_page_shows(page, tmp_path):
    name = f"{MARKUP}\\.png"
    choose(page, PHOTO, name=name)
    expect(page.locator("#name")).to_have_text(name)
    page.fill("#score", "0.2")
    page.locator(".chip", has_text="blue").click()
    says(page, "1 of 2 objects")
    assert len(assert_snippets_agree(page, tmp_path, name)["objects"]) == 1
    expect(page.locator("pre").first).to_contain_text("min_score=0.2")


def test_raising_the_slider_never_adds_an_object(page, crowd, tmp_path):
    def shown_at(score):
        page.fill("#score", str(score))
        objects = json.loads(saved(page, "#save-json"))["objects"]
        return [(each["label"], round(each["score"], 4)) for each in objects]

    page.goto(crowd)
    choose(page, PHOTO)
    says(page, "5 objects")
    expect(page.locator("#score")).to_have_value("0.25")
    expect(page.locator("#stricter")).to_contain_text("blue (0.60) and other classes (0.30)")
    assert shown_at(0.31) == [("blue", 0.8)]
    assert len(assert_snippets_agree(page, tmp_path)["objects"]) == 1
    assert shown_at(0.6) == [("blue", 0.8)]
    lowered, configured = shown_at(0.24), shown_at(0.25)
    assert len(configured) == 5
    assert {*configured, ("blue", 0.35), ("blue", 0.45)} < set(lowered)


def test_one_class_of_a_crowd_is_counted_as_its_curl_line_does(page, crowd, tmp_path):
    wide = photos.painted((1152, 640))
    page.goto(crowd)
    choose(page, wide)
    page.fill("#score", "0.05")
    says(page, "300 objects, and more past the limit")
    among_all = int(page.inner_text(".chip[value=red] .number").removesuffix("+"))
    page.press(".chip[value=red]", "Enter")
    alone = len(assert_snippets_agree(page, tmp_path, file=wide)["objects"])
    assert alone > among_all
    says(page, f"{alone} objects")
    expect(page.locator(".chip[value=red]")).to_have_text(f"red{alone}")
    expect(page.locator(".chip[value=green]")).to_contain_text("+")


def test_the_manual_s_fetch_from_another_origin(page, paint, web, caplog):
    (example,) = manual.blocks(manual.ROOT / "docs/web.md", "js")
    script = f"async (x) => {{ const file = new Uint8Array(x); {example} return objects.length; }}"

    def fetch(site, server):
        # This route has no content security policy, so it stands in for the user's own site.
        page.goto(f"{site}/openapi.json")
        return page.evaluate(script.replace("http://localhost:8080", server), list(PHOTO))

    with in_front_of(paint.server.grpc_url, [web]) as other:
        with pytest.raises(Error, match="Failed to fetch"):
            fetch(other, web)
        assert f"add --allow-origin {other}" in caplog.text
        assert fetch(web, other) == 2
