"""What is accepted means the same to Python's own parser, and no line from either side gets a call past a relay."""

import json
import random
from contextlib import suppress

from sayso.core import jsontext
from sayso.mcp import envelope
from sayso.relay.machine import Relay

GREETING = b'{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"capabilities":{}}}'
LISTING = b'{"jsonrpc":"2.0","id":1,"method":"tools/list"}'
CALL = b'{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"write","arguments":{"n":1.50e3}}}'
SEEDS = [
    GREETING,
    LISTING,
    CALL,
    CALL.replace(b'"id":2,', b""),
    CALL.replace(b'"n":', b'"id":5,"\\u0069d":'),
    b"[%s]" % CALL,
    b'{"method":"tools/call","params":{"name":"sayso_resume","arguments":{"id":"\\ud800"}},"id":"a"}',
    b'{"jsonrpc":"2.0","id":3,"method":"tasks/get","params":{"taskId":"t","_meta":{"progressToken":1,'
    b'"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientInfo":{"name":"a"},'
    b'"io.modelcontextprotocol/clientCapabilities":{"extensions":{}}}}}',
    b'{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}',
    b'{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":"own-1","progress":NaN}}',
    b'Ready {"jsonrpc":"2.0","id":1,"result":{"tools":[{"name":"a","annotations":{"readOnlyHint":true}}]}}',
    b'{"jsonrpc":"2.0","id":"own-2","result":{"tools":[{"name":"write","inputSchema":{}}],"nextCursor":"1"}}',
    b'{"jsonrpc":"2.0","id":4,"method":"search/query","params":{"name":"write"}}',
    b'{"jsonrpc":"2.0","id":0,"result":{"capabilities":{"extensions":{"com.example/search":{}}}}}',
    b'{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"no"}}',
]


def mutate(data, seed):
    """The JSON parser shows the fuzzer no coverage, so this keeps to JSON: it grafts one value into another."""
    dice = random.Random(seed)
    try:
        message, donor = json.loads(data), json.loads(dice.choice(SEEDS).removeprefix(b"Ready"))
        holder = dice.choice([value for _, value in jsontext.walk(message) if isinstance(value, dict)])
    except (ValueError, IndexError, RecursionError):
        return data
    path, value = dice.choice(list(jsontext.walk(donor)))
    key = dice.choice([*holder, *map(str, path[-1:] or ["id"])])
    holder[key] = dice.choice([value, value, value, None, True, -1, 0.5, 1e999, "", "\ud800", [], [{}], {}])
    return json.dumps(message).encode()


def strictly(line):
    def unique(pairs):
        assert len(dict(pairs)) == len(pairs)
        return dict(pairs)

    def refuse(word):
        raise AssertionError(word)

    return json.loads(
        line.decode(), object_pairs_hook=unique, parse_constant=refuse, parse_float=lambda text: (text,)
    )


def check_relay(line):
    relay = Relay("own", wait=0, wall_clock=lambda: 0)
    for each in (GREETING, LISTING, CALL, line):
        relay.from_client(each, 1)
    relay.from_server(line + b"\n", 2)
    relay.oversized_from_client(line[:60], line[-60:])
    relay.oversized_from_server(line[:60], line[-60:])
    relay.tick(100)
    relay.server_closed("It has stopped")
    # No service has judged anything.
    methods = {json.loads(sent).get("method") for sent in relay.outbox.server}
    assert methods <= {None, *envelope.REQUESTS, *envelope.NOTIFICATIONS} - {"tools/call"}
    assert all(sent.count(b"\n") == 1 for sent in (*relay.outbox.server, *relay.outbox.client))


def check(data):
    line = data.replace(b"\n", b" ")
    check_relay(line)
    try:
        message = envelope.read_client_message(line)
    except envelope.Refusal as refusal:
        # An error with the wrong id would end some other call.
        if refusal.request_id is not None:
            with suppress(ValueError, RecursionError):
                assert ("id", refusal.request_id) in json.loads(line.decode(), object_pairs_hook=list)
        return False
    assert repr(strictly(jsontext.dump(message))) == repr(strictly(line))
    return True
