"""Removing content from beside the log. Each removal is itself an entry, so the log still verifies."""

from collections.abc import Collection, Iterable
from itertools import takewhile
from typing import Unpack

from sayso.audit.contents import expires
from sayso.core import jsontext, lifecycle, roles
from sayso.core.errors import Conflict, NotFound
from sayso.core.events import Details
from sayso.core.request import Request
from sayso.core.roles import Actor, Permission
from sayso.service.context import Service
from sayso.service.requests import records
from sayso.store import (
    contents,
    grants,
    kept_rows,
    log,
    people,
    previews,
    request_queries,
    search_index,
    sequencer,
)
from sayso.store.database import Locks
from sayso.store.transaction import Snapshot, Transaction

_BATCH = 5000


def erase_request(service: Service, person: Actor, request_id: str) -> int:
    """All content of a request, and of those that share its arguments. Returns how many pieces went."""
    service.require(person, Permission.MANAGE)
    with service.change(Locks(controls=True)) as transaction:  # so that nobody makes another copy meanwhile
        request = records.get(transaction, request_id)
        sharing = _with_its_copies(transaction, request)
        for each in sharing.values():
            if each.status in lifecycle.TRANSITIONS:
                raise Conflict(f"Request {each.id} is {each.status}. Withdraw or settle it first.")
        for grant in grants.live(transaction, transaction.now):
            if grant.request_id in sharing:
                raise Conflict(f"Grant {grant.id} rests on this request's arguments. Revoke it first.")
        sequencer.drain(transaction)
        digests = _cited(log.find(transaction, requests=sharing))
        for each in sharing.values():
            own = (each.original_arguments, each.arguments, each.input, each.comment, each.result)
            digests += filter(
                None,
                (*own, each.preview.reads, each.preview.shown, each.preview.facts, each.preview.approved),
            )
            # These digests have no salt, so short arguments could be guessed from them.
            records.touch(
                transaction,
                each,
                each._replace(fingerprint=each.id, first_round=each.id, likeness=each.id, question=None),
            )
        kept_rows.remove(transaction, sharing)
        search_index.forget(transaction, sharing)
        return _erase(transaction, person.name, digests, requests=list(sharing), request=request.id)


def _with_its_copies(snapshot: Snapshot, request: Request) -> dict[str, Request]:
    found, waiting = {request.id: request}, [request]
    while waiting:
        for other in request_queries.linked(snapshot, waiting.pop()):
            if found.setdefault(other.id, other) is other:
                waiting.append(other)
    return found


def erase_entry(service: Service, person: Actor, index: int) -> int:
    """For content that belongs to no request: a read's arguments, or someone's contact details."""
    service.require(person, Permission.MANAGE)
    with service.change(Locks(controls=True)) as transaction:
        sequencer.drain(transaction)
        found = log.find(transaction, positions=[index])
        if not found:
            raise NotFound(f"The log has no entry {index}.")
        entry = jsontext.parse(found[0].line)
        if "request" in entry:
            raise Conflict(f"Entry {index} belongs to request {entry['request']}. Erase that request.")
        if entry["event"] == "policy.changed":
            raise Conflict("A policy is not erased, since the log is verified against it.")
        if (known := people.principals(transaction).get(entry.get("principal"))) and known.removed_at:
            people.put(transaction, known._replace(email=None, slack_id=None))
        return _erase(transaction, person.name, _cited(found), entry=index)


def expire(service: Service, retention: float) -> None:
    """Results, previews, and the arguments of reads. In batches, so that nobody waits long for the store."""
    _expire_previews(service, service.clock() - retention)

    def old(snapshot: Snapshot, limit: int) -> list[log.Entry]:
        unexpired = log.find(snapshot, limit, after=log.head(snapshot).expired_through)
        return list(takewhile(lambda entry: entry.time < service.clock() - retention, unexpired))

    while not service.wakeups.closed:
        with service.read() as snapshot:
            entries = [jsontext.parse(entry.line) for entry in old(snapshot, 1) and old(snapshot, _BATCH)]
        if not entries:
            return
        digests = [
            digest
            for entry in entries
            for name, digest in entry.get("content", {}).items()
            if expires(entry, name) and name != "preview"
        ]
        with_results = {entry["request"] for entry in entries if "result" in entry.get("content", {})}
        with service.change() as transaction:
            _erase(transaction, roles.SAYSO, digests, through=entries[-1]["index"])
            if with_results:
                search_index.forget(transaction, with_results)
            log.set_expired_through(transaction, entries[-1]["index"])


def _expire_previews(service: Service, before: float) -> None:
    """An open request keeps its preview, so these are not found by their place in the log."""
    while not service.wakeups.closed:
        with service.peek() as snapshot:
            old = previews.of_ended_requests(snapshot, before, _BATCH)
        if not old:
            return
        digests, request_ids, facts = zip(*old, strict=True)
        with service.change() as transaction:
            sequencer.drain(transaction)
            made = log.find(transaction, requests=request_ids, events=["preview.made"])
            wanted = set(digests)
            last = max((entry.position for entry in made if wanted.intersection(_cited([entry]))), default=0)
            _erase(transaction, roles.SAYSO, digests, through=last)
            contents.discard(transaction, *facts)
            previews.remove(transaction, digests)


def _cited(entries: Iterable[log.Entry]) -> list[str]:
    return [digest for entry in entries for digest in jsontext.parse(entry.line).get("content", {}).values()]


def _erase(
    transaction: Transaction, actor: str, digests: Collection[str], /, **scope: Unpack[Details]
) -> int:
    count = contents.erase(transaction, digests, sequencer.next_index(transaction))
    if count:
        transaction.log("content.erased", actor, **scope | Details(count=count))
    return count
