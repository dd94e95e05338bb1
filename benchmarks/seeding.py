"""Fills a store in bulk: one request goes through the real use cases, and the rest are made in its image."""

from contextlib import closing

import sqlalchemy as sa
from harness import submission

from sayso.core import jsontext
from sayso.core.call import Call, Server, digest_of
from sayso.core.roles import PERMISSIONS, Actor, Role
from sayso.policy.likeness import likeness
from sayso.service import records
from sayso.service.context import Service
from sayso.service.controls import policy_changes
from sayso.service.log import reads
from sayso.service.requests import claims, submissions, voting
from sayso.service.requests import relays as presence
from sayso.store.tables import entries, relays, requests, votes, waiters

AGENT, APPROVER = Actor("coder", PERMISSIONS[Role.AGENT]), Actor("owner", PERMISSIONS[Role.ADMIN])
FILES = Server("files", "fingerprint", "files")
RESULT = '{"content":[{"type":"text","text":"Written."}]}'
BATCH = 500


def success(waiter):
    return {"status": "succeeded", "result": RESULT, "question": None, "reason": None, "answered": [waiter]}


def finish_request(service, waiter):
    request_id = submissions.submit(service, AGENT, "relay", submission(waiter, path=waiter))["id"]
    voting.approve(service, APPROVER, request_id)
    assert claims.claim(service, AGENT, "relay", request_id, digest_of(None))["claim"]
    claims.report(service, AGENT, "relay", request_id, success(waiter))
    return request_id


def open_store(home):
    home.prepare()
    service = Service(home, "http://127.0.0.1:1")
    policy_changes.start(service)
    presence.open_relay(service, AGENT, "relay", FILES)
    return service


def seed(home, count):
    """`count` finished requests, each from a relay of its own as with `guard()`, and ten entries for each.

    Returns the id of one more, the first.
    """
    with closing(open_store(home)) as service:
        request_id = finish_request(service, "first")
        with service.read() as snapshot:
            rows = {
                table: snapshot.first(sa.select(table))._asdict()
                for table in (relays, requests, waiters, votes)
            }
            lines = snapshot.all(sa.select(entries.c.line).where(entries.c.request_id == request_id))
        story = [jsontext.parse(row.line) for row in lines]
        for first in range(0, count, BATCH):
            with service.change() as transaction:
                _add_batch(transaction, rows, story, range(first, min(first + BATCH, count)))
    return request_id


def _add_batch(transaction, rows, story, numbers):
    calls = [
        Call(AGENT.name, FILES, "write", None, {"path": f"/srv/{number}.md"}, None) for number in numbers
    ]
    kept = transaction.keep_all([jsontext.dump(call.arguments) for call in calls])
    results = transaction.keep_all([RESULT.encode()] * len(calls))
    changes = {table: [] for table in rows}
    for call, arguments, result in zip(calls, kept, results, strict=True):
        request_id, relay_id = records.new_id(), records.new_id()
        digest, fingerprint = call.digest(arguments, None), call.fingerprint()
        changes[relays].append({"id": relay_id, "presence": presence.Presence.CLOSED})
        changes[waiters].append({"relay_id": relay_id, "request_id": request_id})
        changes[votes].append({"request_id": request_id})
        changes[requests].append(
            {"id": request_id, "authority": request_id, "relay_id": relay_id, "result": result}
            | {"number": transaction.log_size, "revision": transaction.revision, "likeness": likeness(call)}
            | {"digest": digest, "fingerprint": fingerprint, "first_round": fingerprint}
            | {"arguments": arguments, "original_arguments": arguments}
        )
        cited = {"arguments": arguments, "result": result}
        for entry in story:
            facts = {name: value for name, value in entry.items() if name not in ("index", "time")}
            if "content" in facts:
                facts["content"] = {name: cited[name] for name in facts["content"]}
            transaction.log(**facts | {"request": request_id, "digest": digest})
    for table, changed in changes.items():
        transaction.execute(table.insert(), [rows[table] | each for each in changed])
    read = reads.PassedRead(transaction.now, AGENT.name, FILES.name, "read", b'{"path":"/srv/a.md"}')
    reads.log(transaction, [read] * (len(calls) * (10 - len(story))))
