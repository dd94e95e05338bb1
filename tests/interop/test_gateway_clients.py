"""The official Python and TypeScript clients and the Inspector's CLI, through the gateway to the git server."""

import asyncio
import json
import subprocess

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.support.git import git
from tests.support.peers import NODE, NODE_BIN, PATIENCE, PYTHON_BIN, text_of
from tests.support.sdk_clients import TypeScriptClient, plain

# It looks for its own package.json from the working directory.
INSPECTOR = NODE / "node_modules" / "@modelcontextprotocol" / "inspector-cli" / "build"


@pytest.fixture(scope="module")
def gateway(shared_sayso):
    return shared_sayso.offer("git", command=[str(PYTHON_BIN / "mcp-server-git")]), shared_sayso.new_token(
        "coder", "agent"
    )


@pytest.fixture
def where(repository):
    return {"repo_path": str(repository)}


def approve_the_commit(sayso, where):
    request_id = sayso.await_one()
    assert git(where["repo_path"], "log", "--format=%s") == "first\n"
    sayso.approve(request_id)


def check_committed(result, where):
    assert "committed" in text_of(result)
    assert git(where["repo_path"], "log", "--format=%s") == "second\nfirst\n"


@pytest.mark.slow
@pytest.mark.parametrize(("mode", "version"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
def test_python_client(shared_sayso, gateway, where, mode, version):
    url, key = gateway

    async def agent():
        http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {key}"}, timeout=PATIENCE)
        async with http, Client(streamable_http_client(url, http_client=http), mode=mode) as client:
            assert client.protocol_version == version
            assert "a.txt" in text_of(plain(await client.call_tool("git_status", where)))
            commit = asyncio.create_task(client.call_tool("git_commit", {**where, "message": "second"}))
            await asyncio.to_thread(approve_the_commit, shared_sayso, where)
            return plain(await commit)

    check_committed(asyncio.run(agent()), where)


@pytest.mark.parametrize(("generation", "version"), [("v1", None), ("v2", "2026-07-28")])
@pytest.mark.nodejs
def test_typescript_client(shared_sayso, gateway, where, generation, version):
    client = TypeScriptClient(shared_sayso, generation, gateway)
    assert client.hello.get("version") == version
    assert "a.txt" in text_of(client.call("git_status", where))
    client.start("git_commit", {**where, "message": "second"})
    approve_the_commit(shared_sayso, where)
    check_committed(client.answer(), where)


@pytest.mark.nodejs
def test_the_inspectors_cli(shared_sayso, gateway, where):
    url, key = gateway

    def start(tool, **arguments):
        command = [
            NODE_BIN / "mcp-inspector-cli",
            "--cli",
            url,
            "--transport",
            "http",
            "--method",
            "tools/call",
        ]
        command += ["--header", f"Authorization: Bearer {key}", "--tool-name", tool, "--tool-arg"]
        return shared_sayso.spawn(
            [*command, *map("=".join, arguments.items())], stdout=subprocess.PIPE, cwd=INSPECTOR
        )

    assert "a.txt" in text_of(json.load(start("git_status", **where).stdout))
    commit = start("git_commit", **where, message="second")
    approve_the_commit(shared_sayso, where)
    check_committed(json.load(commit.stdout), where)
