"""`sayso mcp`: the tools of confirm-mcp and of Raposa Aval."""

import asyncio
import json

import pytest

from sayso.core import limits
from sayso.core.errors import Conflict, Forbidden
from tests.support.peers import eventually, text_of
from tests.support.raposa import RAPOSA
from tests.support.sdk_clients import TypeScriptClient, python_client

CONFIRM = {
    "summary": "Refund 500 EUR to order 1042",
    "notify": "ops@example.com",
    "payload": {"order": 1042, "amount": 500},
    "reasoning": "The teapot arrived broken.",
    "recent_actions": ["Read order 1042"],
}


def answer(result):
    assert not result.get("isError"), result
    assert json.loads(text_of(result)) == result["structuredContent"]
    return result["structuredContent"]


@pytest.fixture(scope="module")
def tools(shared_sayso):
    return shared_sayso.approval_tools()


def test_every_tool_is_fully_described(tools):
    listed = {tool["name"]: tool for tool in tools.request("tools/list")["tools"]}
    assert {name: tool["annotations"]["readOnlyHint"] for name, tool in listed.items()} == {
        **dict.fromkeys(["request_approval", "create_approval", "request_human_approval"], False),
        **dict.fromkeys(["check_approval", "get_approval"], True),
    }
    for tool in listed.values():
        for schema in (tool["inputSchema"], tool["outputSchema"]):
            assert all(each["description"] for each in schema["properties"].values())
    inputs = listed["request_approval"]["inputSchema"]
    assert inputs["required"] == ["summary", "notify"]
    assert (
        inputs["properties"]["ttl_minutes"]["minimum"],
        inputs["properties"]["recent_actions"]["maxItems"],
    ) == (5, 10)
    assert listed["create_approval"]["inputSchema"]["properties"]["risk"]["enum"] == ["low", "medium", "high"]


@pytest.mark.parametrize(
    ("name", "arguments", "complaint"),
    [
        (
            "request_approval",
            {**CONFIRM, "ttl_minutes": 4},
            "ttl_minutes: Input should be greater than or equal to 5",
        ),
        (
            "request_approval",
            {**CONFIRM, "recent_actions": ["a"] * 11},
            "recent_actions: List should have at most 10",
        ),
        ("create_approval", {**RAPOSA, "action": "x" * 201}, "action: String should have at most 200"),
        ("create_approval", {**RAPOSA, "risk": "huge"}, "'low', 'medium' or 'high'"),
        ("create_approval", {**RAPOSA, "webhook_url": "http://127.0.0.1:9/"}, "allow-list"),
        ("request_human_approval", {"action": "Deploy"}, "give context, risk"),
        ("request_human_approval", {**RAPOSA, "approval_id": "earlier"}, "approval_id alone"),
        ("get_approval", {"approval_id": "../status"}, "Fix the id"),
    ],
)
def test_bad_input_is_refused_with_the_field_its_bound_and_what_to_do(
    shared_sayso, tools, name, arguments, complaint
):
    result = tools.call(name, arguments)
    assert result["isError"]
    assert complaint in text_of(result)
    assert "Fix the" in text_of(result)
    assert shared_sayso.pending() == []


@pytest.mark.slow
def test_on_a_laptop_the_owner_sees_the_brief_and_edits_the_payload(sayso):
    async def agent():
        async with python_client(sayso, [sayso.program, "mcp", "--only", "confirm"]) as client:
            assert [tool.name for tool in (await client.list_tools()).tools] == [
                "request_approval",
                "check_approval",
            ]
            assert "request_approval" in client.instructions
            progress = asyncio.Event()

            async def on_progress(*_):
                progress.set()

            call = asyncio.create_task(
                client.call_tool("request_approval", CONFIRM, progress_callback=on_progress)
            )
            await progress.wait()
            (request,) = sayso.json("pending")
            card = sayso.output("show", request["id"])
            assert all(
                words in card
                for words in ("Refund 500 EUR", "arrived broken", "Read order 1042", "amount: 500")
            )
            assert (
                sayso.terminal(
                    "approve", request["id"], "--arguments", '{"order": 1042, "amount": 50}'
                ).wait()
                == 0
            )
            return (await call).structured_content

    result = asyncio.run(agent())
    assert (result["status"], result["effectivePayload"], result["decided_by"]) == (
        "APPROVED",
        {"order": 1042, "amount": 50},
        "owner",
    )
    assert sayso.show(result["id"])["status"] == "approved"


@pytest.mark.nodejs
def test_a_client_that_gives_up_joins_its_request_again_even_once_it_is_decided(sayso):
    client = TypeScriptClient(sayso, "v1", [sayso.program, "mcp"])
    sayso.pending()
    for _ in range(2):
        assert "timed out" in client.call("request_human_approval", RAPOSA, timeout=1500)["threw"]
    request_id = sayso.await_one()
    sayso.approve(request_id, comment="Go")

    decided = answer(client.call("request_human_approval", RAPOSA))
    assert (decided["id"], decided["approved"], decided["decided_by"], decided["comment"]) == (
        request_id,
        True,
        "ada",
        "Go",
    )
    again = answer(client.call("request_human_approval", {**RAPOSA, "wait_sec": 0}))
    assert (again["id"] != request_id, again["status"], again["approved"]) == (True, "timeout", False)


@pytest.mark.slow
def test_rejected_expired_and_pending(sayso):
    sayso.start_with_shifted_clock()
    tools = sayso.approval_tools("--wait", "0.2")
    pending = answer(tools.call("request_approval", {**CONFIRM, "ttl_minutes": 5}))
    assert (pending["status"], pending["effectivePayload"]) == ("PENDING", None)
    retold = {**CONFIRM, "ttl_minutes": 5, "recent_actions": ["Asked for approval"]}
    assert answer(tools.call("request_approval", retold))["id"] == pending["id"]
    created, twin = (answer(tools.call("create_approval", RAPOSA))["id"] for _ in range(2))
    assert created != twin
    assert answer(tools.call("get_approval", {"approval_id": created}))["status"] == "pending"

    sayso.reject(created, comment="Not on a Friday")
    rejected = answer(tools.call("request_human_approval", {"approval_id": created}))
    assert (rejected["status"], rejected["approved"], rejected["comment"]) == (
        "rejected",
        False,
        "Not on a Friday",
    )
    sayso.approve(twin)
    sayso.pass_time(2 * limits.APPROVAL_LIFETIME)
    eventually(lambda: answer(tools.call("check_approval", {"id": pending["id"]}))["status"] == "EXPIRED")
    assert answer(tools.call("get_approval", {"approval_id": twin}))["approved"] is True
    assert "given before" in answer(tools.call("get_approval", {"approval_id": twin}))["message"]
    with pytest.raises(Conflict):
        sayso.admin.decide(twin, "withdraw")


@pytest.mark.slow
def test_notify_adds_to_the_policy_and_only_people_decide(sayso):
    sayso.write_policy("""
        rules:
          - {name: everything, then: allow}
          - {name: money, server: sayso, when: args.amount > 100, then: ask, approvers: {finance: 1}}
    """)
    ops = sayso.api(sayso.new_token("olu", "approver", ["ops"], "Ops@example.com"))
    finance = sayso.person("fi", "finance")
    tools = sayso.approval_tools("--wait", "0")
    for unknown, complaint in (
        ("nobody@example.com", "no approver 'nobody@example.com'"),
        ("group:legal", "Groups: finance, ops"),
    ):
        assert complaint in text_of(tools.call("request_approval", {**CONFIRM, "notify": unknown}))

    request_id = answer(tools.call("request_approval", CONFIRM))["id"]
    with pytest.raises(Forbidden):
        sayso.approve(request_id)
    with pytest.raises(Forbidden, match="without a grant"):
        ops.decide(request_id, "approve", grant={})
    assert ops.decide(request_id, "approve")["still_needs"] == "1 from finance"
    assert answer(tools.call("check_approval", {"id": request_id}))["status"] == "PENDING"
    assert finance.decide(request_id, "approve")["status"] == "approved"

    both_in_one = answer(tools.call("request_approval", {**CONFIRM, "notify": "group:finance"}))["id"]
    sayso.admin.post("/pause")
    finance.decide(both_in_one, "approve")
    assert answer(tools.call("check_approval", {"id": both_in_one}))["status"] == "PENDING"
    sayso.admin.post("/unpause")
    assert answer(tools.call("check_approval", {"id": both_in_one}))["status"] == "APPROVED"


@pytest.mark.slow
def test_with_the_service_unreachable_nothing_is_approved(sayso):
    tools = sayso.approval_tools(SAYSO_URL=f"http://127.0.0.1:{sayso.free_port()}", SAYSO_AGENT_KEY="key")
    result = tools.call("request_human_approval", RAPOSA)
    assert result["isError"]
    assert "Not approved" in text_of(result)
    assert "Retry in a minute" in text_of(result)


def test_the_skill_names_only_tools_that_exist(shared_sayso, tools):
    skill = shared_sayso.output("mcp", "--skill")
    named = {word for word in skill.split("`")[1::2] if word.endswith("_approval")}
    assert skill.startswith("---\nname: sayso-approvals\n")
    assert named
    assert named <= {tool["name"] for tool in tools.request("tools/list")["tools"]}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edit", "raposas"), [({"order": 1042, "amount": 5}, "rejected"), (None, "approved")]
)
def test_erasing_an_approval_never_turns_it_into_a_yes(sayso, edit, raposas):
    key = sayso.new_token("coder", "agent")
    tools = sayso.approval_tools(SAYSO_AGENT_KEY=key)
    asked = sayso.api(key).post("/approvals", summary="Refund", payload=CONFIRM["payload"])["id"]
    sayso.approve(asked, arguments=edit)

    def as_raposa_has_it():
        routed = json.load(
            sayso.http("GET", f"/raposa/v1/approvals/{asked}", {"Authorization": f"Bearer {key}"})
        )
        told = answer(tools.call("get_approval", {"approval_id": asked}))
        return routed["status"], told["status"], told["approved"]

    assert as_raposa_has_it() == (raposas, raposas, raposas == "approved")
    sayso.admin.decide(asked, "erase")
    assert as_raposa_has_it() == (raposas, raposas, raposas == "approved")
    confirmed = answer(tools.call("check_approval", {"id": asked}))
    assert (confirmed["status"], confirmed["effectivePayload"]) == ("EXPIRED", None)
    assert "erased" in confirmed["message"]
    assert sayso.api(key).get(f"/approvals/{asked}").items() >= {"approved": False, "erased": True}.items()
