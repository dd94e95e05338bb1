"""Server-sent events, within the size limit."""

from collections.abc import Iterable, Iterator

from sayso.core import limits
from sayso.mcp.remote.failures import Oversized

_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_SHORTEST_PAUSE = 0.05


class Stream:
    """One stream, over as many connections as it takes."""

    def __init__(self) -> None:
        self.last_id: str | None = None
        self.pause = 1.0
        """How long the server wants a client to wait before it connects again."""

    def events(self, chunks: Iterable[bytes]) -> Iterator[tuple[bytes, bytes]]:
        """The kind and the data of each whole event."""
        kind, last_id, mark = b"", self.last_id, _BYTE_ORDER_MARK
        data = bytearray()  # a list of short lines would take many times their size
        for line in _lines(chunks):
            line, mark = line.removeprefix(mark), b""
            name, _, value = line.partition(b":")
            value = value.removeprefix(b" ")
            if not line:
                self.last_id = last_id
                if data.count(b"\n") < len(data):
                    del data[-1]
                    yield kind or b"message", bytes(data)
                kind, data = b"", bytearray()
            elif name == b"data":
                if len(data) + len(value) >= limits.MESSAGE_BYTES:
                    raise Oversized
                data += value
                data += b"\n"
            elif name == b"event":
                kind = value
            elif name == b"id" and b"\0" not in value:
                last_id = value.decode("latin-1").strip() or None
            elif name == b"retry" and value.isdigit() and len(value) < 10:
                self.pause = min(max(int(value) / 1000, _SHORTEST_PAUSE), limits.REMOTE_SILENCE)


def _lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """A line ends with CR, LF or both, and both may come in two chunks."""
    start = bytearray()
    ended_with_return = False
    for chunk in chunks:
        lines = chunk.splitlines()
        if ended_with_return and chunk.startswith(b"\n"):
            del lines[0]
        ended_with_return = chunk.endswith(b"\r")
        rest = b"" if chunk.endswith((b"\r", b"\n")) else lines.pop()
        if start and lines:
            lines[0] = bytes(start) + lines[0]
            start.clear()
        yield from lines
        start += rest
        if len(start) > limits.MESSAGE_BYTES:
            raise Oversized
