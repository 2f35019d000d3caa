"""The page from a keyboard, and on a phone."""

import io

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from support import browser as browsers
from support import photos
from support.photo_page import (
    PHOTO,
    RED,
    answer_with,
    choose,
    made_up,
    says,
    wait_for_picture,
)


def test_many_photos_and_their_states_from_the_keyboard(page):
    page.keyboard.press("Tab")
    expect(page.get_by_role("button", name="Choose photos")).to_be_focused()
    with page.expect_file_chooser() as chooser:
        page.keyboard.press("Enter")
    files = [PHOTO, photos.painted((64, 64)), photos.cut_short(), bytes(3 << 20)]
    chooser.value.set_files([{"name": "a", "mimeType": "", "buffer": each} for each in files])
    expect(page.locator("#strip span")).to_have_text(["2", "0", "!", "!"])

    page.focus("#show-code")
    for _ in range(3):
        page.keyboard.press("Shift+Tab")
    expect(page.locator(".card.active")).to_be_focused()

    page.focus("#strip [aria-current=true]")
    page.keyboard.press("ArrowRight")
    says(page, "Nothing found")
    for title in ("Damaged photo", "Too large"):
        page.keyboard.press("ArrowRight")
        says(page, title)
        expect(page.locator("#save-json")).to_be_disabled()
    for _ in files:
        page.press("#remove", "Enter")
    expect(page.get_by_role("button", name="Choose photos")).to_be_focused()


def test_the_focus_survives_a_result(page):
    with page.expect_file_chooser() as chooser:
        page.press("#welcome [data-action=choose]", "Enter")
    chooser.value.set_files({"name": "a.png", "mimeType": "", "buffer": PHOTO})
    wait_for_picture(page)
    expect(page.locator("#summary")).to_be_focused()

    held = []
    page.route("**/predict*", lambda route: held.append(route))
    with page.expect_request("**/predict*"):
        page.press("#score", "ArrowLeft")
    page.locator(".card").first.press("ArrowDown")
    held[0].continue_()
    wait_for_picture(page)
    expect(page.locator(".card").last).to_be_focused()


@pytest.mark.parametrize(("width", "height"), [(360, 640), (1280, 720)])
def test_every_control_is_in_reach(page, width, height):
    page.set_viewport_size({"width": width, "height": height})
    answer_with(page, [made_up(RED, f"class number {n}") for n in range(14)])
    choose(page, PHOTO, b"")
    wait_for_picture(page)
    is_on_top = """(control) => {
        const { left, top, width, height } = control.getBoundingClientRect();
        const at = (y) => document.elementFromPoint(left + width / 2, y);
        return [top + 2, top + height - 2].every((y) => control.contains(at(y)));
    }"""
    # Backwards, since that is the way in which a control scrolls under the photo.
    page.focus("#show-code")
    visited = []
    while "remove" not in visited:
        page.keyboard.press("Shift+Tab")
        name, is_clear, size = page.evaluate(f"""() => {{
            const x = document.activeElement;
            return [x.id || x.className, ({is_on_top})(x), Math.min(x.offsetWidth, x.offsetHeight)];
        }}""")
        assert is_clear, name
        assert size >= (44 if width == 360 else 24), name
        visited.append(name)
    assert (visited.count("chip"), visited.count("card active")) == (14, 1)
    assert page.locator("#chips").evaluate(
        "x => x.scrollWidth <= x.clientWidth && x.scrollHeight <= x.clientHeight"
    )


def test_a_phone_in_the_dark(browser, web):
    phone = {"viewport": {"width": 360, "height": 720}, "has_touch": True, "color_scheme": "dark"}
    with browsers.tab(browser, web, device_scale_factor=1.5, **phone) as page:
        assert np.asarray(Image.open(io.BytesIO(page.screenshot()))).mean() < 90
        choose(page, b"no photo")
        says(page, "Not a photo")
        choose(page, PHOTO, name="long" * 60)
        wait_for_picture(page)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        page.tap("#canvas", position={"x": 448 * 360 / 640, "y": 304 * 360 / 640})
        expect(page.locator(".card.active h3")).to_have_text("blue")
        expect(page.locator(".card.active")).to_be_in_viewport()
        expect(page.locator("#canvas")).to_be_in_viewport(ratio=1)


def test_a_phone_on_its_side_shows_the_cards_beside_the_photo(page):
    page.set_viewport_size({"width": 740, "height": 360})
    choose(page, PHOTO, PHOTO)
    wait_for_picture(page)
    expect(page.locator(".card h3").first).to_be_in_viewport(timeout=2000)
    assert page.locator("#canvas").bounding_box()["height"] > 180
