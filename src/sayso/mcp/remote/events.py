"""Server-sent events, within the size limit."""

from collections.abc import Iterator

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


class EventReader:
    """Reads one connection of a stream."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._kind, self._last_id, self._mark = b"", stream.last_id, _BYTE_ORDER_MARK
        self._data = bytearray()  # a list of short lines would take many times their size
        self._start_of_line = bytearray()
        self._ended_with_return = False

    @property
    def unfinished(self) -> int:
        """The bytes that it has of the next event."""
        return len(self._data) + len(self._start_of_line) + len(self._kind)

    def feed(self, chunk: bytes) -> Iterator[tuple[bytes, bytes]]:
        """The kind and the data of each event that this chunk completes."""
        for line in self._lines(chunk):
            line, self._mark = line.removeprefix(self._mark), b""
            if line:
                self._take_field(line)
                continue
            self._stream.last_id = self._last_id
            kind, data, self._kind, self._data = self._kind, self._data, b"", bytearray()
            if data.count(b"\n") < len(data):
                del data[-1]
                yield kind or b"message", bytes(data)
        if len(self._start_of_line) > limits.MESSAGE_BYTES:
            raise Oversized

    def _take_field(self, line: bytes) -> None:
        name, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if name == b"data":
            if len(self._data) + len(value) >= limits.MESSAGE_BYTES:
                raise Oversized
            self._data += value
            self._data += b"\n"
        elif name == b"event":
            self._kind = value
        elif name == b"id" and b"\0" not in value:
            self._last_id = value.decode("latin-1").strip() or None
        elif name == b"retry" and value.isdigit() and len(value) < 10:
            self._stream.pause = min(max(int(value) / 1000, _SHORTEST_PAUSE), limits.REMOTE_SILENCE)

    def _lines(self, chunk: bytes) -> list[bytes]:
        """A line ends with CR, LF or both, and both may come in two chunks."""
        lines, start = chunk.splitlines(), self._start_of_line
        if self._ended_with_return and chunk.startswith(b"\n"):
            del lines[0]
        self._ended_with_return = chunk.endswith(b"\r")
        rest = b"" if chunk.endswith((b"\r", b"\n")) else lines.pop()
        if start and lines:
            lines[0] = b"".join((start, lines[0]))
            start.clear()
        start += rest
        return lines
