"""However JSON text arrives, the count of its values is that of the value that Python's `json` parses."""

import json

from sayso.core.json_count import ValueCount
from tests.fuzz.pieces import chunks_of

SEEDS = [
    b'\0\0\0{"a":[1,2,{}],"b,:[{":"\\\\","c":"\\",\\\\\\"[","":["","",[]]}',
    b'\1\4\2["\\\\\\\\",",","\\u005c",":\\n",{"\\"":null}]',
    b'\7\7\7{"a":"[',
]


def inside(value):
    return max(1, len(value) + sum(map(inside, value))) if isinstance(value, list) else 0


def check(data):
    count = ValueCount()
    for chunk in chunks_of(data):
        count.add(chunk)
    try:
        value = json.loads(
            data[3:].decode(), object_pairs_hook=lambda pairs: [x for pair in pairs for x in pair]
        )
        expected = inside(value)
    except (ValueError, RecursionError):
        return False
    assert count.total == expected
    return True
