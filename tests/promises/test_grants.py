"""A grant covers the approved call, and more only as far as a person widens it."""

import pytest

from sayso.core import local
from sayso.core.call import Call, Server
from sayso.core.errors import Conflict, InvalidInput
from sayso.policy.grants import Bounds, Widening
from tests.support.browser import PHONE, button, expect, serious_findings, signed_in
from tests.support.peers import outcome, status_of, tool
from tests.support.places import IN_PROJECT

PUSH = tool("push", inputSchema={"properties": {"repo": {}, "branch": {}, "force": {}}})
ASKED = {"repo": "/src/app", "branch": "fix"}
OTHERS = {
    "itself": ASKED,
    "branch": {**ASKED, "branch": "main"},
    "repo": {**ASKED, "repo": "/src/lib"},
    "force": {**ASKED, "force": True},
    "fewer": {"repo": "/src/app"},
}


def call(arguments, **context):
    input = {local.CONTEXT: {**IN_PROJECT, **context}} if context else None
    definition = local.definition("Bash", "shell") if context else PUSH
    return Call("agent", Server("git", "", ""), "push", definition, arguments, input)


@pytest.mark.parametrize(
    ("widening", "admitted"),
    [
        (Widening(), "itself"),
        (Widening(same=["repo", "branch"]), "itself"),
        (Widening(same=["repo"]), "itself branch fewer"),
        (Widening(any=["branch"]), "itself branch fewer"),
        (Widening(any=["force"]), "itself force"),
        (Widening(under={"repo": "/src"}), "itself branch repo fewer"),
        (Widening(under={"repo": "/src"}, any=["force"]), "itself repo force"),
        (Widening(same=["force"], any_arguments=True), "itself branch repo fewer"),
        (Widening(any_arguments=True), "itself branch repo force fewer"),
    ],
)
def test_what_a_grant_admits(widening, admitted):
    bounds = Bounds.around(call(ASKED), widening)
    assert [name for name, arguments in OTHERS.items() if bounds.admit(call(arguments))] == admitted.split()


@pytest.mark.parametrize(
    "widening", [Widening(same=["brnach"]), Widening(any=["froce"]), Widening(same=["repo"], any=["repo"])]
)
def test_a_mistake_widens_nothing(widening):
    with pytest.raises(InvalidInput):
        Bounds.around(call(ASKED), widening)


def test_a_command_is_granted_in_its_folder_whatever_its_caption():
    asked, here = {"command": "rm -r build", "description": "Clean"}, IN_PROJECT["cwd"]
    bounds = Bounds.around(call(asked, cwd=here), Widening())
    assert bounds.admit(call({**asked, "description": "Tidy up"}, cwd=here))
    assert not bounds.admit(call(asked, cwd="/home/me"))
    assert not bounds.admit(call({**asked, "dangerouslyDisableSandbox": True}, cwd=here))


def test_a_grant_leaves_other_commands_waiting_and_names_those_that_it_releases(sayso, server):
    client = sayso.relay(server, wait=0)
    tests, lint, push = (
        client.hold("write", {"command": each}) for each in ("pytest -q", "ruff", "git push")
    )
    assert 'with command = "pytest -q"' in sayso.output(
        "approve", tests, "--for", "1h", SAYSO_TOKEN=sayso.token
    )
    assert [status_of(client.resume(each)) for each in (tests, lint, push)] == ["ran", "pending", "pending"]
    assert outcome(client, "write", {"command": "pytest -q"}) == "ran"
    assert outcome(client, "write", {"command": "pytest -q", "cwd": "/"}) == "pending"

    with pytest.raises(Conflict, match="Nothing was decided"):
        sayso.approve(lint, grant={"any": ["command"], "releases": []})
    for answer, status in (("n", "pending"), ("y", "approved")):
        terminal = sayso.terminal("approve", lint, "--for", "1h", "--any", "command")
        for words in (push, "git push", "Approve 1 more request?"):
            terminal.expect_exact(words)
        assert len(sayso.json("grants")["grants"]) == 1
        terminal.sendline(answer)
        terminal.wait()
        assert [sayso.show(each)["status"] for each in (lint, push)] == [status] * 2
    assert server.calls() == [{"command": "pytest -q"}] * 2


def test_the_card_names_what_a_grant_releases_before_it_does(sayso, new_page):
    server = sayso.simulator(tools=[PUSH])
    client = sayso.relay(server, wait=0)
    _, main, forced = (client.hold("push", OTHERS[name]) for name in ("itself", "branch", "force"))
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
