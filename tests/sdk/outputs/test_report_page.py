"""Reports, as a real Chromium shows them."""

import base64
import io
import os
import random
from pathlib import Path
from urllib.parse import unquote_to_bytes

import pytest
from PIL import Image
from playwright.sync_api import expect

from closeup import Classification, DetectedObject
from closeup._outputs.report import report_file
from closeup._outputs.report.gallery import MOST_TILES, Origin
from support import browser as browsers
from support import photos
from support.folders import put, write

MARKUP = """<img src=x onerror="throw 1"><b>'a' "b" &amp; #1?%41"""
BOX = (8, 8, 40, 40)


@pytest.fixture(scope="module")
def browser():
    with browsers.chromium() as launched:
        yield launched


@pytest.fixture
def path(tmp_path):
    return tmp_path / "report.html"


def found(label, score, box=BOX, **more):
    return DetectedObject(
        **{"box": box, "label": label, "class_id": 0, "score": score, "classifications": {}, **more}
    )


def picture():
    return photos.canvas((64, 64), red=BOX)


def totals(page):
    return dict(zip(*(page.locator(x).all_inner_texts() for x in ("dt", "dd")), strict=True))


def colour(image):
    data = base64.b64decode(image.get_attribute("src").partition(",")[2])
    return Image.open(io.BytesIO(data)).resize((1, 1)).getpixel((0, 0))


def test_a_job_s_crops_sources_and_failures(browser, job, tmp_path):
    stored = photos.canvas((640, 480), red=(64, 64, 192, 160), blue=(384, 256, 512, 352))
    exif = Image.Exif()
    exif[0x0112] = 6
    turned = write(f"in/{MARKUP}.jpg", photos.encode(stored, "JPEG", exif=exif, quality=95))
    latin = put(os.fsdecode(b"in/caf\xe9.png"))
    put("in/empty.png", colour=None)
    write(f"in/cut {MARKUP}.jpg", photos.cut_short())
    assert not job("in", report="new/report.html").ok

    with browsers.tab(browser, (tmp_path / "new/report.html").as_uri()) as page:
        counts = {"Photos": "3", "Objects": "3", "Photos without objects": "1", "Failures": "1"}
        assert totals(page) == counts
        expect(page.locator("#s0 .counts a")).to_have_text(["red2", "blue1"])
        red, blue = page.locator("#s0 article").all()
        for group, channel in ((red, 0), (blue, 2)):
            for pixel in map(colour, group.locator("img").all()):
                assert pixel[channel] > 220 > 60 > sum(pixel) - pixel[channel]
        links = [each.evaluate("x => x.pathname") for each in red.locator("a").all()]
        assert {Path(os.fsdecode(unquote_to_bytes(x))) for x in links} == {
            each.resolve() for each in (turned, latin)
        }
        expect(blue.locator("a")).to_have_text(str(turned))
        expect(page.locator("section", has_text="nothing found")).to_contain_text("in/empty.png")
        expect(page.locator("#failures th")).to_have_text(f"in/cut {MARKUP}.jpg")
        expect(page.locator("#failures td")).to_contain_text("image_truncated")


def test_labels_with_markup_and_quotes_stay_text(browser, path):
    ranked, read = ([Classification(label=MARKUP, class_id=x, score=0.5)] for x in (3, -1))
    plate = found(MARKUP, 0.7, classifications={"number": read})
    car = found(
        MARKUP,
        0.9,
        classifications={"make": ranked, "colour": []},
        parts={"plate": [plate], "wheel": []},
        skipped={"year": "too_small"},
    )
    with report_file.writing(path, {}) as report:
        report.add(Origin(f"</style>{MARKUP}", detail=MARKUP), [car], picture)

    with browsers.tab(browser, path.as_uri()) as page:
        titles = [x.locator("h2, h3 span").all_inner_texts() for x in page.locator("section").all()]
        assert dict(titles) == {
            "Objects": MARKUP,
            "Part plate": MARKUP,
            "Part wheel": "not found",
            "Classifier colour": "none of these",
            "Classifier make": MARKUP,
            "Classifier number": "text",
            "Classifier year": "too small",
        }
        first = page.locator("figure").first
        expect(first).to_have_attribute("title", f"{MARKUP} </style>{MARKUP} {MARKUP}")
        expect(first.locator("p").first).to_have_text(f"0.90{MARKUP}")
        assert page.locator("img").count() == page.locator("figure").count() == len(titles)


def test_ten_thousand_objects_on_a_phone(browser, path):
    chance = random.Random(0)
    labels = chance.choices(["person", *map(str, range(60))], [200, *[1] * 60], k=9999)
    objects = [found(x, chance.randrange(30, 100) / 100) for x in (*labels, "rare" * 40)]
    with report_file.writing(path, {}) as report:
        for start in range(0, len(objects), 50):
            report.add(Origin(f"{start}.jpg"), objects[start : start + 50], picture)
    people = sorted(each.score for each in objects if each.label == "person")

    with browsers.tab(browser, path.as_uri(), viewport={"width": 360, "height": 720}) as page:
        shown = page.locator("figure").count()
        assert MOST_TILES - 62 < shown <= MOST_TILES
        expect(page.locator(".note")).to_contain_text(f"{shown:,} of 10,000 crops")
        counts = page.locator(".counts b").all_text_contents()
        assert sum(int(each.replace(",", "")) for each in counts) == 10_000
        assert page.evaluate("document.documentElement.scrollWidth") == 360

        group = page.locator("article").first
        scores = list(map(float, group.locator("figure b").all_text_contents()))
        assert scores == people[: len(scores)]
        expect(group.locator("> p")).to_have_text(f"{len(people) - len(scores):,} surer not shown")
        expect(group.locator("figure").last).to_be_hidden()
        group.locator("summary").click()
        expect(group.locator("figure").last).to_be_visible()

        page.locator("section > details summary").click()
        page.locator(".counts a", has_text="rare").click()
        expect(page.locator("article:target img")).to_be_in_viewport()
