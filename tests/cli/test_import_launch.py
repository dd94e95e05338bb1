"""A wrapped server starts, and answers in time, where the bare one did."""

import pytest

from sayso.installer.survey import Relayed
from tests.support.desk import Desk
from tests.support.http_server import HttpServer
from tests.support.peers import PATIENCE, RawClient


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


def wait_of(desk, client):
    desk.run("import", client, "--yes")
    return Relayed.of(desk.servers(client)["crm"]).option("--wait")


@pytest.mark.parametrize(
    ("client", "timeout", "wait"),
    [
        ("codex", 60, "50"),
        ("codex", 7.5, "6"),
        ("codex", 900, "870"),
        ("codex", "inf", None),
        ("gemini", 30_000, "25"),
        ("gemini", 500, "0"),
        ("claude-code", 120_000, "100"),
        ("claude-code", 86_400_000, "1500"),
        ("claude-code", 600, None),
        ("claude-code", "soon", None),
        ("cursor", 600_000, "50"),
    ],
)
def test_the_wait_fits_the_servers_timeout(desk, client, timeout, wait):
    toml = f'[mcp_servers.crm]\ncommand = "crm"\ntool_timeout_sec = {timeout}\n'
    desk.write(
        client, toml if client == "codex" else {"mcpServers": {"crm": {"command": "crm", "timeout": timeout}}}
    )
    assert wait_of(desk, client) == wait


def test_a_wait_follows_a_shorter_timeout_and_is_undone(desk):
    desk.write("gemini", {"mcpServers": {"crm": {"command": "crm"}}})
    assert wait_of(desk, "gemini") is None
    for timeout, wait in ((60_000, "50"), (12_000, "10"), (90_000, "10")):
        desk.write("gemini", {"mcpServers": {"crm": desk.servers("gemini")["crm"] | {"timeout": timeout}}})
        assert wait_of(desk, "gemini") == wait
    desk.run("import", "--undo", "--yes")
    assert desk.servers("gemini") == {"crm": {"command": "crm", "timeout": 90_000}}


@pytest.mark.parametrize(("client", "sent"), [("claude-code", ""), ("codex", None)])
def test_an_empty_header_is_treated_as_the_client_would(sayso, tmp_path, client, sent):
    desk = Desk(tmp_path, sayso.home.path)
    with HttpServer(sayso.simulator()) as server:
        toml = f'[mcp_servers.crm]\nurl = "{server.url}"\nenv_http_headers = {{X-Key = "KEY", X-Team = "TEAM"}}\n'
        entry = {"type": "http", "url": server.url, "headers": {"X-Key": "${KEY:-}", "X-Team": "blue"}}
        desk.write(client, toml if client == "codex" else {"mcpServers": {"crm": entry}})
        desk.run("import", client, "--yes")
        wrapped = desk.servers(client)["crm"]
        assert wrapped.get("env_vars") == (["KEY", "TEAM"] if client == "codex" else None)
        given = {name: value.replace("${KEY:-}", "") for name, value in wrapped["env"].items()}
        relay = RawClient(
            [wrapped["command"], *wrapped["args"]],
            desk.environment | given | {"TEAM": "blue"},
            tmp_path / "relay.stderr",
            tmp_path,
        )
        try:
            relay.initialize()
            relay.process.stdin.close()
            relay.process.wait(PATIENCE)
        finally:
            relay.process.kill()
            relay.process.wait()
        assert (server.seen[0].headers.get("x-key"), server.seen[0].headers["x-team"]) == (sent, "blue")
