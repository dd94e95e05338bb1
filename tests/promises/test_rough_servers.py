"""Promise 9, with servers that flood, crash and linger."""

import json
import signal

import pytest

from sayso.core import limits
from tests.support.installation import is_alive
from tests.support.peers import USUAL_TOOLS, eventually, request_of, text_of

pytestmark = pytest.mark.both_entrances


def approved(sayso, client, arguments):
    call = client.start_call("write", arguments)
    request_id = sayso.await_one()
    sayso.approve(request_id)
    return request_id, client.reply(call)


def test_the_clients_stream_holds_only_protocol(sayso, server):
    client = sayso.relay(server)
    assert text_of(client.call("read", {"do": "noise"})).startswith("ran read")
    assert all(json.loads(line)["jsonrpc"] == "2.0" for line in client.lines)
    assert client.stderr().count("log line") == 300_000
    eventually(lambda: "The server printed: Listening..." in client.stderr())


@pytest.mark.parametrize(
    "result",
    ['{ "content" : [], "n": 1.50, "é": "\\u00e9" }', '{"content":[{"type":"text","text":"cut \\ud83d"}]}'],
    ids=["spacing and escapes", "half a surrogate pair"],
)
def test_a_reads_result_arrives_byte_for_byte_and_a_writes_in_value(sayso, server, result):
    client = sayso.relay(server)
    line = f'{{"result": {result}, "jsonrpc": "2.0", "id": ID}}'
    call = client.start_call("read", {"do": "raw", "line": line})
    client.result(call)
    assert client.lines[-1].decode() == line.replace("ID", str(call)) + "\n"

    request_id, reply = approved(sayso, client, {"do": "raw", "line": line})
    assert reply["result"] == json.loads(result)
    sayso.await_status(request_id, "succeeded")
    assert "Result:" in sayso.output("show", request_id)


@pytest.mark.slow
def test_twenty_megabytes_arrive_whole(sayso, server):
    client, big = sayso.relay(server), {"do": "big", "size": 20_000_000}
    assert len(text_of(client.call("read", big))) == 20_000_000
    request_id, reply = approved(sayso, client, big)
    assert len(text_of(reply["result"])) == 20_000_000
    assert len(client.resume(request_id)["content"][0]["text"]) == 20_000_000


@pytest.mark.slow
@pytest.mark.parametrize("id_last", [False, True])
def test_past_the_size_limit_that_call_alone_fails_and_says_that_it_ran(sayso, server, id_last):
    client, huge = sayso.relay(server), {"do": "big", "size": limits.MESSAGE_BYTES, "id_last": id_last}
    bystander = client.start_call("read", {"do": "block"})
    assert "the request ran" in client.reply(client.start_call("read", huge))["error"]["message"]
    _, reply = approved(sayso, client, huge)
    assert "This call ran" in text_of(reply["result"])

    server.release()
    assert "isError" not in client.result(bystander)


def test_errors_stay_errors(sayso, server):
    client = sayso.relay(server)
    request_id, reply = approved(sayso, client, {"do": "fail"})
    assert reply["result"] == {"content": [{"type": "text", "text": "it broke"}], "isError": True}
    sayso.await_status(request_id, "failed")

    request_id, reply = approved(sayso, client, {"do": "rpc_error"})
    assert reply["error"] == {"code": -32000, "message": "it broke", "data": {"n": 1}}
    sayso.await_status(request_id, "failed")


@pytest.mark.quick_gateway
def test_when_the_server_crashes_every_open_call_gets_an_answer(sayso, server):
    client = sayso.relay(server)
    read = client.start_call("read", {"do": "block"})
    held, fatal = client.start_call("write"), client.start_call("write", {"do": "crash"})
    held_id, fatal_id = (request["id"] for request in sayso.await_pending(2))
    sayso.approve(fatal_id)

    assert "exited with code 3" in client.reply(read)["error"]["message"]
    assert request_of(client.result(fatal)) == {"id": fatal_id, "status": "unknown"}
    assert request_of(client.result(held)) == {"id": held_id, "status": "pending"}
    if sayso.entrance == "stdio":
        assert client.wait() == 3
        assert sayso.show(fatal_id)["status"] == "unknown"
    sayso.await_status(fatal_id, "unknown")


def test_a_cancelled_read_is_cancelled_at_the_server(sayso, server):
    client = sayso.relay(server)
    call = client.start_call("read", {"do": "block"})
    eventually(server.calls)
    client.cancel(call)
    client.sync()
    assert [each["params"] for each in server.received("notifications/cancelled")] == [{"requestId": call}]


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["close", signal.SIGTERM, signal.SIGINT, signal.SIGKILL], ids=str)
@pytest.mark.stdio_only("signals the relay")
def test_no_server_process_outlives_the_relay(sayso, ending):
    server = sayso.simulator(stubborn=True)
    client = sayso.relay(server)
    client.call("read")
    pids = server.pids()
    assert len(pids) == 2
    assert all(map(is_alive, pids))

    if ending == "close":
        assert client.close() == 0
    else:
        client.process.send_signal(ending)
    eventually(lambda: not any(map(is_alive, pids)))


def test_a_write_at_the_server_may_finish_when_the_client_closes(sayso, server):
    client = sayso.relay(server)
    client.start_call("write", {"do": "block"})
    request_id = sayso.await_one()
    sayso.approve(request_id)
    eventually(server.calls)
    client.leave()
    server.release()

    if sayso.entrance == "stdio":
        assert client.wait() == 0
        assert sayso.show(request_id)["status"] == "succeeded"
    sayso.await_status(request_id, "succeeded")


@pytest.mark.stdio_only("is about the relay's exit")
def test_the_last_reads_are_logged_when_the_client_closes(sayso, server):
    client = sayso.relay(server)
    client.call("read")
    client.close()
    assert len(sayso.log("read.passed")) == 1


@pytest.mark.stdio_only("is about the relay's environment")
def test_the_server_never_sees_saysos_keys(sayso, server):
    key = sayso.new_token("coder", "agent")
    client = sayso.relay(server, SAYSO_AGENT_KEY=key, SAYSO_TOKEN=sayso.token, ITS_OWN_KEY="kept")
    environment = text_of(client.call("read", {"do": "environment"}))
    assert "SAYSO_" not in "".join(json.loads(environment))
    assert key not in environment
    assert sayso.token not in environment
    assert json.loads(environment)["ITS_OWN_KEY"] == "kept"


@pytest.mark.parametrize(
    "line",
    [
        'working...{"jsonrpc":"2.0","id":ID,"result":{"content":[]}}',
        '{"id":ID,"result":{"content":[]}}',
        '{"jsonrpc":"2.0","id":ID,"result":{"content":[]},"error":null}',
    ],
    ids=["behind unended output", "with no version", "with a null error"],
)
def test_a_sloppy_reply_still_ends_its_write(sayso, server, line):
    request_id, reply = approved(sayso, sayso.relay(server), {"do": "raw", "line": line})
    assert reply["result"] == {"content": []}
    sayso.await_status(request_id, "succeeded")


def test_a_person_can_give_up_on_a_write_that_blocks_the_next(sayso, server):
    client = sayso.relay(server)
    stuck, following = client.start_call("write", {"do": "block"}), client.start_call("write")
    stuck_id, following_id = (request["id"] for request in sayso.await_pending(2))
    sayso.approve(stuck_id)
    sayso.approve(following_id)
    eventually(server.calls)

    assert "may or may not have run" in sayso.output("withdraw", stuck_id, SAYSO_TOKEN=sayso.token)
    assert request_of(client.result(stuck))["status"] == "unknown"
    assert text_of(client.result(following)) == "ran write with {}"
    server.release()
    sayso.await_status(stuck_id, "succeeded")


@pytest.mark.slow
def test_an_approval_outlasts_a_listing_that_fails(sayso, server):
    client = sayso.relay(server)
    call = client.start_call("write")
    request_id = sayso.await_one()
    server.set([], listing="error")
    sayso.approve(request_id)
    eventually(lambda: "Cannot list" in client.stderr())
    assert server.calls() == []

    server.set(USUAL_TOOLS)
    assert text_of(client.result(call)) == "ran write with {}"


def test_an_empty_cursor_on_the_only_page_ends_the_listing(sayso):
    client = sayso.relay(sayso.simulator(listing="empty cursor"))
    assert text_of(client.call("read")) == "ran read with {}"


@pytest.mark.quick_gateway
def test_the_server_hears_when_the_clients_response_is_refused(sayso, server):
    client = sayso.relay(server)
    question = '{"jsonrpc":"2.0","id":"q","method":"roots/list"}\n{"jsonrpc":"2.0","id":ID,"result":{}}'
    client.call("read", {"do": "raw", "line": question})
    client.send(id="q", result={"text": "cut \ud83d"})
    client.sync()
    (response,) = [message for message in map(json.loads, server.lines()) if message.get("id") == "q"]
    assert "not valid JSON" in response["error"]["message"]
