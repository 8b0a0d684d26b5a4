"""The machine's own Chromium, kept off the network."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

_QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
_OFFLINE = ["--disable-background-networking", "--disable-component-update"]


@contextmanager
def chromium():
    expect.set_options(timeout=60_000)
    path = shutil.which("chromium")
    assert path, "chromium is not on PATH"
    with sync_playwright() as driver, driver.chromium.launch(executable_path=path, args=_QUIET + _OFFLINE) as browser:
        yield browser


def sign_in(page, url, token):
    """At any address, which is then shown."""
    page.goto(url)
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


def fits_a_phone(page):
    """Whether the page needs no scrolling sideways on a narrow screen."""
    size = page.viewport_size
    page.set_viewport_size({"width": 360, "height": 700})
    width = page.evaluate("document.documentElement.scrollWidth")
    page.set_viewport_size(size)
    return width <= 360
