"""A grant covers the approved call, and more only as far as a person widens it."""

import re

import pytest

from sayso.core.errors import Conflict, Forbidden
from tests.support.peers import eventually, outcome, status_of, tool
from tests.support.policies import TIERS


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


@pytest.mark.slow
def test_a_grant_allows_its_tool_in_its_bounds_for_its_time_and_count(sayso, server):
    sayso.start_with_shifted_clock()
    client = sayso.relay(server, wait=0)

    def grant(*options):
        request_id = client.hold("write", {"repo": "a", "path": "/src/first", "options": options})
        said = sayso.output(
            "approve", request_id, *options, "--same", "repo", "--under", "path=/src", SAYSO_TOKEN=sayso.token
        )
        assert status_of(client.resume(request_id)) == "ran"
        return re.search(r"Granted: (\w+)", said)[1]

    grant_id = grant("--for", "30m", "--uses", "3")
    for outside in (
        {"repo": "b", "path": "/src/a"},
        {"repo": "a", "path": "/src/../etc"},
        {"path": "/src/a"},
    ):
        client.hold("write", outside)
    client.hold("refund", {"amount": 1})
    sayso.relay(server, "--agent", "other", wait=0).hold("write", {"repo": "a", "path": "/src/a"})
    calls = [client.start_call("write", {"repo": "a", "path": f"/src/{n}"}) for n in range(6)]
    assert [status_of(client.result(call)) for call in calls].count("pending") == 3
    eventually(lambda: len(server.calls()) == 4)
    assert [entry.get("grant") for entry in sayso.log("request.approved")] == [None, *[grant_id] * 3]
    for request in sayso.pending():
        sayso.admin.decide(request["id"], "withdraw")

    for end in (lambda _: sayso.pass_time(31 * 60), lambda given: sayso.output("grants", "revoke", given)):
        grant_id = grant("--for", "30m")
        assert grant_id in sayso.output("grants")
        assert outcome(client, "write", {"repo": "a", "path": "/src/in-time"}) == "ran"
        end(grant_id)
        sayso.admin.decide(client.hold("write", {"repo": "a", "path": f"/src/{grant_id}"}), "withdraw")
        assert sayso.json("grants")["grants"] == []


def test_a_grant_beats_no_deny_and_no_quorum_and_needs_one_who_could_approve_alone(sayso, server):
    sayso.write_policy(TIERS)
    client = sayso.relay(server, wait=0)
    large = client.hold("refund", {"amount": 2000})
    with pytest.raises(Forbidden, match="could not approve alone"):
        sayso.person("fi", "finance").decide(large, "approve", grant={})
    assert sayso.show(large)["votes"] == []

    sayso.approve(client.hold("refund", {"amount": 500}), grant={"any": ["amount"]})
    given = [outcome(client, "refund", {"amount": amount}) for amount in (600, 3000, 9001)]
    assert given == ["ran", "pending", "denied"]
    assert sayso.show(large)["status"] == "pending"


@pytest.mark.slow
def test_neither_a_request_nor_a_grant_applies_to_a_changed_tool_after_a_restart(sayso, server):
    first = sayso.relay(server, wait=0)
    sayso.approve(first.hold("write", {"n": 1}), grant={"same": ["n"]})
    pending = first.hold("write", {"n": 2})
    first.close()
    sayso.kill_service()
    server.set([tool("read", True), tool("write", description="Now it also sends e-mail")])

    client = sayso.relay(server, wait=0)
    sayso.approve(pending)
    assert status_of(client.resume(pending)) == "stale"
    assert [outcome(client, "write", {"n": 1}) for _ in range(2)] == ["stale", "pending"]
    assert outcome(client, "read") == "ran"
    assert server.calls("write") == []
