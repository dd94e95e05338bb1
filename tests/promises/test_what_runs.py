"""Promise 3: the server gets the very call that was judged, and nothing that is ambiguous."""

import json

import pytest

from sayso.core import limits
from sayso.core.errors import Conflict, InvalidInput
from tests.support.peers import request_of, text_of

pytestmark = pytest.mark.both_entrances

CALL = b'"method":"tools/call","params":{"name":"write","arguments":{}}'
REFUSED = {
    "not JSON": (b"hello", None, -32700),
    "cut short": (b'{"jsonrpc":"2.0","id":"x","method":"tools/call","params":{"na', "x", -32700),
    "not UTF-8": (b'{"jsonrpc":"2.0","id":"x","method":"ping","params":{"a":"\xff"}}', "x", -32700),
    "two messages on a line": (
        b'{"jsonrpc":"2.0","method":"a"}\r{"jsonrpc":"2.0",' + CALL + b"}",
        None,
        -32700,
    ),
    "a duplicate name": (
        b'{"jsonrpc":"2.0","id":"x","method":"tools/call","params":{"name":"read","name":"write"}}',
        "x",
        -32700,
    ),
    "a duplicate method": (b'{"jsonrpc":"2.0","id":"x","method":"ping",' + CALL + b"}", "x", -32700),
    "a duplicate key behind an escape": (
        b'{"jsonrpc":"2.0","method":"tools/call","params":{"name":"read","n\\u0061me":"write"},"id":"x"}',
        "x",
        -32700,
    ),
    "NaN": (b'{"jsonrpc":"2.0","id":"x","method":"ping","params":{"a":NaN}}', "x", -32700),
    "half a surrogate pair": (
        b'{"jsonrpc":"2.0","id":"x","method":"ping","params":{"a":"\\ud800"}}',
        "x",
        -32700,
    ),
    "too deep": (b'{"jsonrpc":"2.0","id":"x","method":"ping","params":' + b"[" * 100_000, "x", -32700),
    "a batch": (b'[{"jsonrpc":"2.0","id":"x",' + CALL + b"}]", None, -32600),
    "method and result": (b'{"jsonrpc":"2.0","id":"x","result":{},' + CALL + b"}", "x", -32600),
    "Method beside method": (
        b'{"jsonrpc":"2.0","id":"x","method":"ping","Method":"tools/call"}',
        "x",
        -32600,
    ),
    "Method on a response": (b'{"jsonrpc":"2.0","id":"x","result":{},"Method":"tools/call"}', None, -32600),
    "no version": (b'{"id":"x",' + CALL + b"}", "x", -32600),
    "a call without an id": (b'{"jsonrpc":"2.0",' + CALL + b"}", None, -32600),
    "a null id": (b'{"jsonrpc":"2.0","id":null,' + CALL + b"}", None, -32600),
    "a boolean id": (b'{"jsonrpc":"2.0","id":true,' + CALL + b"}", None, -32600),
    "a method that MCP lacks": (b'{"jsonrpc":"2.0","id":"x","method":"db/drop"}', "x", -32601),
    "a method in another case": (b'{"jsonrpc":"2.0","id":"x","method":"Tools/Call"}', "x", -32601),
    "params as a list": (b'{"jsonrpc":"2.0","id":"x","method":"tools/call","params":["write"]}', "x", -32602),
    "no tool": (b'{"jsonrpc":"2.0","id":"x","method":"tools/call"}', "x", -32602),
    "Name beside name": (
        b'{"jsonrpc":"2.0","id":"x","method":"tools/call","params":{"name":"read","Name":"write"}}',
        "x",
        -32602,
    ),
    "a key ending in NUL": (
        b'{"jsonrpc":"2.0","id":"x","method":"tools/call","params":{"name":"read","name\\u0000":"write"}}',
        "x",
        -32602,
    ),
    "arguments as a string": (
        b'{"jsonrpc":"2.0","id":"x","method":"tools/call","params":{"name":"read","arguments":"{}"}}',
        "x",
        -32602,
    ),
}


@pytest.fixture(scope="module")
def pair(shared_sayso):
    server = shared_sayso.simulator()
    return shared_sayso.relay(server, wait=0), server


@pytest.mark.parametrize(("line", "answered_id", "code"), REFUSED.values(), ids=REFUSED)
@pytest.mark.quick_gateway
def test_an_ambiguous_message_is_refused_and_the_connection_lives_on(pair, line, answered_id, code):
    client, server = pair
    client.sync()
    before = len(server.lines())

    client.send_bytes(line + b"\n")
    assert client.reply(answered_id)["error"]["code"] == code

    client.sync()
    assert [json.loads(line)["method"] for line in server.lines()[before:]] == ["ping"]


def test_a_notification_that_mcp_lacks_is_dropped(pair):
    client, server = pair
    client.notify("notifications/drop_everything")
    client.sync()
    assert server.received("notifications/drop_everything") == []


@pytest.mark.quick_gateway
def test_a_call_between_carriage_returns_stays_inside_its_ping(pair):
    client, server = pair
    inner = b'{"jsonrpc":"2.0","id":"inner",' + CALL + b"}"
    client.send_bytes(b'{"jsonrpc":"2.0","id":"outer","method":"ping","params":{"x":\r' + inner + b"\r}}\r\n")
    assert client.result("outer") == {}
    assert not any(b"\r" in line for line in server.lines())


@pytest.mark.stdio_only("HTTP refuses the body unread")
def test_a_message_past_the_size_limit_is_refused(pair):
    client, server = pair
    reply = client.reply(client.start_call("read", {"text": "x" * limits.MESSAGE_BYTES}))
    assert "larger than 64 MiB" in reply["error"]["message"]
    assert text_of(client.call("read")) == "ran read with {}"
    assert max(map(len, server.lines())) < 1000


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"amount": 1, "Amount": 900}, "differ only in letter case"),
        ({"amount": 1, "amount\0": 900}, "NUL"),
        ({"amount": 1, "note": json.loads("[" * 70 + "]" * 70)}, "nested more than 64"),
        ({"amount": 1, "note": "x" * limits.ARGUMENTS_BYTES}, "larger than 16 MiB"),
    ],
    ids=["twins", "NUL", "depth", "size"],
)
@pytest.mark.quick_gateway
def test_arguments_that_cannot_be_held_are_refused(pair, arguments, complaint):
    client, server = pair
    result = client.call("refund", arguments)
    assert request_of(result) == {"id": None, "status": "denied"}
    assert complaint in text_of(result)
    assert server.calls("refund") == []


@pytest.mark.parametrize(
    ("arguments", "warning"),
    [
        ({"amount": "7"}, "amount: '7' is not of type 'integer'"),
        ({"amount": 7, "dry_run": True}, "no argument dry_run"),
        ({"amount": 9007199254740993}, "too large for a JavaScript server"),
    ],
)
def test_the_approver_is_warned_of_what_a_server_may_read_differently(shared_sayso, pair, arguments, warning):
    (given,) = shared_sayso.show(pair[0].hold("refund", arguments))["warnings"]
    assert warning in given


@pytest.mark.stdio_only("with no session, the server is not even started")
def test_a_call_before_initialize_is_refused(sayso, server):
    client = sayso.relay(server, initialize=False)
    assert client.reply(client.start_call("write"))["error"]["code"] == -32600
    client.sync()
    assert len(server.lines()) == 1


def test_an_id_in_use_is_refused_and_the_first_call_keeps_it(sayso, server):
    client = sayso.relay(server)
    call = client.start_call("write")
    request_id = sayso.await_one()
    client.send(id=call, method="tools/call", params={"name": "read"})
    assert "already in use" in client.reply(None)["error"]["message"]

    sayso.approve(request_id)
    assert text_of(client.result(call)) == "ran write with {}"


@pytest.mark.quick_gateway
def test_numbers_reach_approver_and_server_as_written(sayso, server):
    numbers = b'{"big":9007199254740993,"price":1.10,"huge":1e400,"fine":0.1000000000000000055}'
    client = sayso.relay(server)
    for name in (b"read", b"write"):
        client.send_bytes(
            b'{"jsonrpc":"2.0","id":"%s","method":"tools/call","params":{"name":"%s","arguments":%s}}\n'
            % (name, name, numbers)
        )
    request_id = sayso.await_one()
    shown = sayso.output("show", request_id, "--json")
    assert all(number in shown for number in ("9007199254740993", "1.10", "1e400", "0.1000000000000000055"))

    sayso.approve(request_id)
    client.result("write")
    assert sum(numbers in line for line in server.lines()) == 2


def test_an_approval_releases_only_the_call_that_it_was_for(sayso, server):
    client = sayso.relay(server, wait=0)
    twenty = client.hold("refund", {"amount": 20})
    sayso.approve(twenty)

    assert client.hold("refund", {"amount": 200}) != twenty
    assert server.calls() == []
    client.resume(twenty)
    assert server.calls() == [{"amount": 20}]


def test_an_edit_is_what_runs_and_everyone_is_told(sayso, server):
    client = sayso.relay(server)
    call = client.start_call("refund", {"amount": 500})
    first = sayso.await_one()
    sayso.output(
        "approve",
        first,
        "--arguments",
        '{"amount": 50}',
        "--comment",
        "50 is the cap",
        SAYSO_TOKEN=sayso.token,
    )

    upstreams, note = client.result(call)["content"]
    assert server.calls() == [{"amount": 50}]
    assert upstreams["text"] == 'ran refund with {"amount": 50}'
    assert all(words in note["text"] for words in ("ada edited", '{"amount":50}', "50 is the cap"))
    shown = sayso.await_status(first, "succeeded")
    assert (shown["original_arguments"], shown["arguments"]) == ({"amount": 500}, {"amount": 50})

    client.start_call("refund", {"amount": 500})
    card = sayso.output("show", sayso.await_one())
    assert f"request {first}, succeeded, after an edit" in card
    assert "- 500\n    + 50\n" in card


@pytest.mark.parametrize(
    ("edit", "complaint"),
    [
        ({"amount": "50"}, "amount: '50' is not of type 'integer'"),
        ({"amount": 0}, "amount: 0 is less than the minimum of 1"),
        ({}, "amount: is required"),
        ({"amount": 5, "dry_run": True}, "dry_run: the tool has no such argument"),
    ],
)
def test_an_edit_that_breaks_the_schema_leaves_the_request_intact(shared_sayso, pair, edit, complaint):
    request_id = pair[0].hold("refund", {"amount": 500})
    before = shared_sayso.show(request_id)
    with pytest.raises(InvalidInput, match=complaint):
        shared_sayso.approve(request_id, arguments=edit)
    after = shared_sayso.show(request_id)
    assert (after["status"], after["digest"]) == ("pending", before["digest"])


def test_a_decision_on_another_digest_is_refused(shared_sayso, pair):
    one, other = pair[0].hold("write", {"n": 1}), pair[0].hold("write", {"n": 2})
    with pytest.raises(Conflict, match="changed since you saw it"):
        shared_sayso.approve(one, digest=shared_sayso.show(other)["digest"])
    assert shared_sayso.show(one)["status"] == "pending"


def test_an_approval_runs_on_no_other_server(sayso, server):
    first = sayso.relay(server, "--name", "db", wait=0)
    request_id = first.hold("write")
    first.close()
    sayso.approve(request_id)

    other = sayso.simulator()
    client = sayso.relay(other, "--name", "db", wait=0)
    assert "only on the server that it was made for" in text_of(client.resume(request_id))
    assert client.hold("write") != request_id
    assert other.calls() == server.calls() == []
