"""Fixtures for tests in a real Chromium."""

import os
import re
import shutil

import pytest

from tests.support.peers import NODE

PHONE = {"viewport": {"width": 375, "height": 700}, "has_touch": True, "is_mobile": True}
_LOCAL = re.compile(r"//(127\.0\.0\.1|localhost):")
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def _playwright():
    """Imported late, so that the tests can be collected without it."""
    from playwright import sync_api

    sync_api.expect.set_options(timeout=20_000)
    return sync_api


def expect(subject):
    return _playwright().expect(subject)


def chromium():
    """The headless shell draws no window around a page, which saves nearly half of the work."""
    found = map(shutil.which, ("chromium-headless-shell", "chromium", "google-chrome"))
    return os.environ.get("CHROMIUM") or next(filter(None, found), None)


def launch(playwright):
    assert chromium(), "Install Chromium, or set CHROMIUM to its path."
    return playwright.chromium.launch(executable_path=chromium(), args=_QUIET)


@pytest.fixture(scope="module")
def browser():
    with _playwright().sync_playwright() as playwright:
        yield launch(playwright)


@pytest.fixture
def new_page(browser):
    """Opens a link in a browser of its own. A script error, or a breach of the content policy, fails the test."""
    contexts, complaints = [], []

    def open_page(link, **options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: complaints.append(error))
        page.on(
            "console",
            lambda message: "Content Security Policy" in message.text and complaints.append(message),
        )
        page.on("request", lambda request: _LOCAL.search(request.url) or complaints.append(request.url))
        page.goto(link)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert complaints == []


def signed_in(page):
    expect(page.get_by_role("navigation")).to_be_visible()
    page.wait_for_load_state()
    return page


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def serious_findings(page):
    expect(page.locator("[aria-disabled]")).to_have_count(0)
    page.evaluate((NODE / "node_modules" / "axe-core" / "axe.min.js").read_text())
    page.evaluate("Promise.all(document.getAnimations().map((animation) => animation.finished))")
    found = page.evaluate("axe.run({preload: false})")["violations"]
    return [
        (each["id"], [node["html"][:120] for node in each["nodes"]])
        for each in found
        if each["impact"] in ("moderate", "serious", "critical")
    ]


def go(page, path):
    page.goto(re.match(r"http://[^/]+", page.url)[0] + path)


def with_authenticator(page):
    """Chromium's virtual one, which verifies its user and signs for real."""
    session = page.context.new_cdp_session(page)
    session.send("WebAuthn.enable")
    abilities = dict.fromkeys(("hasResidentKey", "hasUserVerification", "isUserVerified"), True)
    options = {"protocol": "ctap2", "transport": "internal", **abilities}
    device = session.send("WebAuthn.addVirtualAuthenticator", {"options": options})
    return lambda method, **fields: session.send(f"WebAuthn.{method}", device | fields)
