"""However a pipe's bytes arrive, its lines are those of `bytes.split`, and a long one is just its edges."""

from unittest.mock import patch

from sayso.core import limits
from sayso.mcp import pipes
from tests.fuzz.pieces import chunks_of

LIMIT, EDGE = 24, 6
SEEDS = [
    b"\0\1\2one\ntwo\r\n\nlast",
    b"\7\7\7" + b"abcdefgh" * 3 + b"\n" + b"abcdefgh" * 3 + b"i\nok\n",
    b"\0\20\3" + bytes(range(32, 127)),
]


def check(data):
    # A real read is far smaller than the limit.
    chunks = chunks_of(bytes(size % LIMIT for size in data[:3]) + data[3:])
    *whole, rest = data[3:].split(b"\n")
    lines = [line + b"\n" for line in [*whole, *filter(None, [rest])]]
    reads = iter([*chunks, b""])
    with (
        patch.object(limits, "MESSAGE_BYTES", LIMIT),
        patch.multiple(pipes, EDGE_BYTES=EDGE, _read=lambda _: next(reads)),
    ):
        found = [line for batch in pipes.read_lines(-1) for line in batch]
    assert found == [line if len(line) <= LIMIT + 1 else (line[:EDGE], line[-EDGE:]) for line in lines]
    return found == lines
