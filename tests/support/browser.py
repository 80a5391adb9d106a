"""Debian's Chromium, through Playwright."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support.processes import DEADLINE_S
from tests.support.system_parts import need_program

PHONE, DESKTOP = {"width": 390, "height": 800}, {"width": 1280, "height": 900}


@contextmanager
def chromium():
    expect.set_options(timeout=DEADLINE_S * 1000)
    program = need_program("chromium")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=["--disable-gpu"]) as browser,
    ):
        yield browser


@contextmanager
def watched_page(browser, address, size=DESKTOP):
    """Fails if the page asks anything of another host, or if its console shows an error."""
    complaints, asked = [], []
    with browser.new_context(base_url=address, viewport=size) as context:
        context.set_default_timeout(DEADLINE_S * 1000)
        page = context.new_page()
        context.on("request", lambda request: asked.append(request.url))
        page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        yield page
    assert asked
    assert [url for url in asked if not url.startswith((f"{address}/", "data:"))] == []
    assert complaints == []
