"""`closeup web --index`: its route, and its page in a real Chromium."""

import os
import queue
import threading
from contextlib import chdir, contextmanager

import jsonschema
import pytest
import requests
from playwright.sync_api import expect

from closeup import LocalServer
from closeup.search import Index, IndexJob
from closeup.web import WebServer, schema
from support import browser as browsers
from support import indexes
from support.indexes import put
from support.web import in_front_of

MARKUP = """<img src=x onerror="throw 1">"""
SCHEMA = schema.document()


@pytest.fixture(scope="module")
def library(looking, looking_config, tmp_path_factory):
    """16 photos with a red and a blue patch."""
    with chdir(folder := tmp_path_factory.mktemp("archive")):
        names = [*map(str, range(14)), MARKUP, os.fsdecode(b"caf\xe9")]
        for number, name in enumerate(names):
            put(folder / f"{name}.png", 4 * number, ("red", "blue"))
        IndexJob(folder, out="library").run(looking.client)
        with Index("library", LocalServer(looking_config)) as index:
            yield index


@pytest.fixture(scope="module")
def web(library, looking):
    with in_front_of(looking.server.grpc_url, index=library) as url:
        yield url


def search(web, body=None, **query):
    response = requests.request("POST" if body else "GET", f"{web}/search", params=query, json=body)
    name = "Matches" if response.ok else "Error"
    jsonschema.validate(response.json(), {**SCHEMA, "$ref": f"#/components/schemas/{name}"})
    return response.json()


def test_the_route_gives_what_the_sdk_does(web, library, looking):
    matches = search(web, text="a red car", top=40, classes="red")["matches"]
    expected = library.like_text("a red car", top=40, classes="red")
    assert [(x["file"], x["similarity"]) for x in matches] == [
        (str(x.file), x.similarity) for x in expected
    ]
    assert search(web, like=matches[5]["id"])["matches"][0]["id"] == matches[5]["id"]
    (found,) = looking.predict(indexes.photo(12)).objects
    body = {"network": library.network, "features": found.features["look"]}
    assert search(web, body)["matches"][0]["file"] == "3.png"

    for refused, cause in (
        (search(web, body | {"network": "other"}), "another network"),
        (search(web, body | {"features": [1]}), "16 finite numbers"),
        (search(web, body | {"features": [[1]]}), "must be JSON"),
        (search(web, body | {"features": [1] * 400_000}), "1 MiB"),
        (search(web), "give one of"),
        (search(web, like="1 OR 1=1"), "whole number"),
        (search(web, like="1"), "no longer in the index"),
        (search(web, text="car", classes="red') --"), "has no class"),
        (search(web, text="car", top=10**6), "top must be"),
        (search(web, txet="car"), "did you mean 'text'"),
    ):
        assert cause in refused["message"]


@contextmanager
def running(job, server):
    ready, stop = queue.Queue(), threading.Event()
    thread = threading.Thread(target=lambda: job.run(server, on_ready=ready.put, stop=stop))
    thread.start()
    try:
        yield ready.get(timeout=120)
    finally:
        stop.set()
        thread.join()


def test_the_job_takes_the_server_that_the_index_has_recorded(library, looking):
    with running(WebServer(port=0, index=library.folder), LocalServer()) as url:
        described = requests.get(f"{url}/describe").json()
    assert described["index"]["network"] == described["classifiers"]["look"]["network"]
    assert described["build"] == looking.client.describe().build


def test_the_page(web, library, paint):
    with browsers.chromium() as browser, browsers.tab(browser, web) as page:
        tiles, status = page.locator("#matches li"), page.locator("#matches-status")
        page.get_by_role("searchbox").fill("a red car")
        page.keyboard.press("Enter")
        expect(status).to_have_text("30 matches, best first")
        page.get_by_role("button", name="Show more").click()
        expect(tiles).to_have_count(32)
        expect(page.get_by_role("button", name="Show more")).to_be_hidden()
        expect(tiles.first).to_contain_text(str(library.like_text("a red car")[0].file))
        expect(tiles.first.locator("img")).not_to_have_js_property("naturalWidth", 0)

        page.get_by_label("Only this class").select_option("blue")
        expect(tiles).to_have_count(16)
        tiles.filter(has_text=MARKUP).get_by_role("button", name="Find similar").click()
        expect(page.locator("#matches-title")).to_have_text(f"Like the blue in {MARKUP}.png")
        expect(tiles.first).to_contain_text(f"1.00{MARKUP}.png")
        page.keyboard.press("Escape")

        page.get_by_role("searchbox").fill("red " * 20)
        page.keyboard.press("Enter")
        expect(status).to_contain_text("The text is too long")
        page.keyboard.press("Escape")

        page.set_viewport_size({"width": 360, "height": 640})
        upload = {"name": "a.png", "mimeType": "image/png", "buffer": indexes.photo(12)}
        page.set_input_files("#files", upload)
        page.locator(".card").get_by_role("button", name="Find similar").click()
        expect(tiles.first).to_contain_text("red1.003.png")
        assert page.evaluate("(x = document.querySelector('.found')).scrollWidth <= x.clientWidth")

        with in_front_of(paint.server.grpc_url) as plain, browsers.tab(browser, plain) as other:
            other.set_input_files("#files", upload)
            expect(other.locator(".card")).to_have_count(1)
            assert other.locator(".search, .similar").count() == 0
