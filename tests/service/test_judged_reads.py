"""Reads that the service judged share a commit, and still none is lost, doubled or late."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from sayso.core import limits
from sayso.core.errors import Unavailable
from sayso.service.controls import tools, verdicts
from sayso.service.log import export, search
from sayso.service.log.search import Search
from tests.service.conftest import ADMIN, AGENT, submit
from tests.service.team import rules
from tests.support.peers import tool

pytestmark = pytest.mark.sqlite_only("on PostgreSQL each read has its own commit")
READ = tool("read", True)


@pytest.fixture(autouse=True)
def registered(service, monkeypatch):
    monkeypatch.setattr(limits, "READ_LAG", 3600)
    tools.register(service, AGENT, "relay", [READ], True)


def read(service, **arguments):
    assert submit(service, "r", "read", READ, **arguments) is None


def stored(service):
    with service.read() as snapshot:
        return snapshot.column(
            "SELECT event FROM entries WHERE event IN ('read.passed', 'request.created') ORDER BY position"
        )


@contextmanager
def failing(service, is_committed=False):
    write = service.database.write

    @contextmanager
    def faulty(*arguments):
        with write(*arguments) as transaction:
            yield transaction
            if not is_committed:
                raise Unavailable("It failed.")
        raise Unavailable("It failed, and was committed.")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(service.database, "write", faulty)
        yield


def test_reads_are_stored_before_the_log_is_read_a_write_is_made_or_the_service_stops(service):
    occasions = [
        lambda: search.find(service, ADMIN, Search(), 1),
        lambda: search.every(service, ADMIN, Search()),
        lambda: export.checkpoint(service, ADMIN),
        service.close,
        lambda: submit(service, "w"),
    ]
    for count, occasion in enumerate(occasions, 1):
        read(service)
        assert len(stored(service)) == count - 1
        occasion()
        assert stored(service)[:count] == ["read.passed"] * count


@pytest.mark.parametrize("is_committed", [False, True])
def test_a_failed_commit_neither_loses_nor_doubles_a_read(service, is_committed):
    read(service)
    with failing(service, is_committed):
        search.find(service, ADMIN, Search(), 1)
        read(service)
        search.find(service, ADMIN, Search(), 1)
    read(service)
    assert len(search.find(service, ADMIN, Search(status="passed"), 9)) == 3


@pytest.mark.parametrize(("limit", "value"), [("READ_LAG", -1), ("BACKLOG_BYTES", 3)])
def test_reads_stop_passing_while_the_log_cannot_catch_up(service, monkeypatch, limit, value):
    monkeypatch.setattr(limits, limit, value)
    with failing(service):
        read(service)
        with pytest.raises(Unavailable):
            read(service)
    read(service)
    assert stored(service) == ["read.passed"] * 2


def test_a_read_is_judged_again_if_the_policy_changed_meanwhile(service, monkeypatch):
    verdict_on = verdicts.verdict_on

    def slow(snapshot, call):
        monkeypatch.setattr(verdicts, "verdict_on", verdict_on)
        verdict = verdict_on(snapshot, call)
        with ThreadPoolExecutor() as pool:
            pool.submit(rules, service, "then: deny").result()
        return verdict

    monkeypatch.setattr(verdicts, "verdict_on", slow)
    assert submit(service, "r", "read", READ)["status"] == "denied"
    assert stored(service) == ["request.created"]
