"""However a stream arrives, its events are those of a plain reading of the HTML standard."""

import codecs
import re

from sayso.core import limits
from sayso.mcp.remote.events import EventReader, Stream
from tests.fuzz.pieces import chunks_of

SEEDS = [
    b"\0\0\0\xef\xbb\xbfdata: one\r\ndata:two\r\n\r\n",
    b"\3\1\7event: endpoint\rdata: /here\rid: 7\r\r: comment\nretry: 250\nid\n\n",
    b"\xff\xff\xffid: a\0b\ndata\n\ndata: cut off",
    b"\5\5\5data: a\n\n\xef\xbb\xbfdata: not a field\n\n",
    b"\5\5\5data: a\n\xef\xbb\xbf\n\n",
]


def expected(text):
    """But for an event with only empty lines of data, which is no message."""
    events, fields, last_id = [], [], None
    for line in re.split(rb"\r\n|\r|\n", text.removeprefix(codecs.BOM_UTF8))[:-1]:
        if line:
            fields.append(re.fullmatch(rb"([^:]*):? ?(.*)", line).groups())
            continue
        data = [value for name, value in fields if name == b"data"]
        if any(data):
            events.append((dict(fields).get(b"event") or b"message", b"\n".join(data)))
        if ids := [value for name, value in fields if name == b"id" and b"\0" not in value]:
            last_id = ids[-1].decode("latin-1").strip() or None
        fields = []
    return events, last_id


def check(data):
    reader = EventReader(stream := Stream())
    events = [event for chunk in chunks_of(data) for event in reader.feed(chunk)]
    assert (events, stream.last_id) == expected(data[3:])
    assert 0 < stream.pause <= limits.REMOTE_SILENCE
    return bool(events)
