"""`sayso composio`, against a double."""

import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from sayso.config.home import Home
from sayso.core.errors import SaysoError
from sayso.mcp.remote.composio import Account, user_id_in
from sayso.mcp.remote.endpoint import Target
from sayso.mcp.remote.server import RemoteServer
from tests.support.composio import EXECUTE, KEY, Composio, batch
from tests.support.peers import RawClient, eventually, request_of, text_of


@pytest.fixture
def composio():
    with Composio() as double:
        yield double
        double.shutdown()


@pytest.mark.slow
def test_with_no_policy_searches_pass_and_a_held_batch_outlives_its_session(sayso, composio, request):
    def start():
        environment = {**sayso.environment, "COMPOSIO_API_KEY": KEY, "COMPOSIO_BASE_URL": composio.url}
        command = [sayso.program, "composio", "--wait", "0"]
        client = RawClient(command, environment, sayso.folder / "composio.stderr", sayso.folder)
        request.addfinalizer(client.kill)
        client.initialize()
        return client

    first = start()
    first.call("COMPOSIO_SEARCH_TOOLS", {"queries": [{"use_case": "send mail"}]})
    first.call("COMPOSIO_GET_TOOL_SCHEMAS", {"tool_slugs": ["GMAIL_SEND_EMAIL"]})
    first.hold("COMPOSIO_MANAGE_CONNECTIONS", {"toolkits": ["gmail"]})
    assert request_of(first.call("COMPOSIO_REMOTE_BASH_TOOL", {"command": "ls"}))["status"] == "denied"
    held = first.hold(EXECUTE, batch(("GMAIL_SEND_EMAIL", {}), ("SLACK_SEND_MESSAGE", {})))
    first.close()
    assert composio.called == ["COMPOSIO_SEARCH_TOOLS", "COMPOSIO_GET_TOOL_SCHEMAS"]

    sayso.approve(held, arguments=batch(("SLACK_SEND_MESSAGE", {})))
    second = start()
    assert "did not run: your call 1 (GMAIL_SEND_EMAIL)" in text_of(second.resume(held))
    assert composio.executed == ["SLACK_SEND_MESSAGE"]
    user_id = str(uuid.UUID(composio.sessions[0]["user_id"]))
    assert composio.sessions == [{"user_id": user_id, "workbench": {"enable": False}}] * 2

    composio.sessions.append("The last has ended.")
    assert "isError" not in second.call("COMPOSIO_GET_TOOL_SCHEMAS", {"tool_slugs": []})
    assert len(composio.sessions) == 4

    kept = [file.read_bytes() for file in sayso.folder.rglob("*") if file.is_file()]
    seen = [*kept, *first.lines, *second.lines, json.dumps(sayso.show(held)).encode()]
    assert not any(KEY.encode() in each for each in seen)


@pytest.mark.parametrize(
    ("key", "answer", "advice"),
    [
        ("ak_wrong", None, "Check COMPOSIO_API_KEY"),
        ("ak_two\nlines", None, "line break"),
        (KEY, (500, {"key": KEY}), "HTTP 500"),
        (KEY, (200, "<html>"), "names no MCP server"),
        (KEY, (201, {"mcp": {"url": "http://localhost:{port}/mcp"}}), "not sent the key"),
    ],
)
def test_a_session_that_cannot_be_made_says_why_without_the_key(composio, tmp_path, key, answer, advice):
    composio.answer = json.loads(json.dumps(answer).replace("{port}", str(composio.server_port)))
    with pytest.raises(SaysoError, match=advice) as raised:
        Account(composio.url, key, "user").target()
    assert key not in str(raised.value)


def test_without_a_key_it_says_what_to_set(sayso, composio):
    done = sayso.run("composio", COMPOSIO_API_KEY="", COMPOSIO_BASE_URL=composio.url)
    assert (done.returncode, done.stdout, composio.sessions) == (1, "", [])
    assert "Set COMPOSIO_API_KEY" in done.stderr


def test_relays_that_race_get_one_user_id(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(user_id_in, [Home(tmp_path / "home")] * 4))) == 1


def test_the_gateway_serves_it_and_keeps_the_key(sayso, composio, request):
    entry = {"composio": {"key": KEY, "user": "team", "url": composio.url}, "wait": 0}
    sayso.home.prepare()
    sayso.home.write(sayso.home.config, json.dumps({"servers": {"apps": entry}}))
    headers = {"Authorization": f"Bearer {sayso.new_token('bot', 'agent')}"}
    end = RemoteServer(Target(f"{sayso.status()['url']}/mcp/apps", headers, None))
    request.addfinalizer(lambda: end.end(is_urgent=True))

    def ask(method, **params):
        end.stdin.write(
            json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode() + b"\n"
        )
        return next(reply for reply in map(json.loads, end.stdout) if "method" not in reply)["result"]

    ask(
        "initialize",
        protocolVersion="2025-11-25",
        capabilities={},
        clientInfo={"name": "raw", "version": "1"},
    )
    held = request_of(ask("tools/call", name=EXECUTE, arguments=batch(("GMAIL_SEND_EMAIL", {}))))["id"]
    assert composio.executed == []
    sayso.approve(held)
    eventually(lambda: not ask("tools/call", name="sayso_resume", arguments={"id": held}).get("isError"))
    assert (composio.executed, composio.sessions[0]["user_id"]) == (["GMAIL_SEND_EMAIL"], "team")
    assert KEY not in json.dumps([sayso.show(held), sayso.log()])
