"""The card's first screen, what it leaves out of a huge call, and the editor."""

import re

from tests.support.browser import PHONE, button, expect, go, serious_findings, signed_in
from tests.support.databases import only
from tests.support.peers import status_of, tool
from tests.support.previews import preview_of

LINES = [f"setting_{n} = {n}" for n in range(300)]
NOTE = "The customer asked for a refund of the second order, which came late, and we agreed to pay by Friday."


def is_on_the_first_screen(page, locator):
    box, bar = locator.bounding_box(), page.locator(".bar").first.bounding_box()
    is_across = box["x"] >= 0 and box["x"] + box["width"] <= page.viewport_size["width"]
    return page.evaluate("scrollY") == 0 and is_across and box["y"] + box["height"] <= bar["y"]


def test_three_lines_of_a_long_file_are_seen_at_once_and_edited_in_place(sayso, files, filesystem, new_page):
    path = files / "settings.py"
    lines = ["\ufeff# 10\u00a0km", *LINES]
    path.write_bytes("\r\n".join(lines).encode())
    lines[151:154] = ["setting_150 = on", "setting_151 = off", "setting_152 = auto"]
    request_id = filesystem.hold("write_file", {"content": "\r\n".join(lines), "path": str(path)})
    preview_of(sayso, request_id)

    page = signed_in(new_page(sayso.sign_in_link(), **PHONE))
    expect(page.locator("h1")).to_have_text("Overwrites settings.py (+3 -3 lines).")
    expect(page.locator("#queue li")).to_contain_text("Overwrites settings.py (+3 -3 lines).")
    expect(page.locator("#preview ins b")).to_have_text(["on", "off", "auto"])
    for shown in (
        page.get_by_text("can be undone"),
        page.locator(".note.warn"),
        page.locator("#preview del").first,
    ):
        assert is_on_the_first_screen(page, shown)

    page.get_by_role("link", name="Edit", exact=True).click()
    box = page.get_by_label("content")
    expect(page.locator(".first-change")).to_have_text("setting_150 = on")
    expect(page.locator(".first-change")).to_be_in_viewport()
    assert box.input_value().startswith("# 10\u00a0km\nsetting_0")
    assert box.evaluate("box => box.scrollHeight") == page.locator(".lines").first.evaluate(
        "it => it.offsetHeight"
    )
    page.keyboard.type("# mine\n")
    expect(page.locator(".editor", has=box).locator(".lines > div")).to_have_count(302)
    assert serious_findings(page) == []

    page.reload()
    go(page, f"/requests/{request_id}")
    page.get_by_role("link", name="Go on with it").click()
    expect(page.locator("#restored")).to_be_visible()
    button(page, "Review the change").click()
    button(page, "Approve as edited").click()
    expect(page.locator("#verdict")).to_contain_text("with an edit")
    assert page.evaluate("Object.keys(sessionStorage)") == []
    assert status_of(filesystem.resume(request_id)) == "ran"
    assert path.read_bytes() == "\r\n".join([*lines[:151], "# mine", *lines[151:]]).encode()


def test_the_edits_of_a_file_are_plain_text_and_can_be_struck(sayso, files, filesystem, new_page):
    (files / "a").write_text('one\n"two"\nthree\n')
    edits = [{"oldText": 'one\n"two"', "newText": '1\n"2"'}, {"oldText": "three", "newText": "3"}]
    request_id = filesystem.hold("edit_file", {"path": str(files / "a"), "edits": edits})
    preview_of(sayso, request_id)
    page = signed_in(new_page(sayso.sign_in_link()))
    page.get_by_role("link", name="Edit", exact=True).click()
    expect(page.get_by_label("newText").first).to_have_value('1\n"2"')
    page.get_by_label("newText").first.fill('1\n"zwei"')
    page.get_by_label("Strike edit 2").check()
    page.reload()
    button(page, "Review the change").click()
    button(page, "Approve as edited").click()
    expect(signed_in(page).locator("#verdict")).to_contain_text("with an edit")
    filesystem.resume(request_id)
    assert (files / "a").read_text() == '1\n"zwei"\nthree\n'


def test_a_write_with_no_preview_still_says_that_it_can_be_undone(sayso, files, filesystem):
    (files / "picture").write_bytes(b"\0\xff")
    request_id = filesystem.hold("write_file", {"path": str(files / "picture"), "content": "x"})
    assert preview_of(sayso, request_id)["status"] == "unavailable"
    assert sayso.show(request_id)["way_back"]["is_open"]


def test_the_review_of_sql_with_no_preview_tells_the_edited_effect(sayso, server, new_page):
    sayso.write_policy("servers: {db: {sql: {tool: write, argument: sql, dialect: sqlite}}}")
    request_id = sayso.relay(server, "--name", "db", wait=0).hold(
        "write", {"sql": "DELETE FROM t WHERE id = 1"}
    )
    page = signed_in(new_page(sayso.sign_in_link()))
    go(page, f"/requests/{request_id}/edit")
    page.get_by_label("sql", exact=True).fill("DROP TABLE t")
    button(page, "Review the change").click()
    expect(page.locator("h1:visible")).to_contain_text("As edited: Drops")
    expect(page.locator("#review")).to_contain_text("Sayso cannot undo it.")


def test_a_draft_is_not_put_over_what_another_person_has_changed(sayso, server, new_page):
    sayso.write_policy("rules: [{name: two, tool: write, then: ask, approvers: {dba: 2}}]")
    request_id = sayso.relay(server, wait=0).hold("write", {"sql": "DELETE FROM t", "n": 1})
    page = signed_in(new_page(sayso.sign_in_link(sayso.new_token("grace", "approver", ["dba"]))))
    go(page, f"/requests/{request_id}/edit")
    page.locator("textarea[data-value]").fill("DELETE FROM t\nWHERE id = 1")
    sayso.person("linus", "dba").decide(request_id, "approve", arguments={"sql": "DELETE FROM u", "n": 1})
    page.reload()
    expect(page.locator("textarea[data-value]")).to_have_value("DELETE FROM u")
    expect(page.locator("#outdated pre")).to_contain_text("WHERE id = 1")


@only("sqlite")
def test_changed_columns_and_their_changed_words_are_on_a_phone(sayso, db, new_page):
    db.run("CREATE TABLE notes (id integer PRIMARY KEY, body text, state text)")
    db.run(f"INSERT INTO notes VALUES (1, '{NOTE}', 'open')")
    sql = "UPDATE notes SET body = replace(replace(body, 'second', 'third'), 'Friday', 'Monday'), state = 'done'"
    preview_of(sayso, sayso.database(db.url).hold("execute_sql", {"sql": f"{sql} WHERE id = 1"}))
    page = signed_in(new_page(sayso.sign_in_link(), **PHONE, color_scheme="dark"))
    expect(page.locator("h1")).to_have_text("Updates 1 row of notes.")
    expect(page.locator(".sample th")).to_have_text(["body", "state", "id"])
    expect(page.locator(".sample ins b")).to_have_text(["third", "Monday"])
    assert is_on_the_first_screen(page, page.locator(".sample ins", has_text="done"))
    assert serious_findings(page) == []

    page.get_by_role("link", name="Edit", exact=True).click()
    page.get_by_label("sql", exact=True).fill("DROP TABLE notes")
    button(page, "Review the change").click()
    expect(page.locator("h1:visible")).to_contain_text("As edited: Drops")
    expect(page.get_by_text("It can be undone")).to_be_hidden()


def test_a_huge_call_makes_a_small_page_and_the_rest_comes_on_demand(sayso, new_page):
    server = sayso.simulator([tool("write", inputSchema={"additionalProperties": True})])
    client = sayso.relay(server, wait=0)
    text = "".join(f"<line {n}>\n" for n in range(20_000))
    shapes = {"one": {"a": "<" * 10_000_000}, "many": {f"k{n}": ["<" * 50] * 20 for n in range(3000)}}
    shapes["unseen"] = {f"k{n}": "\u200b" * 490 for n in range(900)}
    shapes["few"] = {"path": "/a" * 1_000_000} | {f"k{n}": "\u200b" * 5000 for n in range(30)}
    huge = [client.hold("write", arguments) for arguments in shapes.values()]
    request_id = client.hold("write", {"text": text, "force": True})
    sayso.approve(huge[1], arguments={"a": text})
    client.resume(huge[1])
    pages = [
        f"/requests/{each}{page}" for each in huge for page in ("", "/edit") if each != huge[1] or not page
    ]
    for path in (*pages, f"/requests/{huge[1]}/receipt", "/queue"):
        response = sayso.http("GET", path, {"Authorization": f"Bearer {sayso.token}"})
        assert (response.status, len(response.read()) < 1_500_000) == (200, True)

    page = signed_in(new_page(sayso.sign_in_link()))
    go(page, f"/requests/{request_id}")
    expect(page.locator(".fields dt")).to_have_text(["force", re.compile("text 20,000 lines")])
    expect(page.locator(".fields .rest")).to_contain_text(f"{len(text) - 60_000:,} more characters not shown")
    page.locator(".fields").get_by_role("button", name="Show more").click()
    expect(page.locator(".fields .rest")).to_have_count(0)
    assert page.locator(".fields pre").text_content() == text

    sayso.reject(request_id)
    go(page, f"/requests/{request_id}/receipt")
    page.evaluate(
        "() => { window.print = () => (document.title = document.querySelector('pre').textContent.length) }"
    )
    button(page, "Print").click()
    expect(page).to_have_title(str(len(text)))


def test_times_are_the_readers_own_with_their_zone(sayso, server, new_page):
    request_id = sayso.relay(server, wait=0).hold("write")
    page = signed_in(new_page(sayso.sign_in_link(), timezone_id="Asia/Tokyo", locale="en-GB"))
    created = sayso.show(request_id)["created_at"]
    clock = f"{(int(created[11:13]) + 9) % 24}{created[13:16]} GMT+9"
    for place in ("#heading time", "#queue time"):
        expect(page.locator(place)).to_contain_text(clock)
