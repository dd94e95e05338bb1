"""Runs git's plumbing. It is only ever given a git folder of Sayso's, so no one else's settings reach it."""

import os
import subprocess
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO, Self, cast

from sayso.workspace.limits import Deadline, NoGit, WorkspaceError

_SETTINGS = {
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_FLUSH": "1",
    "LC_ALL": "C",
}


def prepare(folder: Path) -> None:
    """Makes the least that git takes for a repository."""
    for name in ("objects", "refs"):
        (folder / name).mkdir(exist_ok=True)
    if not (folder / "HEAD").exists():
        replace(folder / "HEAD", b"ref: refs/heads/main\n")


def replace(path: Path, content: bytes) -> None:
    draft = path.with_name(f"tmp-{os.urandom(8).hex()}")
    draft.write_bytes(content)
    draft.replace(path)


class Git:
    """One running command, which is killed at the deadline."""

    def __init__(self, folder: Path, deadline: Deadline, *arguments: str, **variables: str) -> None:
        self._deadline = deadline
        seconds = deadline.left()
        # The system's git comes first, since PATH often starts with a folder that the agent can write to.
        path = [os.defpath, *(each for each in os.get_exec_path() if each.startswith("/"))]
        try:
            self._process = subprocess.Popen(
                ["git", *arguments],
                cwd=folder,
                env={"PATH": os.pathsep.join(path), "GIT_DIR": str(folder), **_SETTINGS, **variables},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
        except FileNotFoundError as error:
            raise NoGit("Checkpoints need git, which was not found. Install it.") from error
        self._input = cast(IO[bytes], self._process.stdin)
        self._output = cast(IO[bytes], self._process.stdout)
        self._timer = threading.Timer(seconds, self._process.kill)
        self._timer.daemon = True
        self._timer.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()
        with suppress(BrokenPipeError), self._process:
            self._process.kill()

    def send(self, *parts: bytes) -> None:
        try:
            self._input.writelines(parts)
            self._input.flush()
        except BrokenPipeError:
            raise self._failure(self._process.communicate()[1]) from None

    def read(self, size: int) -> bytes:
        if len(data := self._output.read(size)) < size:
            raise self._failure(self._process.communicate()[1])
        return data

    def read_until(self, end: bytes) -> bytes:
        data = bytearray()
        while (byte := self.read(1)) != end:
            data += byte
        return bytes(data)

    def finish(self, data: bytes = b"") -> bytes:
        output, errors = self._process.communicate(data)
        if self._process.returncode:
            raise self._failure(errors)
        return output

    def attempt(self) -> bytes | None:
        """The output, or None if the command says no."""
        output, _ = self._process.communicate()
        self._deadline.left()
        return None if self._process.returncode else output

    def _failure(self, errors: bytes) -> WorkspaceError:
        self._deadline.left()
        cause = errors.decode(errors="replace").strip().partition("\n")[0][:300]
        return WorkspaceError(
            f"Git failed while working on a checkpoint ({cause}). "
            "Check the free space and that `git status` works, and try again."
        )
