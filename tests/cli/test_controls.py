"""`sayso unpause`, `sayso tools accept` and `sayso grants`."""

import pytest

from tests.support.peers import USUAL_TOOLS, eventually, outcome, status_of, tool

BUDGET = "rules: [{name: few, tool: refund, then: allow, budget: {sum: args.amount, limit: 100, per: 1h}}]"


def answered(terminal, answer, *expected):
    for words in expected:
        terminal.expect_exact(words)
    terminal.sendline(answer)
    said = terminal.read()
    return terminal.wait(), said


@pytest.mark.slow
def test_unpause_asks_about_what_it_lists_and_releases_no_more(sayso, server):
    sayso.write_policy(BUDGET)
    client = sayso.relay(server)
    sayso.admin.post("/pause")

    def held_back(amount):
        call = client.start_call("refund", {"amount": amount, "note": "\x1b[2J"})
        eventually(lambda: f"'amount': {amount}" in str(sayso.admin.get("/pause")["requests"]))
        return call

    first = held_back(11)
    refused = sayso.run("unpause", SAYSO_TOKEN=sayso.new_token("hal", "approver"))
    assert refused.returncode == 1 and "a request that hal cannot see" in refused.stderr

    terminal = sayso.terminal("unpause")
    terminal.expect("releases 1 request:.*11.*Release 1 request")
    assert "\x1b[2J" not in terminal.after
    second = held_back(22)
    code, said = answered(terminal, "y")
    assert code == 1 and "that you were not shown" in said
    assert server.calls() == []

    assert answered(sayso.terminal("unpause"), "y", "11", "22", "Release 2 requests?")[0] == 0
    assert [status_of(client.result(call)) for call in (first, second)] == ["ran", "ran"]


@pytest.mark.slow
def test_accept_asks_before_it_releases_a_call_even_of_a_named_tool(sayso, server):
    client = sayso.relay(server)
    client.call("read")
    server.set([*USUAL_TOOLS, tool("late", True)])
    client.request("tools/list")
    call, request_id = client.start_call("late"), sayso.await_one()
    answered(sayso.terminal("tools", "accept", "simulator", "late"), "n", request_id, "Accept it?")
    assert server.calls("late") == []
    assert request_id in sayso.output("tools", "accept", SAYSO_TOKEN=sayso.token)
    assert status_of(client.result(call)) == "ran"


@pytest.mark.slow
def test_grants_shows_uses_obstacles_and_those_that_have_ended(sayso, server):
    sayso.write_policy(BUDGET)
    client = sayso.relay(server, wait=0)
    assert outcome(client, "refund", {"amount": 60}) == "ran"
    over = sayso.run("approve", client.hold("refund", {"amount": 61}), "--for", "1h", SAYSO_TOKEN=sayso.token)
    assert over.returncode == 1 and "past its budget" in over.stderr

    grant = sayso.approve(client.hold("write", {"n": 1}), grant={"any": ["n"]})["new_grant"]
    assert outcome(client, "write", {"n": 777}) == "ran"
    server.set([*USUAL_TOOLS[::2], tool("write", description="More")])
    client.request("tools/list")
    listed = sayso.output("grants", "--uses")
    for words in ("777", "The server has changed the tool", "60 paid and 0 reserved", "60 paid  succeeded"):
        assert words in listed

    sayso.admin.post(f"/grants/{grant}/revoke")
    assert f"{grant}  agent could run simulator.write with any n  1 use, revoked by ada" in sayso.output(
        "grants", "--ended"
    )
