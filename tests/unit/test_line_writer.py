"""A line goes to a pipe at once only where that cannot block."""

import os
from collections import deque
from contextlib import suppress
from functools import partial

from sayso.mcp import pipes


def test_only_a_short_line_is_written_by_the_caller_and_only_to_a_pipe_with_room():
    source, sink = os.pipe()
    os.set_blocking(sink, False)  # A write that would have blocked then breaks the writer.
    lines = deque()
    writer = pipes.LineWriter(partial(pipes.write_all, sink), lines, lambda: None)

    def is_written(line):
        lines.append(line)
        writer.flush_or_nudge(sink)
        was_taken = not lines
        lines.clear()
        return was_taken

    assert is_written(b"short\n") and os.read(source, 100) == b"short\n"
    assert not is_written(b"a" * 5000)
    with suppress(BlockingIOError):
        while True:
            os.write(sink, b"a" * 512)
    assert not is_written(b"short\n") and not writer.is_broken
    os.close(source)
    os.close(sink)
