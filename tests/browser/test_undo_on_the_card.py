"""What a call changed, and its undo, in a real Chromium."""

import re

from tests.support.browser import button, expect, go, serious_findings, signed_in
from tests.support.hooks import Agent


def test_a_call_and_then_its_session_are_undone_from_the_card(sayso, files, new_page):
    sayso.write_policy("rules: [{name: all, then: allow}]")
    (files / "<i>notes").write_text("only copy\n")
    agent = Agent(sayso, files)
    agent.runs("touch made")
    agent.runs("rm *notes")
    second, first = (each["id"] for each in sayso.json("changes"))
    page = signed_in(new_page(sayso.sign_in_link()))

    go(page, f"/requests/{second}")
    expect(page.locator(".changed li")).to_have_text("deleted <i>notes")
    assert serious_findings(page) == []
    button(page, "Undo").click()
    expect(page.locator("#preview")).to_contain_text("only copy")
    expect(page.locator("#queue .excerpt")).to_have_text(f"of request {second}")
    expect(page.locator(".who")).to_contain_text(re.compile(r"a write of claude-code\s*$"))
    assert not (files / "<i>notes").exists()
    button(page, "Approve").click()
    expect(page.locator("#verdict")).to_contain_text("It was undone")
    expect(page.locator("#verdict")).to_contain_text("The chance to take this undo back ends")
    expect(page.locator(".why")).to_contain_text("A person asks to undo")
    assert (files / "<i>notes").read_text() == "only copy\n"

    go(page, f"/requests/{first}")
    button(page, "Undo its session").click()
    expect(page.locator("h1")).to_contain_text("Removes 1 file")
    button(page, "Approve").click()
    expect(page.locator("#verdict")).to_contain_text("It was undone")
    assert [path.name for path in files.iterdir()] == ["<i>notes"]
