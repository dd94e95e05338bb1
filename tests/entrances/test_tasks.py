"""A held call as an MCP task."""

import pytest

from tests.support.peers import eventually, request_of, text_of

TASKS = {"io.modelcontextprotocol/clientCapabilities": {"extensions": {"io.modelcontextprotocol/tasks": {}}}}


@pytest.fixture
def server(shared_sayso):
    return shared_sayso.simulator()


@pytest.fixture
def client(shared_sayso, server):
    return shared_sayso.relay(server, modern=True)


def held(client, **arguments):
    task = client.call("write", arguments, _meta=TASKS)
    assert (task["resultType"], task["status"]) == ("task", "working")
    return task["taskId"], task["statusMessage"].rpartition("/")[2]


def outcome(client, task_id):
    return eventually(
        lambda: (
            (task := client.request("tasks/get", taskId=task_id, _meta=TASKS))["status"] != "working" and task
        )
    )


def test_an_approval_runs_a_task_between_two_polls_and_its_result_stays_the_same(
    shared_sayso, server, client
):
    assert "ran read" in text_of(client.call("read", _meta=TASKS))
    task_id, request_id = held(client, n=500)
    assert client.request("tasks/get", taskId=task_id)["status"] == "working"
    shared_sayso.approve(request_id, arguments={"n": 50})
    eventually(lambda: server.calls("write"))
    result = outcome(client, task_id)["result"]
    assert "edited this call" in text_of(result) and outcome(client, task_id)["result"] == result
    assert server.calls("write") == [{"n": 50}]
    assert "tasks" not in str(server.received("tools/call")[-1]) and server.received("tasks/get") == []


def test_a_task_outlives_its_relay_and_is_no_other_agents(shared_sayso, server, client):
    task_id, request_id = held(client)
    client.close()
    shared_sayso.approve(request_id)
    stranger = shared_sayso.relay(server, "--agent", "other", modern=True)
    assert stranger.reply(stranger.start("tasks/cancel", taskId=task_id))["error"]["code"] == -32602
    assert server.calls() == []
    assert outcome(shared_sayso.relay(server, modern=True), task_id)["status"] == "completed"
    assert server.calls() == [{}]


def test_cancelling_withdraws_and_a_rejection_completes_with_an_error(shared_sayso, server, client):
    task_id, request_id = held(client, n=1)
    assert client.request("tasks/cancel", taskId=task_id) == {"resultType": "complete"}
    assert (outcome(client, task_id)["status"], shared_sayso.show(request_id)["status"]) == (
        "cancelled",
        "withdrawn",
    )
    task_id, request_id = held(client, n=2)
    shared_sayso.reject(request_id)
    task = outcome(client, task_id)
    assert (task["status"], request_of(task["result"])["status"], server.calls()) == (
        "completed",
        "rejected",
        [],
    )


def test_a_servers_question_is_put_and_answered_through_the_task(shared_sayso, server, client):
    task_id, request_id = held(client, do="ask")
    shared_sayso.approve(request_id)
    (key,) = outcome(client, task_id)["inputRequests"]
    shared_sayso.await_status(request_id, "succeeded")
    for _ in range(2):
        client.request("tasks/update", taskId=task_id, inputResponses={key: {"action": "accept"}})
    assert outcome(client, task_id)["status"] == "completed"
    first, second = (each["params"] for each in server.received("tools/call"))
    assert (second["requestState"], second["inputResponses"]) == ("1", {"sure": {"action": "accept"}})
    assert first["arguments"] == second["arguments"]


def test_an_older_client_that_asks_for_a_task_gets_one(shared_sayso, server):
    client = shared_sayso.relay(server)
    task = client.call("write", task={"ttl": 60000})["task"]
    waiting = client.start("tasks/result", taskId=task["taskId"])
    assert client.request("tasks/get", taskId=task["taskId"])["status"] == "working"
    shared_sayso.approve(task["statusMessage"].rpartition("/")[2])
    assert text_of(client.result(waiting)) == "ran write with {}"
    assert client.request("tasks/get", taskId=task["taskId"])["status"] == "completed"
    assert "task" not in server.received("tools/call")[0]["params"]
