"""Tool lists whose pages do not end as they should."""

import json

import pytest

from sayso.core import limits, protocol
from sayso.relay.machine import Relay
from tests.unit.test_relay import answer, state
from tests.unit.test_relay_driving import call

A, B, C = ({"name": name} for name in "abc")


def listed_by(page_at):
    """A relay that has been given a call, and every page that it asked for."""
    relay = Relay("own", wait=0, wall_clock=lambda: 0)
    call(relay, 1, 0)
    while relay.outbox.server:
        asked = json.loads(relay.outbox.server.popleft())
        tools, cursor = page_at(asked["params"].get("cursor"))
        reply = {"jsonrpc": "2.0", "id": asked["id"], "result": {"tools": tools, "nextCursor": cursor}}
        relay.from_server(json.dumps(reply).encode(), 0)
    return relay


ROUND_AND_ROUND = {
    "the cursor is ignored": lambda _: ([A, B, C], "x"),
    "the cursor is no string": lambda _: ([A, B, C], {"at": [1]}),
    "the last page names itself": {None: ([A], "2"), "2": ([B, C], "2")}.get,
    "the last page names the first": {None: ([A], "2"), "2": ([B, C], ""), "": ([A], "2")}.get,
    "the pages overlap": {None: ([A, B], "2"), "2": ([B, C], "3"), "3": ([C], "3")}.get,
}


@pytest.mark.parametrize("page_at", ROUND_AND_ROUND.values(), ids=ROUND_AND_ROUND)
def test_a_cursor_that_repeats_ends_the_list_with_the_pages_that_were_seen(page_at):
    relay = listed_by(page_at)
    registered = relay.outbox.service.popleft().operation
    assert (registered.tools, registered.complete) == ([A, B, C], True)
    assert not relay.outbox.notes


def test_a_tool_that_differs_on_a_page_that_comes_again_is_listed_twice():
    relay = listed_by({None: ([A, B], "x"), "x": ([{**A, "title": "Other"}, B], "x")}.get)
    assert (relay.definition_of("a"), relay.definition_of("b")) == (None, B)


TOO_MUCH = {
    "more than 200 pages": lambda at: ([], (at or 0) + 1),
    "more than 5 tools": lambda at: ([A, B, C], (at or 0) + 1),
    "larger than 1 MiB": lambda at: ([{**A, "title": "x" * 600_000}], (at or 0) + 1),
    "answered with no list": lambda _: (None, None),
}


@pytest.mark.parametrize(("reason", "page_at"), TOO_MUCH.items(), ids=TOO_MUCH)
def test_the_agent_is_told_why_the_list_could_not_be_read(reason, page_at, monkeypatch):
    monkeypatch.setattr(limits, "TOOLS_PER_SERVER", 5)
    monkeypatch.setattr(limits, "MESSAGE_BYTES", limits.MIB)
    relay = listed_by(page_at)
    answer(relay, protocol.Submit, state("pending", 1))
    assert reason in relay.outbox.client.popleft().decode()
