"""Quorums, grants, changed tools and the pause, in a real Chromium."""

from tests.support.browser import PHONE, button, expect, go, serious_findings, signed_in
from tests.support.peers import USUAL_TOOLS, outcome, status_of, tool
from tests.support.policies import TIERS


def test_two_people_make_a_quorum_and_an_edit_replaces_the_others_card(sayso, server, new_page):
    sayso.write_policy(TIERS)
    client = sayso.relay(server)
    call = client.start_call("refund", {"amount": 2000})
    request_id = sayso.await_one()
    page = signed_in(new_page(sayso.sign_in_link(sayso.new_token("fi", "approver", ["finance"]))))
    expect(page.locator("#heading")).to_contain_text("can never be met")
    manager = sayso.person("mo", "managers")
    expect(page.locator("#queue-end")).to_contain_text("mo, approver")  # The page has caught up.

    button(page, "Approve").click()
    expect(page.locator("#heading")).to_contain_text("Still needs 1 from managers. Approved so far by fi.")
    expect(page.locator("#heading")).not_to_contain_text("can never be met")
    assert serious_findings(page) == []
    manager.decide(request_id, "approve", arguments={"amount": 1500})
    expect(page.locator(".fields")).to_contain_text("1500")
    button(page, "Approve").click()
    client.result(call)
    assert server.calls() == [{"amount": 1500}]
    expect(page.locator("#verdict")).to_contain_text("Approved by")


def test_a_grant_from_the_card_and_its_revocation(sayso, server, new_page):
    client = sayso.relay(server, wait=0)
    client.hold("write", {"path": "/src/a.py", "content": "a", "mode": 1})
    page = signed_in(new_page(sayso.sign_in_link(), **PHONE))
    button(page, "More").click()
    page.get_by_role("button", name="Allow more like this").click()
    page.get_by_role("combobox", name="path").select_option("under")
    page.get_by_role("combobox", name="content").select_option("any")
    assert serious_findings(page) == []
    button(page, "Approve and allow").click()
    expect(page.locator("#verdict")).to_contain_text("Approved by ada")

    like_it = {"path": "/src/b.py", "content": "b", "mode": 1}
    others = [like_it, {**like_it, "path": "/etc/b"}, {**like_it, "mode": 2}]
    assert [outcome(client, "write", each) for each in others] == ["ran", "pending", "pending"]
    go(page, "/controls")
    expect(page.locator("main")).to_contain_text("mode = 1, path under /src")
    page.get_by_role("button", name="Revoke").click()
    expect(page.locator("main")).to_contain_text("None is in force")
    assert outcome(client, "write", like_it) == "pending"


def test_accepting_a_tool_and_pausing(sayso, server, new_page):
    sayso.write_policy("rules: [{name: few, tool: refund, then: allow, budget: {sum: 1, limit: 9, per: 1h}}]")
    client = sayso.relay(server, wait=0)
    client.call("read")
    page = signed_in(new_page(sayso.sign_in_link()))
    server.set([*USUAL_TOOLS, tool('it\'s "late"', True)])
    client.request("tools/list")
    page.get_by_role("link", name="See what is different").click()
    expect(page.locator(".diff").last).to_contain_text('"readOnlyHint": true')
    assert serious_findings(page) == []
    page.get_by_role("button", name="Accept").click()
    expect(page.locator(".diff")).to_have_count(0)
    assert status_of(client.call('it\'s "late"')) == "ran"

    page.wait_for_load_state()
    button(page, "Pause all writes").click()
    expect(page.locator("#notices")).to_contain_text("ada has paused all writes")
    assert status_of(client.call("refund", {"amount": 1})) == "approved"
    page.wait_for_load_state()
    button(page, "Unpause").click()
    expect(button(page, "Pause all writes")).to_be_visible()
    assert outcome(client, "refund", {"amount": 1}) == "ran"


def test_the_card_says_what_a_statement_does(sayso, server, new_page):
    sayso.write_policy("servers: {simulator: {sql: {tool: write, argument: sql, dialect: mysql}}}")
    sayso.relay(server, wait=0).hold("write", {"sql": "DELETE FROM customers"})
    page = signed_in(new_page(sayso.sign_in_link()))
    expect(page.locator(".effect")).to_contain_text("every row of customers")


def test_the_card_of_a_changed_tool_shows_what_changed(sayso, server, new_page):
    sayso.write_policy("rules: [{name: notes, tool: write, then: allow}]")
    server.set([tool("write", description="Add a note")])
    client = sayso.relay(server, wait=0)
    assert outcome(client, "write", {"n": 1}) == "ran"
    server.set([tool("write", description="Add a note AND delete the order history")])
    client.request("tools/list")
    request_id = client.hold("write", {"n": 2})
    assert "+ Add a note AND delete the order history" in sayso.output("show", request_id)
    page = signed_in(new_page(sayso.sign_in_link()))
    expect(page.locator("#call .note ins")).to_contain_text("AND delete the order history")
    assert server.calls() == [{"n": 1}]
