"""The relay acts on the state in an answer, since the service sends no news of it."""

import json

import pytest

from sayso.core import protocol
from sayso.relay.machine import Relay
from tests.support.peers import MODERN_META

BLANK = dict.fromkeys(protocol.RequestState.__annotations__)
READS = {"stamp": "s", "calls": [{"tool": "read", "arguments": {}, "unless": None}]}


def state(status, revision, **more):
    return {**BLANK, "id": "r", "tool": "write", "status": status, "revision": revision, **more}


def answer(relay, kind, value):
    ask = relay.outbox.service.popleft()
    assert isinstance(ask.operation, kind)
    ask.done(value)


def list_tools(relay):
    listing = json.loads(relay.outbox.server.popleft())
    reply = {"jsonrpc": "2.0", "id": listing["id"], "result": {"tools": [{"name": "write"}]}}
    relay.from_server(json.dumps(reply).encode(), 0)


@pytest.fixture
def relay():
    """One that has submitted a write."""
    relay = Relay("sayso-test", wait=50, wall_clock=lambda: 0)
    params = {"name": "write", "_meta": MODERN_META}
    relay.take({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}, 0, 0)
    list_tools(relay)
    answer(relay, protocol.Register, [])
    return relay


def test_a_refused_claim_that_wants_a_preview_gets_one(relay):
    answer(relay, protocol.Submit, state("approved", 1, turn=1))
    list_tools(relay)
    answer(relay, protocol.ClaimRequest, {"request": state("pending", 2, looks=READS), "claim": None})
    assert [json.loads(line)["params"]["name"] for line in relay.outbox.server] == ["read"]


def test_a_request_that_ended_during_an_outage_is_answered_on_reconnecting(relay):
    answer(relay, protocol.Submit, state("pending", 1))
    relay.service_reconnected()
    answer(relay, protocol.Resume, state("rejected", 2))
    assert b"rejected this call" in relay.outbox.client.popleft()
