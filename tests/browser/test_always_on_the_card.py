"""Always allow, in a real Chromium."""

from tests.support.browser import PHONE, armed, button, expect, go, serious_findings, signed_in
from tests.support.peers import outcome


def test_a_rule_from_the_card(sayso, server, new_page):
    client = sayso.relay(server, wait=0)
    sayso.reject(client.hold("write", {"path": "/srv/<i>site/a"}))
    client.hold("write", {"path": "/srv/<i>site/b"})
    page = signed_in(new_page(sayso.sign_in_link()))
    armed(page)
    page.keyboard.press("w")
    expect(page.locator("#offer pre")).to_contain_text('under(args.path, "/srv/<i>site")')
    expect(page.locator("#offer")).to_contain_text("a call that was rejected")
    expect(page.locator("#offer i")).to_have_count(0)
    assert serious_findings(page) == []
    button(page, "Approve and always allow").click()
    expect(page.locator("#verdict")).to_contain_text("Approved by ada")
    assert outcome(client, "write", {"path": "/srv/<i>site/c"}) == "ran"


def test_only_reads_on_a_phone_and_why_no_rule_is_offered(sayso, server, new_page):
    sayso.write_policy("rules: [{name: refunds, tool: refund, then: ask}]")
    client = sayso.relay(server, wait=0)
    client.hold("write", {"n": 1})
    client.hold("refund", {"amount": 1})
    page = signed_in(new_page(sayso.sign_in_link(), **PHONE))
    button(page, "More").click()
    page.get_by_role("button", name="This tool only reads").click()
    button(page, "Approve and always allow").click()
    expect(page.locator("#verdict")).to_contain_text("Approved by ada")
    assert outcome(client, "write", {"n": 2}) == "ran"

    page.get_by_role("link", name="Next request").click()
    expect(page.locator("h1")).to_have_text("refund")
    button(page, "More").click()
    expect(page.locator("#other")).to_contain_text("Rule refunds asks")
    go(page, "/controls")
    page.get_by_text("simulator, for").click()
    button(page, "Hold it again: write").click()
    expect(page.get_by_text("Hold it again")).to_have_count(0)
