"""Fixtures for tests in a real Chromium."""

import os
import re
import shutil
import time

import pytest

from tests.support.peers import NODE, PATIENCE

PHONE = {"viewport": {"width": 375, "height": 700}, "has_touch": True, "is_mobile": True}
_LOCAL = re.compile(r"//(127\.0\.0\.1|localhost):")
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]

# A page ignores a press until its scripts have run, and for a moment after news has moved a button. Playwright
# waits for what is disabled, and aims again if its press falls through, so with this no press is lost.
_PRESS_ONLY_WHAT_LISTENS = """
if (location.protocol === "http:") {
  const sheet = new CSSStyleSheet();
  sheet.replaceSync("[aria-disabled=true] { pointer-events: none }");
  document.adoptedStyleSheets = [sheet];
  new MutationObserver((_, observer) => {
    if (!document.documentElement) return;
    document.documentElement.ariaDisabled = "true";
    observer.disconnect();
  }).observe(document, { childList: true });
  addEventListener("load", () => (document.documentElement.ariaDisabled = null));
}
"""


def _playwright():
    """Imported late, so that the tests can be collected without it."""
    from playwright import sync_api

    sync_api.expect.set_options(timeout=20_000)
    return sync_api


class _Expectation:
    """Playwright gives up at once on a locator with several matches, which the page before may have. This waits."""

    def __init__(self, subject):
        self._subject = subject

    def __getattr__(self, name):
        expect = _playwright().expect
        check = getattr(expect(self._subject), name)

        def wait_for(*arguments, **options):
            try:
                check(*arguments, **options)
            except AssertionError as error:
                if "strict mode violation" not in str(error):
                    raise
                expect(self._subject.nth(1)).to_have_count(0)
                check(*arguments, **options)

        return wait_for


def expect(subject):
    return _Expectation(subject)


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


def new_context(browser, **options):
    context = browser.new_context(**options)
    context.add_init_script(_PRESS_ONLY_WHAT_LISTENS)
    return context


@pytest.fixture
def new_page(browser):
    """Opens a link in a browser of its own. A script error, or a breach of the content policy, fails the test."""
    contexts, complaints = [], []

    def open_page(link, **options):
        contexts.append(new_context(browser, **options))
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


def armed(page):
    """Returns once the page heeds keys and presses."""
    expect(page.locator("[aria-disabled]")).to_have_count(0)
    return page


def stop_the_clock(page):
    """From now on, time passes in the page only with `page.clock.run_for`."""
    page.clock.install(time=(now := time.time()))
    page.clock.pause_at(now + 10 * PATIENCE)


def type_steadily(page, text, gap):
    """With the clock stopped, no stall of the machine can turn text into single keys."""
    for key in text:
        page.keyboard.type(key)
        page.clock.run_for(gap)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def serious_findings(page):
    if not armed(page).evaluate("'axe' in window"):
        page.evaluate((NODE / "node_modules" / "axe-core" / "axe.min.js").read_text() + ";0")
    page.evaluate("Promise.all(document.getAnimations().map((animation) => animation.finished))")
    found = page.evaluate(
        "axe.run({preload: false, resultTypes: ['violations']}).then((all) => all.violations)"
    )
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
