"""The queue in a flood, the keys, and what stays in view after a decision."""

import re

import pytest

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
from tests.support.peers import eventually, text_of


@pytest.fixture
def inbox(sayso, new_page):
    return lambda **options: signed_in(new_page(sayso.sign_in_link(), **options))


def pending_ids(sayso):
    return [row["id"] for row in sayso.admin.queue()]


def test_a_flood_hides_no_other_agent_and_is_rejected_at_once(sayso, server, inbox):
    flood = sayso.relay(server, "--agent", "flood", wait=0)
    for call in [flood.start_call("write", {"n": n}) for n in range(30)]:
        flood.result(call)
    left = sayso.relay(server, "--agent", "planner", wait=0).hold("write")
    sayso.relay(server, "--agent", "coder").start_call("refund", {"amount": 1})
    waiting = eventually(lambda: list(sayso.admin.queue(agent="coder")))[0]["id"]
    page = inbox()
    expect(page.locator("#queue h3")).to_have_text(
        [re.compile(each) for each in ("flood all 30", "planner", "coder")]
    )
    expect(page.locator(f"[data-id='{waiting}']")).to_be_in_viewport()

    page.get_by_role("link", name="See all").click()
    page.get_by_label("Select all of flood").check()
    late = flood.hold("write", {"n": "after the page was loaded"})
    expect(button(page, "Approve")).to_be_disabled()
    button(page, "Reject").click()
    page.get_by_label("Comment for the agents").fill("Slow down")
    assert serious_findings(page) == []
    button(page, "Reject 30 requests").click()
    expect(page.locator("#result")).to_have_text("Rejected 30 requests.")
    assert pending_ids(sayso) == [left, waiting, late]
    assert "Slow down" in text_of(flood.call("write", {"n": 29}))

    go(page, "/queue")
    button(page, "Clear 2 whose agent has left").click()
    button(page, "Clear 2 requests").click()
    expect(page.locator("#result")).to_have_text("Cleared 2 requests.")
    assert (pending_ids(sayso), sayso.show(left)["status"], server.calls()) == ([waiting], "withdrawn", [])


def test_only_what_was_seen_is_approved_together(sayso, server, inbox):
    client = sayso.relay(server, wait=0)
    short, other = (client.hold("write", {"n": n}) for n in range(2))
    long = client.hold("write", {"text": "a line\n" * 200})
    page = inbox(**PHONE)
    for request_id in (short, other, long):
        go(page, f"/requests/{request_id}")
        armed(page)
    go(page, "/queue")
    page.get_by_label("Select all of").check()
    expect(page.locator("#selection")).to_contain_text("first read the card of one that you have not seen")
    expect(button(page, "Approve")).to_be_disabled()
    assert serious_findings(page) == []

    page.get_by_label(f"Select request {long}").uncheck()
    sayso.reject(other)
    button(page, "Approve").click()
    button(page, "Approve 2 requests").click()
    expect(page.locator("#result")).to_contain_text("Approved 1 request. Not done for 1.")
    assert [sayso.show(each)["status"] for each in (short, other, long)] == [
        "approved",
        "rejected",
        "pending",
    ]


def test_running_text_decides_nothing_whatever_it_starts_with(sayso, server, inbox):
    request_id = sayso.relay(server, wait=0).hold("write")
    page = armed(inbox())
    stop_the_clock(page)
    for typed in (
        "sorry, running late\n",
        "running late\n",
        "a moment\n",
        "a\n",
        "we are\n",
        "e-mail a\n",
        "g a\n",
    ):
        button(page, "Approve").focus()
        type_steadily(page, typed, gap=30)
        page.clock.run_for(2000)
        armed(page)
        expect(page.locator("dialog[open], #edit")).to_have_count(0)
    assert sayso.show(request_id)["status"] == "pending"

    page.clock.resume()
    page.reload()
    armed(page).keyboard.press("r")
    expect(page.get_by_label("Comment for the agent")).to_be_focused()
    page.keyboard.type("a bad path\n")
    assert sayso.await_status(request_id, "rejected")["comment"] == "a bad path"


def test_steady_presses_approve_and_what_was_skipped_comes_last(sayso, server, inbox):
    client = sayso.relay(server)
    calls = [client.start_call("write", {"n": n}) for n in range(3)]
    ids = [request["id"] for request in sayso.await_pending(3)]
    client.cancel(calls[2])
    page = armed(inbox())
    page.keyboard.press("j")
    expect(page).to_have_url(re.compile(ids[1]))

    def press():
        page.keyboard.press("a")
        page.wait_for_timeout(200)
        return len(server.calls()) == 2

    eventually(press)
    assert [entry["request"] for entry in sayso.log("request.voted")] == [*ids[1:], ids[0]]


def test_what_has_not_run_is_never_all_clear_and_what_hangs_is_named(sayso, server, inbox):
    client = sayso.relay(server, wait=0)
    left = client.hold("write", {"n": 1})
    page = inbox()
    button(page, "Approve").click()
    expect(page.locator("#heading .pill")).to_have_text("Approved, not run")
    assert page.locator(".copy").bounding_box()["y"] < button(page, "Withdraw").bounding_box()["y"]
    go(page, "/")
    expect(page.locator("#calm")).to_contain_text("1 approved call has not run yet")
    assert serious_findings(page) == []
    client.resume(left)
    expect(page.locator("h1")).to_have_text("All clear")

    go(page, "/history")
    patient = sayso.relay(server)
    patient.start_call("write", {"do": "block"})
    patient.start_call("write", {"n": 2})
    stuck, following = (request["id"] for request in sayso.await_pending(2))
    sayso.approve(stuck)
    sayso.await_status(stuck, "running")
    sayso.approve(following)
    go(page, f"/requests/{following}")
    page.locator("#verdict").get_by_role("link", name=f"request {stuck}").click()
    button(page, "Give up on its answer").click()
    sayso.await_status(following, "succeeded")
    expect(page.locator(".alert")).to_contain_text("may or may not have run")
    button(page, "It did not run").click()
    expect(page.locator("#heading .pill")).to_have_text("Failed")
    expect(page.locator(".alert")).to_have_count(0)


def test_a_failure_outlasts_later_decisions_until_it_is_dismissed(sayso, server, inbox):
    client = sayso.relay(server)
    client.start_call("write", {"do": "fail"})
    client.start_call("refund", {"amount": 1})
    failing, following = (request["id"] for request in sayso.await_pending(2))
    page = inbox()
    button(page, "Approve").click()
    expect(page).to_have_url(re.compile(following))
    expect(page.locator(".alert")).to_contain_text("call of write failed.")
    button(page, "Approve").click()
    sayso.await_status(following, "succeeded")
    go(page, "/")
    expect(page.locator("#calm")).to_contain_text("1 call went wrong")
    assert serious_findings(page) == []
    button(page, f"Dismiss request {failing}").click()
    expect(page.locator("h1")).to_have_text("All clear")
