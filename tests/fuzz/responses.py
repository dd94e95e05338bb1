"""Where the quick reader of HTTP responses answers, and httptools does too, they agree."""

from sayso.client import responses
from tests.fuzz.pieces import chunks_of

HEAD = b"\377\377\377HTTP/1.1 200 OK\r\ndate: Thu\r\n"
SEEDS = [
    HEAD + b'content-length: 7\r\ncache-control: no-store\r\n\r\n{"a":1}',
    HEAD + b"Content-Length: 2\r\nConnection: close\r\n\r\n{}",
    HEAD + b"transfer-encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n",
    HEAD + b"content-length: 9\r\n\r\n{}",
]


def outcome(reader, data):
    parts = iter(filter(None, chunks_of(data)))
    try:
        response = reader(next(parts, b""), lambda: next(parts, b""))
    except ConnectionError:
        return None
    return response and (response.status, response.keeps_alive, b"".join(response.body))


def check(data):
    quick, parsed = outcome(responses.plain, data), outcome(responses.parsed, data)
    assert quick == parsed or None in (quick, parsed)
    return quick is not None and quick == parsed
