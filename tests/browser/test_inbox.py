"""The inbox in a real Chromium."""

import re

import pytest

from sayso.core import limits
from tests.support.browser import (
    PHONE,
    armed,
    button,
    expect,
    go,
    serious_findings,
    signed_in,
    stop_the_clock,
    type_steadily,
)
from tests.support.peers import NODE_BIN, request_of, text_of, tool

TRICKS = "\x1b[2J\u202etxt.exe\u200b<img src=x onerror=alert(1)></pre></textarea><script>x</script>{{7*7}}"


@pytest.fixture
def inbox(sayso, new_page):
    return lambda token=None, **options: signed_in(new_page(sayso.sign_in_link(token), **options))


def without_news(page):
    page.route("**/inbox/live*", lambda route: route.abort())
    page.reload()  # News may already be on its way.
    return page


def test_hold_edit_approve_and_reject_on_the_filesystem_server(sayso, files, inbox):
    notes = files / "notes.txt"
    page = inbox()
    expect(page.get_by_role("heading", level=1)).to_have_text("Connect an agent")
    client = sayso.relay([NODE_BIN / "mcp-server-filesystem", files], "--agent", "coder")
    call = client.start_call("write_file", {"path": str(notes), "content": "one\r\ntwo\r\n"})

    expect(page.locator("#heading")).to_contain_text("coder wants filesystem to run")
    expect(page.locator("#heading")).to_contain_text("Agent is waiting")
    expect(page).to_have_title("(1) write_file · Sayso")
    page.locator(".bar").get_by_role("link", name="Edit").click()
    page.get_by_label("content").fill("one\n2\n")
    button(page, "Review the change").click()
    expect(page.locator("#review del")).to_contain_text("two")
    assert not notes.exists()
    button(page, "Approve as edited").click()

    assert "edited this call" in text_of(client.result(call))
    assert notes.read_bytes() == b"one\r\n2\r\n"
    expect(page.locator("#verdict")).to_contain_text("Approved by ada, with an edit. It ran once.")
    expect(page.locator(".result")).to_contain_text("Successfully wrote")
    expect(page.locator(".timeline")).to_contain_text("ada edited the arguments")

    call = client.start_call("write_file", {"path": str(notes), "content": "gone"})
    page.get_by_role("link", name="Next request").click()
    button(page, "Reject").click()
    page.get_by_label("Comment for the agent").fill("Keep my notes")
    page.keyboard.press("Enter")
    assert "Keep my notes" in text_of(client.result(call))
    expect(page.locator("#verdict")).to_contain_text("Rejected by ada")
    assert notes.read_bytes() == b"one\r\n2\r\n"


def test_an_invalid_edit_keeps_what_was_typed_and_a_cut_shows_the_next_time(sayso, server, inbox):
    client = sayso.relay(server)
    call = client.start_call("refund", {"amount": 500})
    page = inbox()
    go(page, f"/requests/{sayso.await_one()}/edit")
    page.get_by_text("More arguments").click()
    page.get_by_label("note").fill("capped")
    for typed, complaint in (
        ("fifty", "amount: write a number"),
        ("0", "amount: 0 is less than the minimum"),
    ):
        page.get_by_label("amount").fill(typed)
        button(page, "Review the change").click()
        expect(page.get_by_label("amount")).to_have_accessible_description(re.compile(complaint))
        expect(page.get_by_label("amount")).to_be_focused()
        expect(page.get_by_label("amount")).to_have_value(typed)
    page.get_by_label("amount").fill("50")
    button(page, "Review the change").click()
    button(page, "Approve as edited").click()
    client.result(call)
    assert server.calls() == [{"amount": 50, "note": "capped"}]
    expect(page.locator("#verdict")).to_be_visible()

    client.start_call("refund", {"amount": 500})
    go(page, f"/requests/{sayso.await_one()}")
    earlier = page.locator(".note", has_text="Asked before")
    expect(earlier.locator("del").first).to_have_text("500")
    expect(earlier.locator("ins").first).to_have_text("50")


def test_an_edit_changes_only_what_was_touched(sayso, inbox):
    properties = {"mode": {"enum": ["a", "b"]}, "force": {"type": "boolean"}}
    server = sayso.simulator(
        [tool("write", inputSchema={"properties": properties, "additionalProperties": True})]
    )
    untouched = {
        "big": 9007199254740993,
        "text": "\n" + TRICKS + "\0\r",
        "lead": "\nx",
        "list": [1, {"a": None}],
        "s": "7",
    }
    client = sayso.relay(server)
    call = client.start_call("write", {**untouched, "mode": "a", "force": True, "extra": 1})
    page = inbox()
    go(page, f"/requests/{sayso.await_one()}/edit")
    page.get_by_label("mode", exact=True).select_option('"b"')
    page.get_by_label("force", exact=True).select_option("false")
    page.get_by_label("Leave out extra").check()
    button(page, "Review the change").click()
    button(page, "Approve as edited").click()
    client.result(call)
    assert server.calls() == [{**untouched, "mode": "b", "force": False}]
    expect(page.locator("#verdict")).to_contain_text("with an edit")


def test_news_disturbs_nothing(sayso, server, inbox):
    client = sayso.relay(server, wait=0)
    first, second, third = (client.hold("write", {"n": n}) for n in range(3))
    page = inbox()
    go(page, f"/requests/{second}")
    places = [
        page.locator(f"[data-id='{third}']"),
        button(page, "Approve"),
        page.locator("#call"),
    ]
    before = [place.bounding_box() for place in places]
    button(page, "Reject").click()
    page.keyboard.type("half a thou")

    sayso.reject(first)
    client.hold("write", {"n": 3})
    expect(page.locator("#queue li")).to_have_count(4)
    expect(page).to_have_title(re.compile(r"^\(3\)"))
    page.keyboard.type("ght")
    expect(page.get_by_label("Comment for the agent")).to_have_value("half a thought")
    assert [place.bounding_box() for place in places] == before

    sayso.api(sayso.new_token("grace", "approver")).decide(second, "approve")
    expect(page.get_by_role("dialog")).to_contain_text("Approved by grace")
    expect(page.get_by_label("Comment for the agent")).to_have_value("half a thought")
    expect(page.locator("aside")).to_contain_text("grace, approver")


def test_a_double_press_does_not_decide_the_next_card_and_keys_can_be_off(sayso, server, inbox):
    client = sayso.relay(server)
    calls = [client.start_call("write", {"n": n}) for n in range(3)]
    ids = [request["id"] for request in sayso.await_pending(3)]
    page = armed(inbox())
    # The second press comes at the very moment that the next card can hear it.
    page.add_init_script(
        f"if (location.pathname.endsWith('{ids[1]}')) addEventListener('DOMContentLoaded', () =>"
        " document.querySelector('[data-decide=approve]').click())"
    )
    page.keyboard.press("a")
    client.result(calls[0])
    expect(page).to_have_url(re.compile(ids[1]))
    armed(page).keyboard.press("j")
    expect(page).to_have_url(re.compile(ids[2]))

    armed(page).keyboard.press("?")
    page.get_by_label("Use single-key shortcuts").uncheck()
    button(page, "Close").click()
    page.keyboard.press("a")
    page.wait_for_timeout(800)  # A key acts after half a second.
    assert [request["id"] for request in sayso.pending()] == ids[1:]


def test_a_card_that_is_out_of_date_approves_nothing(sayso, server, inbox):
    request_id = sayso.relay(server, wait=0).hold("write")
    page = without_news(inbox())
    page.evaluate("document.querySelector('#call').dataset.digest = 'of an earlier call'")
    button(page, "Approve").click()
    expect(page.locator("#problem")).to_contain_text("has changed since you saw it")
    assert sayso.show(request_id)["status"] == "pending"


def test_a_late_press_says_expired(sayso, server, inbox):
    sayso.start_with_shifted_clock()
    sayso.relay(server).start_call("write")
    sayso.await_one()
    page = without_news(inbox())
    sayso.pass_time(limits.PENDING_LIFETIME + 1)
    button(page, "Approve").click()
    expect(page.locator("#problem")).to_contain_text("expired")
    assert server.calls() == []


def test_when_the_agent_has_left_the_card_says_so_and_can_be_withdrawn(sayso, server, inbox):
    client = sayso.relay(server)
    call = client.start_call("write")
    request_id = sayso.await_one()
    page = inbox()
    client.cancel(call)
    expect(page.locator("#heading")).to_contain_text("Agent has left")
    button(page, "Approve").click()
    expect(page.locator(".copy")).to_contain_text(f'Call sayso_resume with the id "{request_id}"')

    button(page, "Withdraw").click()
    expect(page.locator("#verdict")).to_contain_text("Withdrawn by ada")
    assert request_of(client.resume(request_id))["status"] == "withdrawn"
    assert server.calls() == []


def test_repeats_make_one_card_and_one_notification_and_ask_again_reopens(sayso, server, inbox):
    client = sayso.relay(server, wait=0)
    page = inbox()
    page.add_init_script(
        "window.shown = []; window.Notification = class { static permission = 'granted';"
        " constructor(title, options) { shown.push(options.body) } }"
    )
    go(page, "/history")
    (request_id,) = {client.hold("write", {"password": "hunter2"}) for _ in range(50)}
    expect(page).to_have_title("(1) History · Sayso")
    sayso.reject(request_id)
    assert request_of(client.call("write", {"password": "hunter2"}))["status"] == "rejected"
    expect(page).to_have_title("History · Sayso")
    assert page.evaluate("shown") == ["agent wants write of simulator"]

    go(page, f"/requests/{request_id}")
    button(page, "Ask again").click()
    again = sayso.await_one()
    assert client.hold("write", {"password": "hunter2"}) == again != request_id
    button(page, "Approve").click()
    expect(page.locator("#verdict")).to_contain_text("Approved by ada")
    assert text_of(client.resume(request_id)).startswith("ran write")
    assert len(server.calls()) == 1


def test_all_of_a_long_statement_can_be_reached_on_a_phone(sayso, server, inbox):
    sql = (
        "SELECT " + "a_column_with_no_space" * 300 + ";\n" + "SELECT 1 FROM t;\n" * 2000 + "DROP TABLE users"
    )
    sayso.relay(server, wait=0).hold("write", {"sql": sql})
    page = inbox(**PHONE)
    assert page.locator(".fields pre").text_content() == sql
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]
    expect(button(page, "Approve")).to_be_in_viewport()

    page.get_by_role("link", name="There is more below").click()
    expect(page.locator("#unread")).to_be_hidden()
    last = page.locator(".fields .keyword", has_text="DROP").bounding_box()
    assert 56 < last["y"] < page.locator(".bar").bounding_box()["y"] - last["height"]


def test_text_stays_text_and_nothing_is_invisible_on_any_page(sayso, inbox):
    name = "<b>x</b>\"'"
    server = sayso.simulator([tool(name, description=TRICKS)])
    client = sayso.relay(server, wait=0)
    arguments = {"reason": TRICKS, TRICKS: [TRICKS], "sql": f"SELECT '{TRICKS}'\n"}
    done = client.hold(name, arguments)
    sayso.approve(done, arguments={**arguments, "reason": TRICKS * 2}, comment=TRICKS)
    client.resume(done)
    pending = client.hold(name, arguments)

    page = inbox()
    expect(page.locator("h1")).to_have_text(name)
    expect(page.locator(".text", has_text="reason")).to_contain_text(
        "⟨ESC⟩[2J⟨U+202E⟩txt.exe⟨U+200B⟩<img src=x"
    )
    expect(page.locator(".text", has_text="reason")).to_contain_text("own claim")
    expect(page.locator(".note", has_text="reason holds invisible")).to_be_visible()
    for path in ("/", f"/requests/{done}", f"/requests/{pending}/edit", "/history", f"/history?q={TRICKS}"):
        go(page, path)
        assert not set(page.evaluate("document.documentElement.textContent")) & set("\x1b\u202e\u200b")
        assert page.locator("body script, img[src=x], h1 b").count() == 0


def test_a_lost_connection_shows_and_recovers_in_every_tab(sayso, server, inbox):
    page = inbox()
    go(page, "/history")
    tabs = [page, *(page.context.new_page() for _ in range(7))]
    for tab in tabs[1:]:
        tab.goto(page.url)
    sayso.kill_service()
    for tab in tabs:
        expect(tab.locator("#connection")).to_contain_text("Connection lost")

    sayso.relay(server, wait=0).hold("write")
    for tab in tabs:
        expect(tab.locator("#connection")).to_be_empty()
        expect(tab).to_have_title("(1) History · Sayso")


def test_history_filters_searches_and_pages(sayso, server, inbox):
    coder, planner = (sayso.relay(server, "--agent", name, wait=0) for name in ("coder", "planner"))
    sayso.reject(planner.hold("refund", {"amount": 1, "note": 'Say "100%_sure"'}), comment="Duplicate")
    for n in range(55):
        coder.hold("write", {"n": n})
    page = inbox()
    page.keyboard.press("/")
    rows = page.locator(".rows li")
    expect(page.get_by_role("searchbox")).to_be_focused()
    expect(rows).to_have_count(50)
    page.get_by_role("link", name="Older requests").click()
    expect(rows).to_have_count(6)

    for query, count in [
        ("q=duplicate", 1),
        ('q="100%25_SURE"', 1),
        ("q=%25", 1),
        ("q=refund+coder", 0),
        ("status=rejected", 1),
    ]:
        go(page, f"/history?{query}")
        expect(rows).to_have_count(count)
    page.get_by_label("Agent", exact=True).select_option("coder")
    button(page, "Search").click()
    expect(page.get_by_text("No request matches")).to_be_visible()


def test_an_auditor_sees_the_card_and_no_buttons(sayso, server, inbox):
    sayso.relay(server, wait=0).hold("write")
    page = inbox(sayso.new_token("audrey", "auditor"))
    expect(page.locator("#actions")).to_have_text("You can read this request, but not decide it.")


@pytest.mark.parametrize(
    "options", [{}, {**PHONE, "color_scheme": "dark"}], ids=["desktop, light", "phone, dark"]
)
def test_axe_finds_nothing_serious(sayso, server, new_page, inbox, options):
    page = inbox(**options)
    findings = serious_findings(page) + serious_findings(new_page(sayso.status()["url"], **options))
    go(page, "/history")  # An idle inbox would load the next request by itself.
    client = sayso.relay(server, wait=0)
    arguments = {
        "sql": "UPDATE t SET a = 'x', b = 1 -- note\u200b",
        "reason": "Because",
        "list": [{"a": True}],
    }
    done = client.hold("write", arguments)
    sayso.approve(done, arguments={**arguments, "reason": "Just because"})
    client.resume(done)
    go(page, "/")
    findings += serious_findings(page)
    go(page, "/history")  # Idle again, and its reload would abort the next navigation.
    rejected, pending = client.hold("refund"), client.hold("write", arguments)
    sayso.reject(rejected, comment="No")
    for path in (
        "/history",
        "/requests/unknown",
        *(f"/requests/{each}" for each in (done, rejected, pending)),
    ):
        go(page, path)
        findings += serious_findings(page)
    button(page, "Reject").click()
    findings += serious_findings(page)
    go(page, f"/requests/{pending}/edit")
    page.get_by_label("list as JSON").fill("[")
    button(page, "Review the change").click()
    expect(page.locator("[aria-invalid=true]")).not_to_have_count(0)
    findings += serious_findings(page)
    page.get_by_label("list as JSON").fill("[]")
    button(page, "Review the change").click()
    expect(page.locator("#confirm")).to_be_visible()
    assert findings + serious_findings(page) == []


@pytest.mark.parametrize("typed", ["rbad path", "hello again", "/table"])
def test_running_text_never_approves(sayso, server, inbox, typed):
    request_id = sayso.relay(server, wait=0).hold("write")
    page = armed(inbox())
    stop_the_clock(page)
    if typed.startswith("r"):
        page.evaluate("dispatchEvent(new Event('focus'))")
    # The next page is slow to come, so the card stays and hears every key.
    page.route(re.compile("/history|/edit"), lambda route: route.fulfill(status=204))
    type_steadily(page, typed, gap=100)
    page.clock.run_for(2000)
    assert sayso.show(request_id)["status"] == "pending"


def test_every_button_is_on_the_narrowest_phone(sayso, server, inbox):
    sayso.relay(server, wait=0).hold("write")
    page = armed(inbox(**{**PHONE, "viewport": {"width": 320, "height": 600}}))
    boxes = [
        each.bounding_box()
        for each in page.locator(".bar .buttons > :visible, .top nav a:not(.wide-only), .person").all()
    ]
    assert len(boxes) == 8
    assert all(0 <= box["x"] <= 320 - box["width"] for box in boxes)
