"""A server may answer an approved call with `input_required`, or turn it into a task."""

import pytest

from tests.support.peers import request_of, text_of

pytestmark = pytest.mark.both_entrances

ASK = {"do": "ask"}
YES = {"sure": {"action": "accept"}}


@pytest.fixture
def client(sayso, server):
    return sayso.relay(server, modern=True)


def first_round(sayso, client, asked=ASK, **approval):
    call = client.start_call("write", asked)
    sayso.approve(sayso.await_one(), **approval)
    question = client.result(call)
    assert question["resultType"] == "input_required"
    return question["requestState"]


def test_the_answer_to_the_servers_question_needs_no_second_approval_and_is_logged(sayso, server, client):
    state = first_round(sayso, client)
    assert text_of(client.call("write", ASK, requestState=state, inputResponses=YES)).startswith("ran write")

    assert server.received("tools/call")[1]["params"]["inputResponses"] == YES
    first, second = sayso.log("request.created")
    assert second["continues"] == first["request"]
    assert sayso.show(second["request"])["input"] == {"requestState": state, "inputResponses": YES}


@pytest.mark.quick_gateway
def test_each_round_can_be_answered_once(sayso, server, client):
    state = first_round(sayso, client)
    client.call("write", ASK, requestState=state, inputResponses=YES)
    client.start_call("write", ASK, requestState=state, inputResponses=YES)
    sayso.await_one()
    assert len(server.calls()) == 2


@pytest.mark.parametrize(
    ("arguments", "state", "responses"),
    [
        (ASK, "1", {"sure": {"action": "accept", "content": {"table": "users"}}}),
        (ASK, "1", {"unasked": {"action": "accept"}}),
        (ASK, "7", YES),
        ({**ASK, "also": "this"}, "1", YES),
    ],
    ids=["form values", "a response nobody asked for", "another state", "other arguments"],
)
def test_anything_new_in_a_round_is_held_and_shown(sayso, server, client, arguments, state, responses):
    first_round(sayso, client)
    call = client.start_call("write", arguments, requestState=state, inputResponses=responses)
    request_id = sayso.await_one()
    assert sayso.show(request_id)["input"] == {"requestState": state, "inputResponses": responses}
    assert len(server.calls()) == 1

    sayso.approve(request_id)
    client.result(call)
    assert server.received("tools/call")[1]["params"]["inputResponses"] == responses


def test_a_made_up_state_never_skips_the_gate(sayso, server):
    answer = sayso.relay(server, modern=True, wait=0).call("write", ASK, requestState="1", inputResponses=YES)
    assert request_of(answer)["status"] == "pending"
    assert server.calls() == []


def test_later_rounds_carry_the_edit(sayso, server, client):
    state = first_round(sayso, client, {**ASK, "n": 500}, arguments={**ASK, "n": 50})
    result = client.call("write", {**ASK, "n": 500}, requestState=state, inputResponses=YES)
    assert [arguments["n"] for arguments in server.calls()] == [50, 50]
    assert "edited this call" in text_of(result)


@pytest.mark.slow
def test_rounds_go_on_through_resume(sayso, server):
    client = sayso.relay(server, modern=True, wait=2)
    request_id = client.hold("write", {**ASK, "rounds": 2})
    sayso.approve(request_id)

    result = client.resume(request_id)
    for _ in range(2):
        result = client.resume(request_id, requestState=result["requestState"], inputResponses=YES)
    assert text_of(result).startswith("ran write")
    assert len(server.calls()) == 3


def test_a_reads_rounds_pass(server, client):
    state = client.call("read", ASK)["requestState"]
    form = {"sure": {"action": "accept", "content": {"name": "x"}}}
    assert text_of(client.call("read", ASK, requestState=state, inputResponses=form)).startswith("ran read")


def test_a_write_that_becomes_a_task_ends_when_the_task_does(sayso, client):
    call = client.start_call("write", {"do": "task"})
    request_id = sayso.await_one()
    sayso.approve(request_id)
    assert client.result(call) == {"resultType": "task", "taskId": "t1", "status": "working"}
    assert sayso.show(request_id)["status"] == "running"

    assert text_of(client.request("tasks/get", taskId="t1")["result"]) == "task done"
    assert text_of(sayso.await_status(request_id, "succeeded")["result"]) == "task done"
