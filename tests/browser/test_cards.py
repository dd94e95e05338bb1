"""The cards of grants, batches and previews, and what their buttons do."""

import pytest

from tests.support.browser import PHONE, button, expect, serious_findings, signed_in
from tests.support.composio import EXECUTE, FETCH, POST, SEND, TOOLS, batch
from tests.support.databases import only
from tests.support.peers import (
    status_of,
    text_of,
    tool,
)
from tests.support.previews import preview_of


def test_the_card_names_what_a_grant_releases_before_it_does(sayso, new_page):
    server = sayso.simulator(
        tools=[tool("push", inputSchema={"properties": {"repo": {}, "branch": {}, "force": {}}})]
    )
    client = sayso.relay(server, wait=0)
    asked = {"repo": "/src/app", "branch": "fix"}
    _, main, forced = (
        client.hold("push", asked | other) for other in ({}, {"branch": "main"}, {"force": True})
    )
    page = signed_in(new_page(sayso.sign_in_link(), **PHONE))
    button(page, "More").click()
    page.get_by_role("button", name="Allow more like this").click()
    page.get_by_label("branch").select_option("any")
    button(page, "Approve and allow").click()
    expect(page.locator("#releases")).to_contain_text(main)
    assert serious_findings(page) == []
    assert len(sayso.pending()) == 3
    button(page, "Approve and allow").click()
    sayso.await_status(main, "approved")
    assert status_of(client.resume(forced)) == "pending"
    expect(page.locator("#verdict")).to_contain_text("Approved by ada")


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_the_card_shows_the_rows_and_then_what_moved(sayso, database, new_page):
    client, own = database
    request_id = client.send_sql("UPDATE t SET price = 7 WHERE id < 2")
    page = signed_in(new_page(sayso.sign_in_link(), **PHONE))
    expect(page.locator("h1")).to_have_text("Updates 2 rows of t.")
    expect(page.locator(".sample ins").first).to_have_text("7")
    assert serious_findings(page) == []

    own.execute("INSERT INTO t VALUES (-1, 99)")
    button(page, "Approve").click()
    sayso.await_status(request_id, "approved")
    assert status_of(client.resume(request_id)) == "stale"
    page.get_by_role("link", name="See the new request").click()
    expect(page.locator("#preview .note")).to_contain_text("approved for 2 rows, and now finds 3")
    expect(page.locator("#preview .note tr.added td")).to_have_text(["-1", "99"])


def test_the_review_step_shows_that_a_path_now_overwrites_a_file(sayso, files, filesystem, new_page):
    (files / "mine").write_text("my only copy\n")
    request_id = filesystem.hold("write_file", {"path": str(files / "new"), "content": "x\n"})
    preview_of(sayso, request_id)
    page = signed_in(new_page(sayso.sign_in_link(), **PHONE))
    page.get_by_role("link", name="Edit").click()
    page.get_by_label("path").fill(str(files / "mine"))
    button(page, "Review the change").click()
    for words in ("a file that exists", "Overwrites mine (+1 -1 lines).", "my only copy"):
        expect(page.locator("#review")).to_contain_text(words)
    assert serious_findings(page) == []
    button(page, "Approve as edited").click()
    expect(signed_in(page).locator("#verdict")).to_contain_text("Approved by ada, with an edit")
    assert status_of(filesystem.resume(request_id)) == "ran"
    assert (files / "mine").read_text() == "x\n"


def test_the_inbox_shows_each_call_and_strikes_and_edits_single_ones(sayso, new_page):
    sayso.write_policy("rules: [{name: mail-reads, tool: GMAIL_FETCH_*, then: allow}]")
    server = sayso.simulator(TOOLS)
    agent = sayso.relay(server, "--name", "router", wait=0)
    held = agent.hold(EXECUTE, batch(SEND, FETCH, POST))
    page = signed_in(new_page(sayso.sign_in_link(), **PHONE))
    expect(page.locator(".inner .pill")).to_have_text(["Held", "Allowed", "Held"])
    expect(page.locator(".inner").first).to_contain_text("<b>the end</b>")
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["viewport"]["width"]
    page.get_by_role("link", name="strike or edit").click()
    page.get_by_label("Strike call 1").check()
    assert serious_findings(page) == []
    page.get_by_label("thread", exact=True).fill("twelve")
    button(page, "Review the change").click()
    expect(page.get_by_label("thread", exact=True)).to_have_attribute("aria-invalid", "true")
    page.get_by_label("thread", exact=True).fill("13")
    button(page, "Review the change").click()
    expect(page.locator("#review .note.bad")).to_contain_text("call 1 (GMAIL_SEND_EMAIL)")
    button(page, "Approve as edited").click()
    expect(page.locator("#verdict")).to_contain_text("with an edit")
    expect(page.locator(".inner")).to_have_count(2)
    page.wait_for_load_state()
    assert "index 1 is your call 3 (SLACK_SEND_MESSAGE), edited" in text_of(agent.resume(held))
    assert server.calls() == [batch(FETCH, (POST[0], {**POST[1], "thread": 13}))]


@only("sqlite")
def test_a_cascade_is_rehearsed_committed_and_undone_from_its_card(sayso, db, new_page):
    db.shop(300, 1700).run(
        "CREATE TRIGGER t AFTER DELETE ON customers BEGIN UPDATE customers SET status = 'x'; END"
    )
    client = sayso.database(db.url)
    request_id = client.hold("execute_sql", {"sql": "DELETE FROM customers WHERE id = 1"})
    page = signed_in(new_page(sayso.sign_in_link(), **PHONE))
    expect(page.locator("#preview")).to_contain_text("customers has the trigger t.")
    page.locator("#preview").get_by_role("button", name="Try it and roll back").click()
    for words in ("customers: 2 rows updated", "items: 1,700 rows deleted", "Measured by running it"):
        expect(page.locator("#preview")).to_contain_text(words)
    assert serious_findings(page) == []
    before = db.dump()
    button(page, "Approve").click()
    sayso.await_status(request_id, "approved")
    assert status_of(client.resume(request_id)) == "ran" and db.count("items") == 0

    button(page, "Undo").click()
    expect(page.locator("#preview")).to_contain_text("items: 1,700 rows added")
    assert serious_findings(page) == []
    button(page, "Approve").click()
    expect(page.locator("#verdict")).to_contain_text("It was undone.")
    assert db.dump() == before
