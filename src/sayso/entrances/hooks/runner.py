"""Runs a command for Codex, whose hook cannot let one out of the sandbox, nor let git write in it.

The command in the sandbox only opens a pipe, and passes on what comes through. So nothing runs unless Codex
goes ahead, and the command ends when Codex stops it.
"""

import os
import select
import signal
import stat
import subprocess
import sys
from contextlib import suppress

from sayso.entrances.hooks.probe import EXIT

_START_SECONDS = 60


def start(pipe: str, cwd: str, words: list[str], variables: dict[str, str], stray: str = "") -> None:
    """`stray` is a file that must not be there afterwards."""
    os.mkfifo(pipe, 0o600)
    subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, pipe, cwd, stray, *words],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env=os.environ | variables,
        start_new_session=True,
    )


def _serve(pipe: str, cwd: str, stray: str, *words: str) -> None:
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(_START_SECONDS)
    try:
        output = os.open(pipe, os.O_WRONLY | os.O_NOFOLLOW)
    finally:
        signal.alarm(0)
        with suppress(OSError):
            os.unlink(pipe)
    if not stat.S_ISFIFO(os.fstat(output).st_mode):
        return
    try:
        code = _run(cwd, words, output)
    except OSError as error:
        os.write(output, f"[Sayso] The command could not be started: {error.strerror}.\n".encode())
        code = 127
    with suppress(OSError):
        os.unlink(stray)
    os.write(output, EXIT + bytes([code if code >= 0 else 128 - code]))


def _run(cwd: str, words: tuple[str, ...], output: int) -> int:
    child = subprocess.Popen(words, cwd=cwd, stdout=output, stderr=output, start_new_session=True)
    hang_up = select.poll()
    hang_up.register(output, 0)
    while child.poll() is None:
        if hang_up.poll(20):
            os.killpg(child.pid, signal.SIGKILL)
    return child.returncode


if __name__ == "__main__":
    _serve(*sys.argv[1:])
