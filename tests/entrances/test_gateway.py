"""The gateway's own promises: keys, isolation, bounds, restarts and nodes."""

import http.client
import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import psutil
import pytest

from sayso.core import limits
from sayso.core.errors import Forbidden
from tests.support.installation import Installation, is_alive
from tests.support.peers import MODERN_META, eventually, request_of, text_of

SECRET = "upstream-credential-1234"


class Client:
    """One request at a time, each on a connection of its own."""

    def __init__(self, url, key, server="sim"):
        self.url, self.path = url, f"/mcp/{server}"
        self.headers = {"Authorization": f"Bearer {key}"}

    def send(self, body, method="POST", **headers):
        connection = http.client.HTTPConnection(urlsplit(self.url).netloc, timeout=40)
        text = body if isinstance(body, str | None) else json.dumps({"jsonrpc": "2.0", **body})
        connection.request(
            method, self.path, text, {**self.headers, **{k.replace("_", "-"): v for k, v in headers.items()}}
        )
        return connection.getresponse()

    def initialize(self):
        params = {
            "protocolVersion": "2025-11-25",
            "capabilities": {},
            "clientInfo": {"name": "t", "version": "1"},
        }
        self.headers["Mcp-Session-Id"] = self.send(
            {"id": 0, "method": "initialize", "params": params}
        ).getheader("mcp-session-id")
        assert self.send({"method": "notifications/initialized"}).status == 202
        return self

    def start(self, name, arguments=None, meta=None, **headers):
        params = {"name": name, "arguments": arguments or {}, "_meta": meta or {}}
        if "Mcp-Session-Id" not in self.headers:
            params["_meta"].update(MODERN_META)
            headers = {
                "Mcp_Protocol_Version": "2026-07-28",
                "Mcp_Method": "tools/call",
                "Mcp_Name": name,
                **headers,
            }
        return self.send({"id": 1, "method": "tools/call", "params": params}, **headers)

    def call(self, *arguments):
        *_, reply = messages(self.start(*arguments))
        assert reply["id"] == 1
        return reply["result"]


def messages(response):
    if response.getheader("content-type") == "application/json":
        return [json.load(response)]
    return [json.loads(line[5:]) for line in response if line.startswith(b"data:")]


def serve(sayso, server, **settings):
    served = {
        "command": server.command,
        "env": {"API_TOKEN": "${UPSTREAM}", "MODE": "plain-value"},
        "wait": 0,
    }
    servers = {"sim": served, "patient": {**served, "wait": 60}, "broken": {"command": ["/no/such/program"]}}
    sayso.home.prepare()
    sayso.home.config.write_text(json.dumps({"open_browser": False, "servers": servers, **settings}))
    sayso.environment["UPSTREAM"] = SECRET
    return sayso.serve_by_hand()


@pytest.fixture(scope="module")
def upstream(shared_sayso):
    serve(shared_sayso, server := shared_sayso.simulator())
    return server


@pytest.fixture
def client_of(shared_sayso, upstream):
    return lambda agent, server="sim": Client(
        shared_sayso.status()["url"], shared_sayso.new_token(agent, "agent"), server
    )


def test_bad_input_is_refused_by_its_status_and_reaches_no_server(shared_sayso, upstream, client_of):
    client, before = client_of("odd"), len(upstream.lines())
    call = json.dumps(
        {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "write", "_meta": MODERN_META}}
    )
    limited = shared_sayso.output("token", "create", "limited", "--role", "agent", "--server", "pat*").strip()
    answers = [
        (401, client.start("write", Authorization="")),
        (401, client.start("write", Authorization="Bearer wrong")),
        (403, client.start("write", Authorization=f"Bearer {shared_sayso.token}")),
        (403, client.start("write", Authorization=f"Bearer {limited}")),
        (403, client.start("write", Origin="https://other.example")),
        (403, client.start("write", Host="other.example")),
        (413, client.send(None, Content_Length=str(2**30))),
        (400, client.send(f"[{call}]")),
        (400, client.send(call.replace('"name"', '"name": "read", "name"'))),
        (400, client.send(call)),
        (400, client.start("write", Mcp_Name="read")),
        (400, client.send({"id": 1, "method": "tools/call", "params": {"name": "write"}})),
        (404, client.send({"id": 1, "method": "ping"}, Mcp_Session_Id="made.up.id")),
        (404, client_of("odd", "nothing").start("write")),
        (503, client_of("odd", "broken").start("write")),
        (405, client.send(None, "GET")),
    ]
    assert [answer.status for _, answer in answers] == [status for status, _ in answers]
    assert len(upstream.lines()) == before
    assert "ran read" in text_of(Client(client.url, limited, "patient").call("read"))


def test_a_key_that_was_just_checked_stops_when_it_is_revoked(shared_sayso, client_of):
    client = client_of("leaver")
    (token,) = (each["id"] for each in shared_sayso.json("token", "list") if each["name"] == "leaver")
    assert "ran read" in text_of(client.call("read"))
    shared_sayso.admin.post(f"/tokens/{token}/revoke")
    assert client.start("read").status == 401


def test_agents_share_no_process_session_or_request(shared_sayso, upstream, client_of):
    one, other, before = client_of("one").initialize(), client_of("other"), len(upstream.pids())
    request_id = request_of(one.call("write", {"n": "mine"}))["id"]
    assert other.send({"id": 1, "method": "ping"}, Mcp_Session_Id=one.headers["Mcp-Session-Id"]).status == 404
    shared_sayso.approve(request_id)
    assert "There is no request" in text_of(other.call("sayso_resume", {"id": request_id}))
    eventually(lambda: len(upstream.pids()) == before + 1)
    assert "ran write" in text_of(
        eventually(lambda: "isError" not in (r := one.call("sayso_resume", {"id": request_id})) and r)
    )
    assert one.send(None, "DELETE").status == 200
    assert one.send({"id": 1, "method": "ping"}).status == 404
    eventually(lambda: not is_alive(upstream.pids()[before - 1]))


def test_clients_of_one_key_with_the_same_ids_get_their_own_answers_and_progress(upstream, client_of):
    client = client_of("many")

    def call(number):
        return messages(
            client.start("read", {"do": "progress", "n": number}, {"progressToken": f"t{number % 2}"})
        )

    with ThreadPoolExecutor(8) as pool:
        for number, (*progress, reply) in enumerate(pool.map(call, range(24))):
            assert [each["params"]["progressToken"] for each in progress] == [f"t{number % 2}"] * 3
            assert (reply["id"], f'"n": {number}}}' in text_of(reply["result"])) == (1, True)


def test_no_credential_reaches_the_agent_the_card_or_the_log(shared_sayso, client_of):
    client = client_of("curious")
    variables = json.loads(text_of(client.call("read", {"do": "environment"})))
    assert (variables["API_TOKEN"], variables["MODE"]) == ("***", "plain-value")
    assert not {"UPSTREAM", "SAYSO_HOME"} & variables.keys()
    shown = shared_sayso.show(request_of(client.call("write"))["id"])
    assert SECRET not in json.dumps([shown, shared_sayso.log()])


def test_an_agent_cannot_pose_as_the_gateways_relay(shared_sayso, client_of):
    client = client_of("poser")
    client.call("write", {"n": "pose"})
    fingerprint = shared_sayso.log("request.created")[-1]["server_fingerprint"]
    api = shared_sayso.api(client.headers["Authorization"].split()[1])
    with pytest.raises(Forbidden):
        api._channel.send(
            "PUT",
            "/relays/00000000-0000-4000-8000-000000000000",
            {"name": "sim", "fingerprint": fingerprint, "label": ""},
            api._secret,
        )


@pytest.mark.parametrize("has_session", [False, True])
def test_a_client_that_hangs_up_is_no_longer_waiting(shared_sayso, upstream, client_of, has_session):
    client = client_of(f"leaver{has_session}", "patient")
    answer = (client.initialize() if has_session else client).start("write", {"n": f"left{has_session}"})
    assert answer.getheader("content-type") == "text/event-stream"
    (request,) = eventually(
        lambda: [each for each in shared_sayso.pending() if each["agent"] == f"leaver{has_session}"]
    )
    assert request["agent_waiting"]
    answer.close()
    eventually(lambda: not shared_sayso.show(request["id"])["agent_waiting"])


def test_a_server_that_dies_leaves_its_write_unknown_and_is_started_again(shared_sayso, upstream, client_of):
    client = client_of("crasher", "patient").initialize()
    answer = client.start("write", {"do": "crash"})
    (request,) = eventually(lambda: [each for each in shared_sayso.pending() if each["agent"] == "crasher"])
    shared_sayso.approve(request["id"])
    assert request_of(messages(answer)[-1]["result"])["status"] == "unknown"
    assert "ran read" in text_of(client.call("read"))
    assert upstream.calls("write").count({"do": "crash"}) == 1


@pytest.mark.slow
def test_processes_are_bounded_and_reaped_and_leave_nothing_behind(sayso, server):
    service = psutil.Process(serve(sayso, server, gateway={"max_upstreams": 2, "idle": "2s"}).pid)
    clients = [Client(sayso.status()["url"], sayso.new_token(f"a{n}", "agent")) for n in range(3)]
    for client in clients:
        client.call("read")
    eventually(lambda: not is_alive(server.pids()[0]))
    busy = [client.start("read", {"do": "block"}) for client in clients[1:]]
    assert clients[0].start("read").status == 503
    server.release()
    assert all("result" in messages(answer)[-1] for answer in busy)
    threads = service.num_threads()
    eventually(lambda: not service.children() and service.num_threads() < threads)
    assert "ran read" in text_of(clients[0].call("read"))


def test_a_server_that_is_down_gives_a_retryable_error_and_asks_nobody(sayso):
    url = sayso.offer("down", url=f"http://127.0.0.1:{sayso.free_port()}/mcp")
    answer = Client(url, sayso.new_token("agent", "agent"), "down").call("read")
    assert (request_of(answer), sayso.pending()) == (
        {"id": None, "status": "unavailable", "retryable": True},
        [],
    )


@pytest.mark.slow
def test_a_change_of_settings_lets_a_running_write_end(sayso, server):
    sayso.write_policy("rules: [{name: all, then: allow}]")
    client = Client(sayso.offer("sim", command=server.command, wait=60), sayso.new_token("agent", "agent"))
    answer = client.start("write", {"do": "block"})
    eventually(server.calls)
    sayso.offer("sim", command=server.command, wait=61)
    assert "ran read" in text_of(client.call("read"))
    time.sleep(limits.CLOSING_GRACE + 1)
    server.release()
    assert "ran write" in text_of(messages(answer)[-1]["result"])
    eventually(lambda: not is_alive(server.pids()[0]))


def test_a_write_that_was_given_up_keeps_no_outdated_server(sayso, server):
    sayso.write_policy("rules: [{name: all, then: allow}]")
    url = sayso.offer("sim", command=server.command, wait=60)
    client = Client(url, sayso.new_token("agent", "agent")).initialize()
    answer = client.start("write", {"do": "block"})
    eventually(server.calls)
    sayso.output("withdraw", sayso.log("request.created")[-1]["request"], SAYSO_TOKEN=sayso.token)
    assert request_of(messages(answer)[-1]["result"])["status"] == "unknown"
    sayso.offer("sim", command=server.command, wait=61)
    eventually(lambda: not is_alive(server.pids()[0]))


def test_a_request_held_on_one_node_is_repeated_and_resumed_on_another(tmp_path, postgres):
    sayso = Installation(tmp_path, database_url=postgres.new_database())
    try:
        first = serve(sayso, server := sayso.simulator())
        key, url = sayso.new_token("agent", "agent"), sayso.status()["url"]
        port = sayso.free_port()
        second = sayso.spawn([sayso.program, "serve", "--port", str(port)], stderr=subprocess.PIPE)
        assert b"Sayso serves" in second.stderr.readline()
        here, there = Client(url, key), Client(f"http://127.0.0.1:{port}", key)
        request_id = request_of(here.call("write", {"n": 1}))["id"]
        assert request_of(there.call("write", {"n": 1}))["id"] == request_id
        session = Client(url, key).initialize()
        later = request_of(session.call("write", {"n": 2}))["id"]
        sayso.approve(request_id), sayso.approve(later)

        def resume(client, request_id):
            return eventually(lambda: "isError" not in client.call("sayso_resume", {"id": request_id}))

        resume(there, request_id)
        first.terminate()
        assert first.wait() == 0
        session.url = there.url
        resume(session, later)
        assert server.calls() == [{"n": 1}, {"n": 2}]
    finally:
        sayso.close()
    sayso.verify_log()
