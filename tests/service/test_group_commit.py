"""On SQLite, queued writers share a commit. Each still stands or falls by itself, unless the commit fails."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest

from sayso.core.errors import Unavailable
from sayso.store.connection import Connection
from tests.support.peers import eventually

pytestmark = pytest.mark.sqlite_only("PostgreSQL groups commits itself")


def write_together(service, names):
    """A writer whose name begins with `!` fails after it has written. Returns each one's error."""

    def write(name):
        with service.change() as transaction:
            transaction.write("INSERT INTO chores VALUES (:name, 0)", name=name)
            transaction.flush()
            if name.startswith("!"):
                raise KeyError(name)

    with ThreadPoolExecutor(len(names)) as threads, service.change():
        writers = [threads.submit(write, name) for name in names]
        eventually(lambda: len(service.database._group_commit._queued) == len(names))
    return [type(writer.exception()) for writer in writers]


def stored(service):
    with service.read() as snapshot:
        return sorted(snapshot.column("SELECT id FROM chores WHERE due_at = 0"))


def test_one_writers_error_undoes_only_its_own_change(service, monkeypatch):
    commits, commit = [], Connection.commit
    monkeypatch.setattr(Connection, "commit", lambda self: commits.append(self) or commit(self))
    assert [error is KeyError for error in write_together(service, ["a", "!b", "c", "!d"])] == [
        False,
        True,
    ] * 2
    assert (len(commits), stored(service)) == (1, ["a", "c"])


def test_when_the_commit_fails_no_writer_is_told_that_it_succeeded(service):
    told = []

    def full(_):
        raise sqlite3.OperationalError("database or disk is full")

    service.after_commit.append(told.append)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Unavailable, match="disk is full"):
        patch.setattr(Connection, "commit", full)
        write_together(service, ["a", "b", "c"])
    assert (told, stored(service)) == ([], [])
    write_together(service, ["d"])
    assert stored(service) == ["d"]
