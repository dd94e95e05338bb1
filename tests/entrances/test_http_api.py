"""Approvals over HTTP: the native routes, Raposa's with its own clients, and webhooks."""

import base64
import http.server
import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from standardwebhooks import Webhook

from sayso.config.settings import Webhooks
from sayso.core.errors import Forbidden, NotFound
from tests.support.browser import PHONE, button, expect, serious_findings, signed_in
from tests.support.peers import TOOLS, RawClient, eventually, text_of
from tests.support.raposa import RAPOSA

SECRET = "whsec_" + base64.b64encode(b"a key that is used only in tests").decode()
RAPOSA_SCRIPT = """
import sys, raposa
try:
    gate = raposa.Raposa(poll_sec=0.1)
    print(gate.guard("Deploy", "2.0", "high", "ci", wait_sec=int(sys.argv[1]), expires_in_sec=60)["status"])
except raposa.Denied as denied:
    print(denied.status, denied.decided_by, denied.comment)
except raposa.TimedOut:
    print("timed out")
"""


def send(sayso, token, method, path, body=None, **headers):
    response = sayso.http(
        method, path, {"Authorization": f"Bearer {token}", **headers}, body and json.dumps(body)
    )
    return response.status, json.loads(response.read())


def test_asking_with_a_key_long_polling_and_paging(sayso):
    key = sayso.new_token("coder", "agent")
    agent, other = sayso.api(key), sayso.api(sayso.new_token("other", "agent"))
    once = {"Idempotency-Key": "deploy-7"}
    first, retry = (
        send(sayso, key, "POST", "/api/v1/approvals", {"summary": "Deploy"}, **once)[1] for _ in range(2)
    )
    assert first == retry
    assert send(sayso, key, "POST", "/api/v1/approvals", {"summary": "Drop"}, **once)[0] == 409
    second = agent.post("/approvals", summary="Deploy", payload={"n": 1})

    assert [each["id"] for each in agent.get("/approvals", after=first["number"], limit=1)["approvals"]] == [
        second["id"]
    ]
    assert other.get("/approvals") == {"approvals": []}
    with pytest.raises(NotFound):
        other.get(f"/approvals/{first['id']}")
    with pytest.raises(Forbidden):
        agent.decide(first["id"], "approve")
    assert (
        send(sayso, key, "POST", f"/raposa/v1/approvals/{first['id']}/decision", {"decision": "approve"})[0]
        == 403
    )

    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(agent.get, f"/approvals/{second['id']}", wait=8)
        sayso.approve(second["id"], arguments={"n": 2})
        assert (waiting.result()["approved"], waiting.result()["payload"]) == (True, {"n": 2})
    assert send(sayso, key, "GET", f"/raposa/v1/approvals/{second['id']}")[1]["status"] == "rejected"


def test_the_card_of_an_approval(sayso, new_page):
    agent = sayso.api(sayso.new_token("coder", "agent"))
    brief = {
        "risk": "high",
        "reasoning": "<b>It broke</b>\u202e",
        "recent_actions": ["Read it", {"tool": "ls"}],
    }
    asked = agent.post("/approvals", summary="Refund 500 EUR", payload={"amount": 500}, **brief)
    page = signed_in(new_page(sayso.sign_in_link(), **PHONE))
    expect(page.get_by_role("heading", level=1)).to_have_text("Refund 500 EUR")
    for words in ("High risk", "<b>It broke</b>⟨U+202E⟩", "Read it", "in its own words"):
        expect(page.locator("#card")).to_contain_text(words)
    assert serious_findings(page) == []

    page.locator(".bar").get_by_role("link", name="Edit").click()
    page.get_by_label("amount", exact=True).fill("50")
    button(page, "Review the change").click()
    button(page, "Approve as edited").click()
    expect(page.locator("#verdict")).to_contain_text("The agent may go ahead")
    assert agent.get(f"/approvals/{asked['id']}")["payload"] == {"amount": 50}


@pytest.mark.parametrize("client", ["raposa", "raposa-mcp"])
@pytest.mark.extras
def test_raposas_own_clients_get_every_answer(sayso, client):
    sayso.start_with_shifted_clock()
    base = {
        "RAPOSA_API_KEY": sayso.new_token("ci", "agent"),
        "RAPOSA_API_BASE": sayso.status()["url"] + "/raposa",
    }
    sayso.environment |= base
    programs = TOOLS / "raposa" / "bin"
    decisions = [
        lambda request_id: sayso.approve(request_id),
        lambda request_id: sayso.reject(request_id, comment="No"),
        lambda _: sayso.pass_time(61),
    ]
    if client == "raposa":
        heard = []
        for decide in [*decisions, None]:
            asking = sayso.spawn(
                [programs / "python", "-c", RAPOSA_SCRIPT, "30" if decide else "0"],
                stdout=subprocess.PIPE,
                text=True,
            )
            if decide:
                decide(sayso.await_one())
            heard.append(asking.communicate()[0].strip())
        assert heard == ["approved", "rejected ada No", "expired None None", "timed out"]
        return

    tools = RawClient([programs / "raposa-mcp"], sayso.environment, sayso.folder / "raposa.log", sayso.folder)
    try:
        tools.initialize()
        for decide, status in zip(decisions, ("approved", "rejected", "expired"), strict=True):
            asked = json.loads(
                text_of(tools.call("request_human_approval", {**RAPOSA, "wait_sec": 0, "expires_in_sec": 60}))
            )
            assert (asked["status"], asked["approved"]) == ("timeout", False)
            decide(asked["id"])
            sayso.await_status(asked["id"], status)
            read = json.loads(text_of(tools.call("get_approval", {"approval_id": asked["id"]})))
            assert (read["status"], read["approved"]) == (status, status == "approved")
    finally:
        tools.kill()


def test_raposas_routes(sayso):
    key, people = (
        sayso.new_token("ci", "agent"),
        {name: sayso.new_token(name, "approver") for name in ("bo", "mo", "oz")},
    )
    approvals = "/raposa/v1/approvals"
    for odd in (
        {"remind_after_sec": 0},
        {"escalate_to": 7},
        {"approvers": ["bo"], "required": 2},
        {"approvers": ["zed"]},
    ):
        status, body = send(sayso, key, "POST", approvals, {**RAPOSA, **odd})
        assert (status, list(body)) == (422, ["detail"])
    assert send(sayso, "wrong", "GET", "/raposa/v1/me")[0] == 401
    assert send(sayso, key, "GET", "/raposa/v1/approvers") == (200, {"approvers": ["ada", "bo", "mo", "oz"]})

    created = send(sayso, key, "POST", approvals, {**RAPOSA, "approvers": ["bo", "mo"], "required": 2})[1]
    assert created == {"id": created["id"], "status": "pending"}
    assert [
        each["action"]
        for each in send(sayso, people["bo"], "GET", f"{approvals}?status=pending")[1]["approvals"]
    ] == ["Deploy 2.0"]
    assert send(sayso, sayso.new_token("other", "agent"), "GET", f"{approvals}/{created['id']}")[0] == 404
    votes = [
        send(sayso, people[name], "POST", f"{approvals}/{created['id']}/decision", {"decision": "approve"})
        for name in ("oz", "bo", "mo", "mo")
    ]
    assert [(status, body.get("status")) for status, body in votes] == [
        (403, None),
        (200, "pending"),
        (200, "approved"),
        (409, None),
    ]


@pytest.mark.slow
def test_a_webhook_is_signed_follows_no_redirect_and_outlives_kill_9(sayso):
    heard = []

    class Receiver(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            heard.append(
                (self.path, dict(self.headers), self.rfile.read(int(self.headers["Content-Length"])))
            )
            self.send_response(307 if len(heard) == 1 else 204)
            self.send_header("Location", "/hooks/elsewhere")
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Receiver) as receiver:
        threading.Thread(target=receiver.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{receiver.server_port}/hooks"
        agent = sayso.api(sayso.new_token("ci", "agent"))
        sayso.home.config.write_text(f"webhooks: {{secret: {SECRET}, allow: ['{url}']}}")
        asked = agent.post(
            "/approvals", summary="Deploy", payload={"password": "hunter2"}, webhook_url=f"{url}/7"
        )
        sayso.approve(asked["id"])
        eventually(lambda: sayso.log("webhook.failed"))
        sayso.kill_service()
        eventually(lambda: sayso.log("webhook.delivered"))
        receiver.shutdown()

    assert [path for path, _, _ in heard] == ["/hooks/7"] * 2
    assert len({headers["webhook-id"] for _, headers, _ in heard}) == 1
    _, headers, body = heard[-1]
    assert (
        Webhook(SECRET).verify(body, headers)["data"].items() >= {"id": asked["id"], "approved": True}.items()
    )
    assert b"hunter2" not in body


@pytest.mark.parametrize(
    "url",
    [
        "https://hooks.example.com.evil.example/sayso",
        "https://hooks.example.com@evil.example/sayso",
        "https://hooks.example.com:8443/sayso",
        "http://hooks.example.com/sayso",
        "https://hooks.example.com/sayso-other",
        "https://hooks.example.com/sayso/../admin",
        "https://hooks.example.com/sayso/%2E%2e/admin",
        "https://hooks.example.com/sayso\\..\\admin",
        "https://hooks.example.com/sayso\n",
    ],
)
def test_an_address_that_only_looks_like_an_allowed_one_is_not(url):
    webhooks = Webhooks(secret=SECRET, allow=["https://hooks.example.com/sayso/"])
    assert webhooks.allows("https://hooks.example.com/sayso/a?b=c")
    assert not webhooks.allows(url)


@pytest.mark.parametrize("role", ["agent", "admin"])
@pytest.mark.extras
@pytest.mark.timeout(600)  # It computes for most of a minute, and shares the cores.
def test_schemathesis_finds_nothing(sayso, role):
    token = sayso.new_token("tester", role)
    # Some input that fits its schema is rightly refused, such as the name of an approver that does not exist.
    (sayso.folder / "schemathesis.toml").write_text(
        '[checks.positive_data_acceptance]\nexpected-statuses = ["2xx", "401", "403", "404", "409", "422", "429"]\n'
    )
    done = subprocess.run(
        [
            *(
                TOOLS / "schemathesis" / "bin" / "schemathesis",
                "run",
                f"{sayso.status()['url']}/api/v1/openapi.json",
            ),
            *(
                "--header",
                f"Authorization: Bearer {token}",
                "--checks",
                "all",
                "--phases",
                "coverage,fuzzing",
            ),
            *("--max-examples", "4", "--generation-deterministic", "--request-timeout", "60", "--no-color"),
            *("--include-path-regex" if role == "agent" else "--exclude-path-regex", "approvals|relays"),
        ],
        cwd=sayso.folder,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-6000:]
