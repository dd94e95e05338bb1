import hashlib
import json

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy.dialects import postgresql

from sayso.core import limits
from sayso.core.call import digest_of
from sayso.core.errors import LimitReached
from sayso.core.lifecycle import TRANSITIONS, Status
from sayso.decision.change import move
from sayso.service.requests import claims, records, submissions, voting
from sayso.store import migrations, request_queries, requests, tables
from sayso.store.database import Database
from tests.service.conftest import ADMIN, AGENT, rows, submit

SUCCESS = {"status": "succeeded", "result": '{"result":{}}', "reason": None, "question": None, "answered": []}


def events(service):
    return [json.loads(entry.line)["event"] for entry in rows(service, tables.entries)][
        1:
    ]  # after the policy


def test_the_migrations_make_the_declared_schema(service):
    with service.database.exporting() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []
    scripts = ScriptDirectory(migrations.__path__[0]).walk_revisions()
    assert tuple(script.revision for script in scripts)[::-1] == migrations.REVISIONS


def test_arguments_and_entries_are_bytes_on_postgresql_too():
    for column in (tables.contents.c.body, tables.entries.c.line, tables.definitions.c.body):
        assert column.type.compile(postgresql.dialect()) == "BYTEA"


def test_commits_reach_the_disk(service):
    with service.read() as snapshot:
        if service.database.is_shared:
            assert snapshot.value("SHOW synchronous_commit") == "on"
        else:
            assert snapshot.value("PRAGMA synchronous") == 2


def test_entries_are_gapless_ascii_lines_that_hold_only_salted_digests(service):
    request_id = submit(service, "w", "écrire\u2028", secret="hunter2")["id"]
    voting.approve(service, ADMIN, request_id, arguments={"secret": "hunter3"}, comment="hunter4")
    claims.claim(service, AGENT, "relay", request_id, digest_of(None))
    claims.report(service, AGENT, "relay", request_id, {**SUCCESS, "result": '{"result":"hunter5"}'})

    lines = [entry.line for entry in rows(service, tables.entries)]
    entries = [json.loads(line) for line in lines]
    assert [entry["index"] for entry in entries] == list(range(7))
    assert all(line.isascii() and b"\n" not in line and b"hunter" not in line for line in lines)

    kept = {
        hashlib.sha256(row.salt + row.body).hexdigest(): row.body for row in rows(service, tables.contents)
    }
    cited = [kept[digest] for entry in entries for digest in entry.get("content", {}).values()]
    assert cited == [
        b'""',
        b'{"secret":"hunter2"}',
        b'{"secret":"hunter3"}',
        b'"hunter4"',
        b'{"result":"hunter5"}',
    ]


def test_an_approvals_digest_can_be_worked_out_from_the_entries_alone(service):
    voting.approve(service, ADMIN, submit(service, "w", n=1)["id"], arguments={"n": 2})
    _, created, edited, _, approved = (json.loads(entry.line) for entry in rows(service, tables.entries))
    facts = {key: created[key] for key in ("agent", "server", "server_fingerprint", "tool", "definition")}
    text = json.dumps(
        {**facts, "arguments": edited["content"]["arguments"], "input": None},
        sort_keys=True,
        separators=(",", ":"),
    )
    assert approved["digest"] == hashlib.sha256(text.encode()).hexdigest() != created["digest"]


def test_a_change_and_its_entry_stand_or_fall_together(service):
    request_id = submit(service, "w")["id"]
    with pytest.raises(ZeroDivisionError), service.change() as transaction:
        request = records.get(transaction, request_id)
        records.save(transaction, request, move(request, Status.APPROVED, "ada", 0))
        transaction.flush()
        raise ZeroDivisionError
    assert [request.status for request in rows(service, tables.requests)] == ["pending"]
    assert events(service) == ["request.created"]


def test_every_operation_can_be_repeated_after_a_lost_answer(service):
    request_id = submit(service, "w")["id"]
    assert submit(service, "w")["id"] == request_id
    voting.approve(service, ADMIN, request_id)
    for _ in range(2):
        assert claims.claim(service, AGENT, "relay", request_id, digest_of(None))["claim"]["tool"] == "write"
    for _ in range(2):
        claims.report(service, AGENT, "relay", request_id, SUCCESS)
        submissions.log_reads(service, AGENT, "relay", 1, [{"time": 0, "tool": "read", "arguments": "{}"}])

    assert claims.claim(service, AGENT, "relay", request_id, digest_of(None))["claim"] is None
    assert events(service) == [
        *("request.created", "request.voted", "request.approved", "request.running", "request.succeeded"),
        "read.passed",
    ]


def test_the_database_refuses_a_change_of_a_request_that_has_changed_since_it_was_loaded(service):
    request_id = submit(service, "w")["id"]
    with service.read() as snapshot:
        as_seen = records.get(snapshot, request_id)
    voting.reject(service, ADMIN, request_id)
    with pytest.raises(Exception, match="revision"), service.change() as transaction:
        records.save(transaction, as_seen, move(as_seen, Status.APPROVED, "ada", 0))
    assert [request.status for request in rows(service, tables.requests)] == ["rejected"]


def test_the_database_refuses_a_second_claim(service):
    voting.approve(service, ADMIN, request_id := submit(service, "w")["id"])
    claims.claim(service, AGENT, "relay", request_id, digest_of(None))
    with pytest.raises(Exception, match="claims"), service.change() as transaction:
        running = records.get(transaction, request_id)
        requests.save(transaction, running, running._replace(claimed_by="another"))
    assert [claim.relay_id for claim in rows(service, tables.claims)] == ["relay"]


def test_no_path_leads_from_running_back_to_running():
    reachable, frontier = set(), set(TRANSITIONS[Status.RUNNING])
    while frontier:
        reachable |= frontier
        frontier = {after for status in frontier for after in TRANSITIONS.get(status, ())} - reachable
    assert reachable == {Status.SUCCEEDED, Status.FAILED, Status.UNKNOWN, Status.STALE, Status.WITHDRAWN}
    assert [source for source, targets in TRANSITIONS.items() if Status.RUNNING in targets] == [
        Status.APPROVED
    ]


def test_past_the_limit_of_pending_requests_a_new_one_is_refused_and_a_repeat_is_not(service, monkeypatch):
    monkeypatch.setattr(limits, "PENDING_PER_AGENT", 3)
    ids = [submit(service, f"w{n}", n=n)["id"] for n in range(3)]
    with pytest.raises(LimitReached, match="3 requests pending"):
        submit(service, "w3", n=3)
    assert submit(service, "w4", n=0)["id"] == ids[0]

    voting.reject(service, ADMIN, ids[1])
    assert submit(service, "w5", n=3)["status"] == "pending"


def test_the_timers_read_only_the_requests_that_are_due(tmp_path):
    database = Database(tmp_path / "sayso.db")
    database.migrate()
    with database.peek() as snapshot:
        plan = snapshot.all(f"EXPLAIN QUERY PLAN {request_queries.ALL_DUE}", now=0)
    database.close()
    searches = [step[-1] for step in plan if " r " in step[-1]]
    assert len(searches) == 4
    assert all(search.endswith("<?)") for search in searches), searches
