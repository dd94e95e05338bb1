"""On SQLite, writers take turns. Those that are queued share one commit, which is half of a write's time."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sayso.store.connection import Connection

_LARGEST_GROUP = 16


class _Group:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.size = 0
        self.failure: BaseException | None = None
        self.has_ended = threading.Event()

    def attempt(self, step: Callable[[], None], even_so: bool = False) -> None:
        try:
            if even_so or self.failure is None:
                step()
        except BaseException as error:
            self.failure = self.failure or error


class GroupCommit:
    def __init__(self, connect: Callable[[], Connection], after_commit: Callable[[], None]) -> None:
        """An error of `after_commit` is one of the whole group."""
        self._connect, self._after_commit = connect, after_commit
        self._turn = threading.Lock()  # SQLite would make writers sleep and retry.
        self._queued: list[None] = []
        self._open: _Group | None = None

    @contextmanager
    def turn(self, ends_group: bool) -> Iterator[Connection]:
        """Neither returns nor raises before the group's commit, since the writer has seen the others' changes."""
        self._queued.append(None)
        self._turn.acquire()
        self._queued.pop()
        group = self._open = self._open or _Group(self._connect())
        group.size += 1
        try:
            with _undoing_on_error(group):
                yield group.connection
        finally:
            is_last = ends_group or group.failure or group.size == _LARGEST_GROUP or not self._queued
            if is_last:
                self._open = None
                group.attempt(group.connection.commit)
                if group.failure:  # Its locks must go before the next group begins.
                    group.attempt(group.connection.close, even_so=True)
            self._turn.release()
            if is_last:  # The next group need not wait for these.
                group.attempt(group.connection.close)
                group.attempt(self._after_commit)
                group.has_ended.set()
            group.has_ended.wait()
            if group.failure:
                raise group.failure


@contextmanager
def _undoing_on_error(group: _Group) -> Iterator[None]:
    """Undoes one writer's changes. Where it cannot, as when SQLite has rolled all back for a full disk, all fail."""
    connection = group.connection
    if group.size == 1:
        try:
            yield
        except BaseException:
            connection.close()
            raise
        return
    savepoint = f"SAVEPOINT writer{group.size}"
    try:
        connection.run(savepoint, [])
        yield
    except BaseException as error:
        try:
            connection.run(f"ROLLBACK TO {savepoint}", [])
        except Exception as failure:
            group.failure = error if type(error) is type(failure) else failure
        raise
