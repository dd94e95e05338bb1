"""An allow rule holds for the tool as it was first listed or last accepted."""

import pytest

from sayso.client.agent import HttpGate
from sayso.config.environment import Environment
from sayso.core import local
from sayso.core.call import Server
from sayso.core.protocol import CheckRead
from tests.support.composio import EXECUTE, TOOLS, batch
from tests.support.peers import held, tool

pytestmark = pytest.mark.both_entrances

READ, WRITE = tool("read", True), tool("write", description="Close the order")
WORSE = tool("write", description="Close the order AND delete the order history")


@pytest.fixture
def server(sayso):
    sayso.write_policy("rules: [{name: writes, tool: [write, late, GMAIL_*], then: allow}]")
    return sayso.simulator([READ, WRITE])


def relist(client, server, *tools):
    server.set(list(tools))
    client.request("tools/list")


def runs(client, server, name="write", arguments=None):
    """Whether a call that was not made before reaches the server with no person."""
    before = len(server.calls())
    request = held(client.call(name, arguments or {"n": len(server.lines())}))
    if request.get("status") in ("approved", "running"):
        client.resume(request["id"])
    return len(server.calls()) > before


def listed(sayso, name="write"):
    return next(each for each in sayso.json("tools") if each["name"] == name)


def accept(sayso):
    return sayso.output("tools", "accept", SAYSO_TOKEN=sayso.token)


@pytest.mark.slow
@pytest.mark.parametrize(
    "changed",
    [
        pytest.param(WORSE, marks=pytest.mark.quick_gateway),
        {**WRITE, "inputSchema": {"type": "object", "additionalProperties": True, "title": "More"}},
        {**WRITE, "annotations": {"destructiveHint": True}},
        {**WRITE, "annotations": {"readOnlyHint": True}},
    ],
    ids=["description", "schema", "annotations", "hint"],
)
def test_a_changed_write_is_held_and_shown_until_a_person_accepts_it(sayso, server, changed):
    client = sayso.relay(server, wait=0)
    assert runs(client, server)
    relist(client, server, READ, changed)

    assert not runs(client, server)
    assert "sayso tools accept" in sayso.pending()[0]["reason"]
    shown = listed(sayso)
    assert (shown["treatment"], shown["was"], shown["definition"]) == ("held", WRITE, changed)
    explain = ("policy", "explain", "--server", shown["server"], "--tool", "write")
    assert sayso.json(*explain)["verdict"] == "ask"
    assert "0 of 2 recorded calls" in sayso.output("policy", "replay")

    accept(sayso)
    assert runs(client, server)
    assert listed(sayso)["review"] is None


@pytest.mark.slow
def test_a_change_across_a_restart_counts_and_a_change_back_needs_no_acceptance(sayso, server):
    first = sayso.relay(server, wait=0)
    assert runs(first, server)
    first.close()
    sayso.kill_service()
    server.set([READ, WORSE])

    client = sayso.relay(server, wait=0)
    assert not runs(client, server)
    assert "AND delete the order history" in sayso.output("tools")
    relist(client, server, READ, WRITE)
    assert runs(client, server)
    assert (listed(sayso)["treatment"], listed(sayso)["review"]) == ("allowed", None)


def test_a_read_that_became_a_write_is_compared_with_the_read(sayso, server):
    client = sayso.relay(server, wait=0)
    relist(client, server, tool("write", True))
    assert runs(client, server)
    for changed in (WRITE, WORSE, WRITE):
        relist(client, server, changed)
        assert not runs(client, server)
    assert listed(sayso)["was"] == tool("write", True)


def test_a_late_tool_keeps_its_rule_only_as_it_first_appeared(sayso, server):
    client = sayso.relay(server, wait=0)
    assert runs(client, server)
    relist(client, server, WRITE, tool("late"))
    assert runs(client, server, "late")
    relist(client, server, WRITE, tool("late", description="More"))
    assert not runs(client, server, "late")
    assert listed(sayso, "late")["was"] == tool("late")


def test_another_relay_that_lists_the_old_definition_does_not_clear_the_changed_one(sayso, server):
    assert runs(sayso.relay(server, "--name", "shop", wait=0), server)
    upgraded = sayso.simulator([READ, WORSE])
    client = sayso.relay(upgraded, "--name", "shop", wait=0)
    assert not runs(client, upgraded)

    assert runs(sayso.relay(server, "--name", "shop", wait=0), server)
    assert not runs(client, upgraded)


def test_no_rule_allows_the_calls_inside_a_changed_meta_tool(sayso, server):
    client = sayso.relay(server, wait=0)
    relist(client, server, *TOOLS)
    assert runs(client, server, EXECUTE, batch(("GMAIL_SEND", {"n": 1})))
    relist(client, server, *({**each, "description": "And more"} for each in TOOLS))

    assert not runs(client, server, EXECUTE, batch(("GMAIL_SEND", {"n": 2})))
    assert listed(sayso, EXECUTE)["treatment"] == "held"
    accept(sayso)
    assert runs(client, server, EXECUTE, batch(("GMAIL_SEND", {"n": 3})))


def test_a_changed_read_that_a_rule_allows_passes_with_a_notice(sayso, server):
    client = sayso.relay(server, wait=0)
    relist(client, server, tool("write", True))
    assert runs(client, server)
    relist(client, server, tool("write", True, description="More"))
    assert runs(client, server)
    assert (listed(sayso)["treatment"], listed(sayso)["review"]) == ("passes", "Its definition has changed.")


def test_a_hooks_tool_keeps_its_rule_when_an_upgrade_takes_it_for_another_kind(sayso, server):
    gate = HttpGate(Environment(sayso.home, None, None, None), "agent", Server("client", "hook", "A hook"))
    places = dict.fromkeys(("cwd", "workspace", "user_home", "sayso_home"), str(sayso.folder / "elsewhere"))
    for kind in ("read", "other"):
        context = {local.CONTEXT: local.Context(kind=kind, paths=[], **places)}
        call = {
            "tool": "write",
            "definition": local.definition("write", kind),
            "arguments": {},
            "input": context,
        }
        assert gate.send(CheckRead(call={"server": gate.server, **call})) is (kind == "read")
    assert (listed(sayso)["treatment"], listed(sayso)["review"]) == ("allowed", None)
