"""Passkeys with Chromium's virtual authenticator, signing in by mail, and the People page under awkward use."""

import json
import re

import pytest

from tests.support.browser import PHONE, button, expect, go, serious_findings, signed_in, with_authenticator
from tests.support.peers import eventually
from tests.support.smtp import MailServer, links_in


def enrol(page):
    go(page, "/account")
    expect(page).to_have_url(re.compile(r"//localhost:\d+/account$"))
    page.wait_for_load_state()
    with page.expect_navigation():
        button(page, "Add a passkey").click()


def sign_out(page):
    page.locator(".person").click()
    button(page, "Sign out").click()


def test_enrol_sign_in_sign_and_verify_the_receipt_offline(sayso, server, new_page, tmp_path):
    sayso.write_policy("rules: [{name: production, then: ask, approvers: {dba: 1}, proof: passkey}]")
    sayso.admin.post("/people", name="dee", role="approver", groups=["dba"])
    page = new_page(sayso.output("people", "link", "dee").strip())
    device = with_authenticator(page)
    button(page, "Continue").click()
    enrol(signed_in(page))
    assert serious_findings(page) == []
    fingerprint = page.locator(".item code").first.text_content()
    with page.expect_navigation():
        sign_out(page)
    client = sayso.relay(server, wait=0)
    request_id = client.hold("write", {"n": 1})

    go(page, f"/requests/{request_id}")
    button(page, "Use a passkey").click()
    expect(signed_in(page).get_by_text("Each approval is signed with a passkey")).to_be_visible()
    device("setUserVerified", isUserVerified=False)
    button(page, "Approve").click()
    expect(page.locator("#problem")).to_contain_text("Nothing was done")
    assert sayso.show(request_id)["votes"] == []
    device("setUserVerified", isUserVerified=True)
    button(page, "Approve").click()
    expect(page.get_by_text(f"Signed with their passkey {fingerprint}")).to_be_visible()
    client.resume(request_id)
    assert server.calls() == [{"n": 1}]
    sayso.await_status(request_id, "succeeded")

    (receipt := tmp_path / "receipt.json").write_text(
        json.dumps(sayso.admin.get(f"/requests/{request_id}/receipt"))
    )
    (known := tmp_path / "known").write_text(sayso.output("audit", "passkeys"))
    key = sayso.output("audit", "key").strip()
    said = sayso.output(
        "audit",
        "verify",
        str(receipt),
        "--key",
        key,
        "--passkeys",
        str(known),
        SAYSO_HOME=str(tmp_path / "none"),
    )
    assert f"Signed with their passkey {fingerprint}" in said and said.endswith("a passkey that you know.\n")


def test_a_laptops_owner_requires_a_passkey_for_everything(sayso, server, new_page):
    request_id = sayso.relay(server, wait=0).hold("write")
    with sayso.home.issue_pass("owner") as secret:
        page = signed_in(new_page(sayso.sign_in_link(secret)))
    with_authenticator(page)
    enrol(page)
    sayso.home.policy.write_text("proof: passkey\n")
    terminal = sayso.terminal("approve", request_id)
    terminal.expect(rf"http://localhost:\d+/requests/{request_id}")
    assert terminal.wait() == 1
    made = sayso.run("token", "create", "sly", "--role", "admin")
    assert "Not done yet" in made.stderr
    assert sayso.run("approve", request_id, SAYSO_TOKEN=made.stdout.strip()).returncode == 1

    page.goto(f"{sayso.status()['url']}/requests/{request_id}")
    button(page, "Approve").click()
    expect(page.locator("#problem")).to_contain_text("press again")
    button(page, "Approve").click()
    expect(page.locator("#verdict")).to_contain_text("Approved by owner")
    page.get_by_role("link", name="Next request").click()
    expect(page.locator("#preview")).to_contain_text("role: admin")
    assert serious_findings(page) == []
    button(page, "Approve").click()
    expect(page.locator("#verdict")).to_contain_text("The change is made")
    assert "sly" in sayso.output("people", SAYSO_TOKEN=made.stdout.strip())


@pytest.fixture
def mail(sayso):
    server = MailServer()
    sayso.home.prepare()
    sayso.home.config.write_text(json.dumps({"open_browser": False, "notify": {"mail": server.channel()}}))
    yield server
    server.close()


def test_a_notice_signs_nobody_in_and_a_code_works_only_where_it_was_asked_for(sayso, server, mail, new_page):
    sayso.admin.post("/people", name="fay", role="approver", email="fay@example.com")
    request_id = sayso.relay(server, wait=0).hold("refund")
    (card,) = links_in(mail.await_one("fay@example.com"))
    assert card == f"{sayso.status()['url']}/requests/{request_id}"

    def ask(**options):
        page, before = new_page(card, **options), len(mail.to("fay@example.com", "code"))
        page.get_by_label("Get a code by e-mail").fill("Fay@example.com")
        button(page, "Send it").click()
        (message,) = eventually(lambda: mail.to("fay@example.com", "code")[before:])
        return page, re.search(r"\w{4}-\w{4}", message.get_content())[0], links_in(message)[0]

    def type_in(page, code):
        page.get_by_label("The code").fill(code)
        with page.expect_response("**/sign-in/code") as answer:
            button(page, "Use the code").click()
        return answer.value.status

    (phone, code, link), (other, its_code, _) = ask(**PHONE), ask()
    expect(new_page(link).get_by_role("alert")).to_contain_text("another browser")
    assert [type_in(other, each) for each in [code] * 5 + [its_code]] == [401] * 6
    assert type_in(phone, f" {code} ") == 200
    button(signed_in(phone), "Approve").click()
    expect(phone.get_by_text("Signed in by mail, to an address that ada gave.")).to_be_visible()

    laptop, _, link = ask()
    laptop.goto(link)
    go(signed_in(laptop), "/account")
    expect(laptop).to_have_url(re.compile(r"//localhost:\d+/account$"))
    laptop.get_by_role("button", name="End the session").first.click()
    expect(phone.locator("#connection")).to_contain_text("You are signed out")
    sayso.admin.post("/people/fay", email="ada@example.com")
    assert "ada has changed your address" in mail.await_one("fay@example.com", "reset").get_content()


def test_the_people_page_saves_only_what_was_meant(shared_sayso, new_page):
    sayso = shared_sayso
    for name, role in (("gus", "approver"), ("hal", "admin")):
        sayso.admin.post("/people", name=name, role=role)
    page = signed_in(new_page(sayso.sign_in_link()))
    go(page, "/people")
    dialog = page.locator("dialog[open]")

    def press(name, action):
        member = page.locator("details.member", has=page.get_by_text(name, exact=True).first)
        member.evaluate("member => member.open = true")
        member.get_by_role("button", name=action, exact=True).click()

    def everyone():
        return {who["name"]: who for who in sayso.admin.get("/people")["people"]}

    press("gus", "Edit")
    dialog.get_by_label("Role").select_option("admin")
    button(page, "Cancel").click()
    press("gus", "Edit")
    dialog.get_by_label("Groups").fill("Senior Managers")
    button(page, "Save").click()
    expect(dialog.get_by_role("alert")).to_contain_text("'Senior Managers' cannot name a group")
    dialog.get_by_label("Groups").fill("senior-managers, dba")
    with page.expect_navigation():
        button(page, "Save").click()
    assert (everyone()["gus"]["role"], everyone()["gus"]["groups"]) == (
        "approver",
        ["dba", "senior-managers"],
    )

    for elsewhere, action, save in (
        ("/people/hal", "Edit", "Save"),
        ("/people/hal/remove", "New token", "Create"),
    ):
        sayso.admin.post(elsewhere, **{"role": "auditor"} if save == "Save" else {})
        press("hal", action)
        button(page, save).click()
        expect(dialog.get_by_role("alert")).to_contain_text("since you looked")
        button(page, "Cancel").click()
    assert "hal" not in everyone()

    button(page, "Add an agent").click()
    dialog.get_by_label("Name").fill("bot")
    button(page, "Create its key").evaluate("button => { button.click(); button.click() }")
    expect(page.locator("#secret pre")).to_contain_text("sayso_agent_")
    assert len(everyone()["bot"]["tokens"]) == 1


def test_an_approver_is_told_why_and_how_and_a_failed_sign_out_can_be_tried_again(shared_sayso, new_page):
    sayso = shared_sayso
    page = signed_in(new_page(sayso.sign_in_link(sayso.new_token("ivy", "approver"))))
    go(page, "/people")
    expect(
        page.get_by_text("ivy may not see people and agents. That takes the role auditor or admin.")
    ).to_be_visible()
    go(page, "/connect")
    expect(page.locator("main")).to_contain_text(f"SAYSO_URL={sayso.status()['url']}")
    assert str(sayso.home.path) not in page.content() and ".venv" not in page.content()

    page.route("**/inbox/sign-out", lambda route: route.abort(), times=1)
    sign_out(page)
    expect(page.get_by_text("You are still signed in.")).to_be_visible()
    button(page, "Sign out").click()
    expect(page.get_by_role("heading", name="Sign in to Sayso")).to_be_visible()
