"""Extensions that Sayso does not know pass only where the policy names them."""

import json

import pytest

from sayso.config.policy_file import Loaded
from sayso.config.yamlfile import InvalidFile
from sayso.core import limits, protocol
from sayso.core.errors import Unavailable
from sayso.relay.machine import Relay
from tests.unit.test_relay import answer

SEARCH, SKILLS = "com.example/search", "io.modelcontextprotocol/skills"
NAMED = {SEARCH: ["search/query", "notifications/search/seen"]}


@pytest.fixture
def relay():
    return Relay("own", wait=0, wall_clock=lambda: 0)


def say(relay, method, **more):
    relay.from_client(json.dumps({"jsonrpc": "2.0", "method": method, **more}).encode(), 0)


def taken(lines):
    return [json.loads(lines.popleft()) for _ in range(len(lines))]


def greet(relay, method, *offered):
    say(relay, method, id=0)
    relay.outbox.server.clear()
    result = {"capabilities": {"tools": {}, "extensions": {name: {"a": 1} for name in offered}}}
    line = json.dumps({"jsonrpc": "2.0", "id": 0, "result": result}).encode()
    relay.from_server(line, 0)
    return line


def change_policy(relay, revision):
    relay.from_service({"cursor": 1, "gate_revision": revision, "requests": []}, 0)


@pytest.mark.parametrize("method", ["initialize", "server/discover"])
def test_only_what_is_relayed_is_advertised(relay, method):
    line = greet(relay, method, SKILLS)
    assert relay.outbox.client.popleft() is line and not relay.outbox.service

    greet(relay, method, SKILLS, SEARCH, "com.example/other")
    assert relay.is_busy and not relay.outbox.client
    answer(relay, protocol.ListExtensions, NAMED)
    (reply,) = taken(relay.outbox.client)
    assert reply["result"]["capabilities"] == {
        "tools": {},
        "extensions": {SKILLS: {"a": 1}, SEARCH: {"a": 1}},
    }
    assert "com.example/other" in relay.outbox.notes.popleft()


def test_only_the_very_methods_pass(relay):
    say(relay, "search/query", id=1)
    say(relay, "Search/Query", id=2)
    say(relay, "notifications/search/seen")
    say(relay, "notifications/search/erase")
    assert not relay.outbox.server
    answer(relay, protocol.ListExtensions, NAMED)
    assert [each["method"] for each in taken(relay.outbox.server)] == NAMED[SEARCH]
    assert [(each["id"], each["error"]["code"]) for each in taken(relay.outbox.client)] == [(2, -32601)]


def test_an_answer_from_before_a_change_of_policy_lets_nothing_pass(relay):
    say(relay, "search/query", id=1)
    change_policy(relay, 2)
    answer(relay, protocol.ListExtensions, NAMED)
    answer(relay, protocol.ListExtensions, {})
    assert not relay.outbox.server
    assert taken(relay.outbox.client)[0]["error"]["code"] == -32601


def test_a_request_that_was_cancelled_while_it_waited_is_not_sent(relay):
    say(relay, "search/query", id=1)
    say(relay, "notifications/cancelled", params={"requestId": 1})
    answer(relay, protocol.ListExtensions, NAMED)
    assert "search/query" not in [each["method"] for each in taken(relay.outbox.server)]


@pytest.mark.parametrize(
    "end", [lambda relay: relay.service_lost(Unavailable("Gone.")), lambda relay: relay.server_closed("Gone")]
)
def test_with_no_word_from_the_service_everything_is_answered_and_nothing_passes(relay, end):
    greet(relay, "initialize", SEARCH)
    say(relay, "search/query", id=1)
    end(relay)
    answer(relay, protocol.ListExtensions, NAMED)
    say(relay, "search/query", id=2)
    greeting, *refusals = taken(relay.outbox.client)
    assert greeting["result"]["capabilities"]["extensions"] == {}
    assert [each["error"]["code"] for each in refusals] == [-32603, -32603]
    assert not relay.outbox.server


def test_what_waits_for_the_service_is_bounded(relay):
    say(relay, "search/query", id=1, params={"text": "x" * limits.BACKLOG_BYTES})
    assert relay.is_congested
    answer(relay, protocol.ListExtensions, {})
    assert not relay.is_congested


def test_the_entries_that_match_a_server_add_up():
    text = "servers: {'*': {extensions: {a/b: x/y}}, wiki: {extensions: {a/b: [x/z], c/d: []}}}"
    policy = Loaded("policy.yaml", text).policy
    assert policy.extensions_of("wiki") == {"a/b": ["x/y", "x/z"], "c/d": []}
    assert policy.extensions_of("crm") == {"a/b": ["x/y"]}


@pytest.mark.parametrize("method", ["tools/call", "Tools/Call", "tools.call", "search/*", "a, b"])
def test_a_policy_cannot_name_a_tool_call_or_a_glob(method):
    with pytest.raises(InvalidFile, match=r"always judged|in full"):
        Loaded("policy.yaml", f"servers: {{wiki: {{extensions: {{a/b: '{method}'}}}}}}")
