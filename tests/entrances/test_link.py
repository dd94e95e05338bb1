"""The agent's side when the service refuses one operation, or asks for it again."""

import http.client
import json
import threading
import time
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from sayso import guard
from tests.support.gateway_client import GatewayClient
from tests.support.hooks import Agent, answer_of
from tests.support.peers import request_of, text_of

ALLOW_WRITES = "rules: [{name: writes, tool: [write, Bash], then: allow}]"


@pytest.mark.parametrize("way", ["stdio", "gateway"])
def test_a_forbidden_resume_fails_no_other_call(sayso, server, way):
    sayso.write_policy(ALLOW_WRITES)
    elsewhere = sayso.relay(sayso.simulator(), "--name", "other", wait=0).hold("refund", {"amount": 1})
    key = sayso.admin.post("/tokens", name="agent", role="agent", servers=["mine"])["token"]
    if way == "stdio":
        client = sayso.relay(server, "--name", "mine", SAYSO_URL=sayso.status()["url"], SAYSO_AGENT_KEY=key)
    else:
        url = sayso.offer("mine", command=server.command)
        client = GatewayClient(url, key, sayso.home.path / "service.log", False)
        client.initialize()
    client.call("read")

    forbidden = client.start_resume(elsewhere)
    writes = [client.start_call("write", {"n": n}) for n in range(5)]
    assert "only for mine" in text_of(client.result(forbidden))
    assert all(text_of(client.result(call)).startswith("ran write") for call in writes)
    assert server.calls("write") == [{"n": n} for n in range(5)]
    assert "Refusing every call" not in client.stderr()


@pytest.fixture
def behind_a_proxy(sayso):
    """Gives an agent's variables for a reverse proxy. Where `refuse(path, body)` holds, that answers `unavailable`."""
    sayso.write_policy(ALLOW_WRITES)
    key, service = sayso.new_token("agent", "agent"), urlsplit(sayso.status()["url"]).netloc

    class Proxy(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            status, answer = 503, b'{"error": {"code": "unavailable", "message": "Try again."}}'
            with suppress(OSError), closing(http.client.HTTPConnection(service)) as upstream:
                if not proxy.refuse(self.path, body):
                    upstream.request(self.command, self.path, body, {**self.headers, "Host": service})
                    response = upstream.getresponse()
                    status, answer = response.status, response.read()
                self.send_response_only(status)
                self.end_headers()
                self.wfile.write(answer)

        do_POST = do_PUT = do_DELETE = forward

    def variables(refuse):
        proxy.refuse = refuse
        return {"SAYSO_URL": f"http://127.0.0.1:{proxy.server_port}", "SAYSO_AGENT_KEY": key}

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield variables
        proxy.shutdown()


@pytest.mark.slow
def test_a_call_that_never_gets_through_fails_no_call_behind_it(sayso, server, behind_a_proxy):
    client = sayso.relay(server, **behind_a_proxy(lambda _, body: b"poison" in body))
    client.call("read")
    calls = [client.start_call("write", {"n": n}) for n in ("poison", 1, 2)]
    assert request_of(client.result(calls[0]))["id"] is None
    assert all(text_of(client.result(call)).startswith("ran write") for call in calls[1:])
    assert server.calls("write") == [{"n": 1}, {"n": 2}]


@pytest.mark.slow
@pytest.mark.parametrize("way", ["relay", "guard", "hook"])
def test_a_submit_is_retried_while_another_relay_is_challenged(
    sayso, server, files, behind_a_proxy, monkeypatch, way
):
    tries = []

    def refuse(path, body):
        if not path.endswith("/submit"):
            return False
        tries.append((time.monotonic(), (path, json.loads(body)["waiter"])))
        return tries[-1][0] - tries[0][0] < 2

    variables = behind_a_proxy(refuse)
    if way == "relay":
        assert text_of(sayso.relay(server, wait=0, **variables).call("write")).startswith("ran write")
    elif way == "guard":
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        assert guard(name="write", wait=0)(lambda: "ran")() == "ran"
    else:
        answer = answer_of(Agent(sayso, files).shell("claude-code", "make", "--wait", "0", **variables))
        assert answer["hookSpecificOutput"]["permissionDecision"] == "allow"
    assert len(tries) > 1
    assert len({waiter for _, waiter in tries}) == 1
