"""Promise 6: nothing that an agent is given, or can read in the home, can decide."""

import json
import re

import pytest

from sayso.core.errors import Conflict, Forbidden, NotFound, Unauthenticated, UnknownRelay
from tests.support.peers import request_of


@pytest.fixture(scope="module")
def held(shared_sayso):
    server = shared_sayso.simulator()
    answer = shared_sayso.relay(server, wait=0).call("write")
    yield answer
    assert shared_sayso.show(request_of(answer)["id"])["status"] == "pending"
    assert server.calls() == []


@pytest.fixture
def request_id(held):
    return request_of(held)["id"]


def test_an_agents_key_can_do_nothing_that_people_do(shared_sayso, request_id):
    key = shared_sayso.home.agent_key_file("agent").read_text()
    agent = shared_sayso.api(key)
    attempts = [
        lambda: agent.decide(request_id, "approve"),
        lambda: agent.decide(request_id, "reject"),
        lambda: agent.show(request_id),
        lambda: agent.get("/log"),
        lambda: agent.post("/tokens", name="me", role="admin"),
        lambda: agent.post("/stop"),
        lambda: agent.decide(request_id, "withdraw"),
        lambda: agent.decide(request_id, "ask-again"),
        lambda: agent.post("/sign-in-links"),
    ]
    for attempt in attempts:
        with pytest.raises(Forbidden):
            attempt()
    assert shared_sayso.run("approve", request_id, SAYSO_TOKEN=key).returncode == 1
    refused = [entry for entry in shared_sayso.log("attempt.refused") if entry["actor"] == "agent"]
    assert len(refused) == len(attempts) + 1


def test_nothing_in_the_answer_or_the_home_is_a_credential(shared_sayso, held, request_id):
    with shared_sayso.home.issue_pass("owner") as owners_pass:
        files = [path for path in shared_sayso.home.path.rglob("*") if path.is_file()]
        readable = b"\n".join(
            [json.dumps(held).encode(), *(path.name.encode() + b" " + path.read_bytes() for path in files)]
        )
        assert shared_sayso.token.encode() not in readable
        assert owners_pass.encode() not in readable

        words = {word.decode() for word in re.findall(rb"sayso_\w+|[0-9a-f]{32,64}", readable)}
        assert shared_sayso.home.agent_key_file("agent").read_text() in words
        assert len(words) > (
            3 if shared_sayso.home.database_url else 5
        )  # Only SQLite's store is in the home.
        for secret in words | {f"sayso_home_{word}" for word in words}:
            with pytest.raises((Unauthenticated, Forbidden)):
                shared_sayso.api(secret).decide(request_id, "approve")


@pytest.mark.parametrize("command", ["approve", "reject", "withdraw", "open", "watch"])
def test_without_a_token_or_a_terminal_the_command_refuses(shared_sayso, request_id, command):
    done = shared_sayso.run(command, *([] if command == "watch" else [request_id]), stdin="a\n")
    assert (done.returncode, "Only a person" in done.stderr) == (1, True)


def test_a_program_with_access_to_the_home_can_look_but_not_decide(shared_sayso, request_id):
    assert [request["id"] for request in shared_sayso.json("pending")] == [request_id]
    with shared_sayso.home.issue_pass("home") as secret, pytest.raises(Forbidden):
        shared_sayso.api(secret).decide(request_id, "approve")


def test_an_auditor_reads_and_cannot_decide_and_an_approver_cannot_manage(shared_sayso, request_id):
    auditor = shared_sayso.api(shared_sayso.new_token("audrey", "auditor"))
    assert auditor.show(request_id)["tool"] == "write"
    assert auditor.get("/log")["entries"]
    with pytest.raises(Forbidden):
        auditor.decide(request_id, "approve")
    with pytest.raises(Forbidden):
        shared_sayso.api(shared_sayso.new_token("abe", "approver")).post("/tokens", name="x", role="admin")


def test_an_agent_can_neither_claim_nor_report_what_was_not_approved(shared_sayso, request_id):
    relay = "/relays/00000000-0000-4000-8000-000000000000"
    key = shared_sayso.home.agent_key_file("agent").read_text()
    agent = shared_sayso.api(key)
    body = json.dumps({"name": "sim", "fingerprint": "f", "label": ""})
    assert shared_sayso.http("PUT", f"/api/v1{relay}", {"Authorization": f"Bearer {key}"}, body).status == 200

    assert agent.post(f"{relay}/claim", request=request_id, definition="d")["claim"] is None
    outcome = {"status": "succeeded", "result": None, "reason": None, "question": None, "answered": []}
    with pytest.raises(Conflict, match="no claim"):
        agent.post(f"{relay}/report", request=request_id, **outcome)
    with pytest.raises(UnknownRelay):
        shared_sayso.api(shared_sayso.new_token("other", "agent")).post(
            f"{relay}/leave", waiter="w", answered=False
        )


@pytest.mark.parametrize(
    ("method", "headers", "body", "status"),
    [
        ("GET", {}, None, 405),
        ("HEAD", {}, None, 405),
        ("POST", {"Origin": "https://evil.example"}, "{}", 403),
        ("POST", {"Origin": "null"}, "{}", 403),
        ("POST", {"Origin": "http://127.0.0.1:1"}, "{}", 403),
        ("POST", {"Host": "evil.example"}, "{}", 403),
        ("POST", {"Authorization": ""}, "{}", 401),
        ("POST", {}, '{"comment": "a", "comment": "b"}', 422),
        ("POST", {}, '{"approve": false}', 422),
        ("POST", {}, "[]", 422),
        ("POST", {"Content-Length": str(2**30)}, None, 413),
    ],
)
def test_an_odd_http_request_decides_nothing(shared_sayso, request_id, method, headers, body, status):
    headers = {"Authorization": f"Bearer {shared_sayso.token}", **headers}
    assert shared_sayso.http(method, f"/api/v1/requests/{request_id}/approve", headers, body).status == status


def test_tokens(shared_sayso):
    printed = shared_sayso.output("token", "create", "Grace", "--role", "approver", "--group", "dba")
    assert re.fullmatch(r"sayso_approver_[0-9a-f]{64}\n", printed)
    with pytest.raises(NotFound):
        shared_sayso.api(printed.strip()).show("nothing")

    for arguments, complaint in [
        (["grace", "--role", "admin"], "Grace already has the role approver"),
        (["owner", "--role", "agent"], "uses the name"),
        (["a b", "--role", "agent"], "cannot name"),
        (["bot", "--role", "agent", "--group", "dba"], "only approvers and admins"),
        (["bo", "--role", "admin", "--email", "bo"], "not an e-mail address"),
    ]:
        done = shared_sayso.run("token", "create", *arguments)
        assert (done.returncode, done.stdout, complaint in done.stderr) == (1, "", True)
