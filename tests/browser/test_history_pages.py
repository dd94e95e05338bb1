"""The history, the log, the receipt and the overview, for a reader in Berlin."""

import csv
import re
from contextlib import closing

import pytest

from sayso.core import times
from sayso.core.roles import Role
from sayso.core.shapes import Ask
from sayso.policy.grants import Widening
from sayso.service.context import Service
from sayso.service.controls import grants, policy_changes
from sayso.service.log import erasure
from sayso.service.requests import approvals, presence, voting
from tests.service.calls import hold_at, read, run
from tests.service.conftest import ADMIN, AGENT, submit
from tests.service.team import hold, join
from tests.service.world import SERVER
from tests.support.browser import PHONE, button, expect, go, serious_findings, signed_in

BERLIN = {"timezone_id": "Europe/Berlin", "locale": "en-GB"}
TRICKS = "\u202etxt.exe<img src=x onerror=alert(1)></pre>{{7*7}}"
# On 26 October 2025 the clocks went back, so that day had 25 hours.
MOMENTS = {
    "before": "2025-10-25T21:59Z",
    "first": "2025-10-25T22:01Z",
    "last": "2025-10-26T22:59Z",
    "after": "2025-10-26T23:01Z",
}


@pytest.fixture(scope="module")
def ids(shared_sayso):
    """The store is filled before its service starts, with a clock of its own."""
    shared_sayso.home.prepare()
    with closing(Service(shared_sayso.home, "http://127.0.0.1:1")) as service:
        clock, made = service.clock, {}
        policy_changes.start(service)
        presence.open_relay(service, AGENT, "relay", SERVER)
        for name, moment in MOMENTS.items():
            service.clock = lambda moment=moment: times.from_iso(moment)
            made[name] = hold_at(service, "payments", "create_refund", when=name)
            voting.reject(service, ADMIN, made[name])
        giving = hold(service, "send", n=1)
        voting.approve(service, ADMIN, giving, grant=grants.Terms(3600, None, Widening(any=["n"])))
        made["granted"] = hold(service, "send", n=2)
        service.clock = clock
        erasure.erase_request(service, ADMIN, made["after"])
        read(service, note=TRICKS)
        for n in range(3):
            made["ran"] = run(service, hold(service, path=f"/srv/<b>docs/{n}"), "Paid Öztürk" * (n == 2))
        made["large"] = submit(service, "w", content=TRICKS + "x" * 500_000)["id"]
        bot = join(service, "billing-bot", role=Role.AGENT)
        made["approval"] = approvals.ask(service, bot, Ask(summary="Send the invoice"))["id"]
    return made


@pytest.fixture
def page_at(shared_sayso, ids, new_page):
    def open_page(path, token=None, **options):
        page = signed_in(new_page(shared_sayso.sign_in_link(token), **BERLIN | options))
        go(page, path)
        return page

    return open_page


def expect_requests(page, *ids):
    links = page.locator(".rows li > a")
    expect(links).to_have_count(len(ids))
    assert [link.get_attribute("href") for link in links.all()] == [f"/requests/{each}" for each in ids]


def test_the_history_finds_by_words_agents_and_the_readers_days(page_at, ids):
    page = page_at("/history")
    expect(page.locator("#period")).to_have_text("Dates are in Europe/Berlin.")
    page.get_by_label("Since").fill("2025-10-26")
    page.get_by_label("Until").fill("2025-10-26")
    page.get_by_role("searchbox").fill("Payments.create_refund")
    button(page, "Search").click()
    expect_requests(page, ids["last"], ids["first"])
    expect(page.locator(".rows time").first).to_contain_text("26 Oct 2025, 23:59 CET")

    go(page, "/history?q=O\u0308ZTÜRK&status=approved")
    expect_requests(page, ids["ran"])
    go(page, "/history")
    page.get_by_label("Agent", exact=True).select_option("billing-bot")
    button(page, "Search").click()
    expect_requests(page, ids["approval"])
    go(page, "/history?since=soon")
    expect(page.get_by_role("main").get_by_role("alert")).to_contain_text("'soon' is no time")


def test_the_log_reads_and_shows_times_in_the_readers_zone_from_the_first_visit(page_at, ids):
    page = page_at("/log?since=2025-10-26&until=2025-10-26&event=request.created&tool=payments.create_refund")
    expect(page.locator("#period")).to_contain_text(
        "in Europe/Berlin. This is the log from 26 Oct 2025, 00:00:00 CEST up to 27 Oct 2025, 00:00:00 CET."
    )
    expect(page.locator(".log time")).to_have_text(
        ["26 Oct 2025, 23:59:00 CET", "26 Oct 2025, 00:01:00 CEST"]
    )
    expect(page.locator(".log dd")).to_have_text(['{"when":"last"}', '{"when":"first"}'])
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    rows = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert [row["arguments"] for row in rows] == ['{"when":"first"}', '{"when":"last"}']

    go(page, f"/log?request={ids['after']}&event=request.created")
    expect(page.locator(".log dd")).to_contain_text("erased by entry")
    go(page, f"/log?request={ids['ran']}")
    expect(page.locator(".log dt")).to_have_text(["Arguments", "Result", "Arguments"])
    go(page, f"/log?request={ids['large']}")
    expect(page.locator(".log dd")).to_contain_text("<img src=x onerror=alert(1)>")
    assert len(page.content()) < 50_000

    go(page, f"/requests/{ids['first']}/receipt")
    page.emulate_media(media="print")
    expect(page.get_by_role("main")).to_contain_text("rejected it at 26 Oct 2025, 00:01:00 CEST.")
    go(page, f"/requests/{ids['granted']}/receipt")
    expect(page.get_by_role("main")).to_contain_text("until 27 Oct 2025, 01:01:00 CET, allows it.")
    assert not re.search(r"\dT\d\d:", page.get_by_role("main").inner_text())


def test_a_program_gets_utc_and_an_unknown_zone_its_offset(shared_sayso, ids):
    def page(**headers):
        headers["Authorization"] = f"Bearer {shared_sayso.token}"
        return shared_sayso.http("GET", "/log?since=2025-10-26", headers).read().decode()

    assert "2025-10-26 00:00:00 UTC" in page() and "2025-10-26 00:00:00 UTC" in page(
        Cookie="sayso_zone=../x:0"
    )
    unknown = page(Cookie="sayso_zone=Asia/Nowhere:330")
    assert "UTC+05:30" in unknown and "2025-10-25 18:30:00 UTC" in unknown


@pytest.mark.parametrize("options", [{}, {**PHONE, "color_scheme": "dark"}], ids=["desktop", "dark phone"])
def test_the_pages_fit_and_have_no_finding(page_at, ids, options):
    page = page_at("/history", **options)
    for path in ("/history", "/log", "/overview?days=7", f"/requests/{ids['ran']}/receipt"):
        go(page, path)
        page.evaluate("document.querySelectorAll('main details').forEach((each) => (each.open = true))")
        assert serious_findings(page) == [], path
        assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"], path


def test_the_overview_counts_and_an_admin_ends_a_prompt(shared_sayso, page_at):
    page = page_at("/overview", shared_sayso.new_token("fay", "approver"))
    expect(page.locator("#calls h3")).to_have_text(["0 allowed", "5 asked", "0 refused"])
    expect(page.locator(".prompt")).to_contain_text("An admin can add it")

    page = page_at("/overview")
    expect(page.locator("#calls .hint")).to_contain_text("in Europe/Berlin")
    expect(page.locator("#calls h3")).to_have_text(["1 passed", "0 allowed", "5 asked", "0 refused"])
    expect(page.get_by_role("img", name="Asked: at most 5").locator("rect")).to_have_count(1)
    page.get_by_text("Show as a table").click()
    expect(page.locator("#calls tbody tr")).to_have_count(30)
    expect(page.locator(".prompt pre")).to_contain_text('under(args.path, "/srv/<b>docs")')

    page.get_by_text("Put it in force").click()
    button(page, "Add the rule").click()
    expect(page.locator(".prompt [role=status]")).to_contain_text("The rule is in force.")
    assert "/srv/<b>docs" in shared_sayso.home.policy.read_text()
    page.reload()
    expect(page.locator(".prompt")).to_have_count(0)
