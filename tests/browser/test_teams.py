"""A team as its people meet it: the commands, the People page, and a real OpenID provider in Chromium."""

import json
import subprocess
from urllib.request import Request, urlopen

import pytest

from sayso.core.errors import Revoked
from tests.support.browser import button, expect, new_context, serious_findings, signed_in
from tests.support.peers import TOOLS, eventually, request_of, text_of


@pytest.fixture(scope="module")
def provider(shared_sayso, extras):
    port = shared_sayso.free_port()
    program = TOOLS / "oidc-provider" / "bin" / "oidc-provider-mock"
    process = shared_sayso.spawn([program, "-p", str(port), "-n", "true"], stderr=subprocess.PIPE)
    assert any(b"running on" in line for line in process.stderr)
    url = f"http://127.0.0.1:{port}"
    shared_sayso.write_policy("rules: [{name: money, tool: refund, then: ask, approvers: {finance: 1}}]")
    oidc = {"issuer": url, "client_id": "sayso", "client_secret": "s", "roles": {"approver": ["Staff"]}}
    shared_sayso.home.config.write_text(json.dumps({"open_browser": False, "sign_in": {"oidc": oidc}}))
    assert shared_sayso.token
    return url


@pytest.fixture
def sign_in(shared_sayso, provider, browser):
    context = new_context(browser)
    # The provider's own page loads a style sheet from elsewhere.
    context.route(lambda url: "//127.0.0.1:" not in url, lambda route: route.abort())

    def sign_in(sub, path="/", **claims):
        headers = {"Content-Type": "application/json"}
        urlopen(
            Request(f"{provider}/users/{sub}", json.dumps(claims).encode(), headers, method="PUT")
        ).close()
        context.clear_cookies()
        page = context.new_page()
        page.goto(shared_sayso.status()["url"] + path)
        page.get_by_role("link", name="Continue with single sign-on").click()
        page.get_by_placeholder("sub").fill(sub)
        button(page, "Authorize").click()
        return page

    yield sign_in
    context.close()


def who(sayso, name):
    return next((each for each in sayso.admin.get("/people")["people"] if each["name"] == name), None)


def test_the_provider_signs_people_in_and_its_groups_decide(shared_sayso, sign_in):
    server = shared_sayso.simulator()
    client = shared_sayso.relay(server, wait=0)
    request_id = client.hold("refund", {"amount": 5})
    claims = {"preferred_username": "fay", "email": "fay@example.com", "email_verified": True}
    page = signed_in(
        sign_in("1", f"/requests/{request_id}", **claims, groups=["staff", "/Finance", "no key"])
    )
    button(page, "Approve").click()
    expect(page.locator("#verdict")).to_contain_text("Approved by fay")
    assert "ran refund" in text_of(client.resume(request_id))
    assert server.calls() == [{"amount": 5}]
    assert who(shared_sayso, "fay")["groups"] == ["finance", "staff"]

    page.close()
    signed_in(sign_in("1", "/history", **claims, groups=["staff"])).close()
    assert who(shared_sayso, "fay")["groups"] == ["staff"]
    shared_sayso.admin.post("/people", name="fays-agent", role="agent", works_for="fay")
    expect(sign_in("1", **claims, groups=[]).get_by_role("alert")).to_contain_text("fay has no role")
    assert who(shared_sayso, "fay") is who(shared_sayso, "fays-agent") is None
    expect(sign_in("1", "/history", **claims, groups=["staff"]).locator(".person")).to_have_text("fay")


@pytest.mark.parametrize(
    "claims", [{"preferred_username": "Boss"}, {"preferred_username": "b", "email": "boss@example.com"}]
)
def test_a_name_or_an_unverified_address_gives_nobody_elses_place_and_no_second_one(
    shared_sayso, sign_in, claims
):
    if not who(shared_sayso, "boss"):
        shared_sayso.new_token("boss", "admin", email="boss@example.com")
    expect(sign_in("2", **claims, groups=["staff"]).get_by_role("alert")).to_contain_text("already knows")
    assert not who(shared_sayso, "boss")["uses_provider"] and who(shared_sayso, "b") is None


def test_an_answer_from_the_provider_counts_only_in_the_browser_that_asked(shared_sayso, provider):
    begun = shared_sayso.http("GET", "/sign-in/oidc")
    cookie = begun.getheader("set-cookie").partition(";")[0]
    state = cookie.partition("=")[2].partition(".")[0]
    assert f"state={state}" in begun.getheader("location") and "code_challenge=" in begun.getheader(
        "location"
    )
    for given_state, headers in [(state, {}), ("other", {"Cookie": cookie}), (state, {"Cookie": cookie})]:
        answer = shared_sayso.http("GET", f"/sign-in/oidc/callback?code=made-up&state={given_state}", headers)
        assert (answer.status, answer.getheader("location")) == (401, None)


def test_an_admin_manages_people_in_the_inbox(shared_sayso, new_page):
    page = signed_in(new_page(shared_sayso.sign_in_link()))
    page.goto(shared_sayso.status()["url"] + "/people")
    button(page, "Add a person").click()
    page.locator("dialog[open]").get_by_label("Name").fill("gus")
    page.locator("dialog[open]").get_by_label("Groups").fill("DBA, on-call")
    assert serious_findings(page) == []
    button(page, "Add").click()
    page.get_by_text("approver · dba, on-call").click()
    button(page, "Sign-in link").click()
    button(page, "Create").click()
    expect(page.locator("#secret pre")).to_contain_text("/sign-in#")
    link = page.locator("#secret pre").text_content()

    new_page(link).wait_for_load_state("networkidle")  # a scanner that runs scripts
    gus = new_page(link)
    button(gus, "Continue").click()
    expect(signed_in(gus).locator(".person")).to_have_text("gus")

    with page.expect_navigation():
        button(page, "Done").click()
    page.get_by_text("approver · dba, on-call").click()
    button(page, "Remove").click()
    with page.expect_navigation():
        page.locator("dialog[open]").get_by_role("button", name="Remove").click()
    expect(gus.locator("#connection")).to_contain_text("You are signed out")


@pytest.mark.slow
def test_the_commands_and_an_escalation_that_outlives_a_restart(sayso):
    sayso.start_with_shifted_clock()
    sayso.write_policy("rules: [{name: r, then: ask, approvers: {dba: 1}, escalate: {after: 1h, to: leads}}]")
    assert "lea               approver  in dba" in sayso.output(
        "people", "add", "lea", "--role", "approver", "--group", "dba"
    )
    assert "in leads; Slack U01" in sayso.output("people", "set", "lea", "--group", "leads", "--slack", "u01")
    lea = sayso.api(sayso.output("token", "create", "lea", "--role", "approver", "--expires", "2d").strip())
    server = sayso.simulator()
    client = sayso.relay(server, wait=0)
    request_id = client.hold("write")
    client.close()
    assert list(lea.requests("pending")) == []
    sayso.kill_service()
    sayso.start_with_shifted_clock()
    sayso.pass_time(3601)
    eventually(lambda: list(lea.requests("pending")))
    lea.decide(request_id, "approve")

    sayso.output(
        "token", "revoke", *(token["id"] for token in sayso.json("token", "list") if token["name"] != "ada")
    )
    with pytest.raises(Revoked):
        lea.show(request_id)
    refused = sayso.relay(server).call("sayso_resume", {"id": request_id})
    assert "revoked" in text_of(refused) and request_of(refused)["id"] is None
    assert server.calls() == []
