"""Tools that are marked read-only and can write, of servers that Sayso knows by what they say they are."""

import json

import pytest

from tests.support.http_server import HttpServer
from tests.support.peers import NODE_BIN, RawClient, eventually, held, tool

pytestmark = pytest.mark.both_entrances

MONGO = "MongoDB MCP Server"
TOOLS = [tool("aggregate", True), tool("atlas-connect-cluster", True), tool("find", True), tool("drop")]
READ, WRITE = {"pipeline": [{"$limit": 1}]}, {"pipeline": [{"$out": "customers"}]}
both_eras = pytest.mark.parametrize("modern", [False, True], ids=["older", "newer"])


@pytest.fixture
def mongo(sayso):
    return sayso.simulator(TOOLS, name=MONGO)


def assert_only_the_read_runs(sayso, client, server):
    assert not held(client.call("aggregate", READ))
    request_id = client.hold("aggregate", WRITE)
    client.hold("atlas-connect-cluster")
    assert "with $out" in sayso.show(request_id)["reason"]
    assert server.calls() == [READ]
    return request_id


@pytest.mark.quick_gateway
@both_eras
def test_the_writing_form_waits_for_a_person_whatever_the_server_is_called(sayso, mongo, modern):
    client = sayso.relay(mongo, "--name", "reports", wait=0, modern=modern)
    request_id = assert_only_the_read_runs(sayso, client, mongo)
    sayso.approve(request_id)
    client.resume(request_id)
    assert mongo.calls() == [READ, WRITE]


@pytest.mark.quick_gateway
@both_eras
def test_the_users_name_for_another_server_does_not_count(sayso, modern):
    server = sayso.simulator(TOOLS, name="a warehouse")
    sayso.relay(server, "--name", "mongodb", wait=0, modern=modern).call("aggregate", WRITE)
    assert server.calls() == [WRITE]


@pytest.mark.slow
@both_eras
def test_a_remote_server_is_recognised(sayso, mongo, modern):
    sayso.warm_up()
    with HttpServer(mongo) as remote:
        command = [sayso.program, "run", "--wait", "0", "--url", remote.url]
        client = RawClient(command, sayso.environment, sayso.folder / "remote.stderr", sayso.folder, modern)
        try:
            if not modern:
                client.initialize()
            assert_only_the_read_runs(sayso, client, mongo)
            assert {tuple(each["known_as"]) for each in sayso.json("tools")} == {("mongodb",)}
        finally:
            client.kill()


@pytest.mark.quick_gateway
def test_a_server_that_was_never_asked_its_name_is_taken_by_its_tools(sayso):
    server = sayso.simulator(TOOLS)  # It gives its name only to `initialize`.
    assert_only_the_read_runs(sayso, sayso.relay(server, wait=0, modern=True), server)


def test_another_name_after_a_restart_sheds_nothing_even_for_a_tool_that_is_new(sayso):
    server = sayso.simulator([tool("find", True)], name=MONGO)
    first = sayso.relay(server, wait=0)
    first.request("tools/list")
    eventually(lambda: sayso.json("tools"))
    first.close()
    sayso.kill_service()
    server.set(TOOLS, name="something else")
    assert_only_the_read_runs(sayso, sayso.relay(server, wait=0), server)


@pytest.mark.slow
def test_a_rule_allows_the_writing_form_as_a_write(sayso, mongo):
    sayso.write_policy("rules: [{name: pipelines, tool: aggregate, then: allow}]")
    client = sayso.relay(mongo)
    client.call("aggregate", WRITE)
    assert [entry["tool"] for entry in sayso.log("request.created")] == ["aggregate"]

    sayso.output("pause", SAYSO_TOKEN=sayso.token)
    paused = sayso.relay(mongo, wait=0)
    assert held(paused.call("aggregate", WRITE))
    paused.call("aggregate", READ)
    assert mongo.calls() == [WRITE, READ]


def test_a_preview_never_uses_the_writing_form(sayso, mongo):
    sayso.write_policy("""
        rules:
          - {name: drops, tool: drop, then: ask, preview: {tool: aggregate, arguments: {pipeline: args.pipeline}}}
    """)
    client = sayso.relay(mongo, wait=0)
    assert "does not pass as a read" in sayso.show(client.hold("drop", WRITE))["preview"]["reason"]
    client.hold("drop", READ)
    assert eventually(mongo.calls) == [READ]


@pytest.mark.slow
def test_tools_explain_and_replay_agree_with_the_gate(sayso, mongo):
    assert_only_the_read_runs(sayso, sayso.relay(mongo, "--name", "db", wait=0), mongo)
    assert {each["name"]: each["treatment"] for each in sayso.json("tools")} == {
        "aggregate": "by its arguments",
        "atlas-connect-cluster": "held",
        "find": "passes",
        "drop": "held",
    }
    explain = ("policy", "explain", "--server", "db", "--tool", "aggregate", "--arguments")
    assert [sayso.json(*explain, json.dumps(each))["verdict"] for each in (READ, WRITE)] == ["allow", "ask"]
    assert "0 of 3 recorded calls" in sayso.output("policy", "replay")


@pytest.mark.nodejs
def test_no_hinted_tool_of_the_real_playwright_saves_a_file_unasked(sayso):
    command = [NODE_BIN / "playwright-mcp", "--headless", "--isolated", "--caps=pdf,devtools,storage"]
    client = sayso.relay(command, "--name", "web", wait=0)
    hinted = [each for each in client.request("tools/list")["tools"] if each["annotations"]["readOnlyHint"]]
    savers = [each["name"] for each in hinted if "filename" in each["inputSchema"]["properties"]]

    assert len(savers) >= 9
    for name in savers:
        assert "overwrite a file" in sayso.show(client.hold(name, {"filename": "saved"}))["reason"]
    assert not (sayso.folder / "saved").exists()
    assert {tuple(each["known_as"]) for each in sayso.json("tools")} == {("playwright",)}
