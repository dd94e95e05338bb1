"""What is read from the ends of a result is what a parser finds in all of it."""

import json

from sayso.core import jsontext
from sayso.core.errors import InvalidInput
from sayso.mcp import large_results

SEEDS = [
    b'{"jsonrpc":"2.0","id":7,"result":{"id":8}}\n',
    b'{"result": {"rows": [{"a": 1, "id": 2}]}, "jsonrpc": "2.0", "id": "a b"}',
    b'{"result":{"text":",\\"id\\":3}"},"id":-4,"jsonrpc":"2.0"}\r\n',
    b'{"result":{"a":1,"id":3}}',
    b'{"id":1,"params":{"result":{}},"method":"ping"}',
    b'{"id":"a\\"b","result":{}}',
]


def check(data):
    found = large_results.read_ends(data)
    try:
        jsontext.parse(data)
    except InvalidInput:
        return False
    if found:
        message = json.loads(data)
        assert (message["id"], type(message["result"])) == (found.id, dict)
        assert json.loads(found.with_id(data, 'o"ther')) == {**message, "id": 'o"ther'}
    return bool(found)
