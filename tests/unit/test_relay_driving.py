"""What a driver of many relays relies on: it ticks only those that ask for it, and parses a message once."""

import json

from sayso.core import limits, protocol
from sayso.relay.machine import Relay
from tests.support.peers import MODERN_META
from tests.unit.test_relay import answer, list_tools, state


def call(relay, number, now):
    params = {"name": "write", "_meta": MODERN_META}
    relay.take({"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params}, 0, now)


def run(relay, start, end):
    for now in range(start, end):
        if relay.needs_tick:
            relay.tick(now)


def test_a_read_is_logged_and_its_listing_grows_old_before_the_relay_rests():
    relay = Relay("own", wait=50, wall_clock=lambda: 0)
    assert not relay.needs_tick
    call(relay, 1, 0)
    list_tools(relay)
    answer(relay, protocol.Register, ["write"])
    assert json.loads(relay.outbox.server.popleft())["method"] == "tools/call"
    run(relay, 0, limits.LISTING_LIFETIME + 2)
    answer(relay, protocol.LogReads, None)
    assert not relay.needs_tick
    call(relay, 2, 1000)
    assert [json.loads(line)["method"] for line in relay.outbox.server] == ["tools/list"]


def test_a_held_call_is_answered_in_time_before_the_relay_rests():
    relay = Relay("own", wait=200, wall_clock=lambda: 0)
    call(relay, 1, 0)
    list_tools(relay)
    answer(relay, protocol.Register, [])
    answer(relay, protocol.Submit, state("pending", 1))
    run(relay, 0, 201)
    assert b"is pending" in relay.outbox.client.popleft()
    assert not relay.needs_tick


def test_a_parsed_reply_goes_to_the_client_as_the_same_bytes():
    relay = Relay("own", wait=50, wall_clock=lambda: 0)
    relay.take({"jsonrpc": "2.0", "id": 1, "method": "ping"}, 0, 0)
    line = b'{"jsonrpc":"2.0","id":1,"result":{}}\n'
    relay.take_from_server(json.loads(line), line, 0)
    assert relay.outbox.client.popleft() is line
