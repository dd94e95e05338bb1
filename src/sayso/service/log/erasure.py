"""Removing content from beside the log. Each removal is itself an entry, so the log still verifies."""

from collections.abc import Iterable
from itertools import takewhile

import sqlalchemy as sa

from sayso.audit import contents
from sayso.core import jsontext, lifecycle, roles
from sayso.core.errors import Conflict, NotFound
from sayso.core.roles import Actor, Permission
from sayso.service import allowances, records
from sayso.service.context import Service
from sayso.store import tables
from sayso.store.tables import entries, head, previews, requests
from sayso.store.transaction import Row, Transaction

_BATCH = 5000
_COLUMNS = (
    "original_arguments",
    "arguments",
    "input",
    "comment",
    "result",
    "looks",
    "preview",
    "preview_facts",
    "bound_to",
)
_stored = tables.contents.c
_ERASE = tables.contents.update().where(
    _stored.digest.in_(sa.bindparam("digests", expanding=True)), _stored.erased_by.is_(None)
)
_UNEXPIRED = (
    sa.select(*entries.c["position", "time", "line"])
    .where(entries.c.position > sa.select(head.c.expired_through).scalar_subquery())
    .order_by(entries.c.position)
)
_OLD_PREVIEWS = (
    sa.select(previews.c.digest, previews.c.position, requests.c.preview_facts)
    .join(requests)
    .where(previews.c.made_at < sa.bindparam("before"), requests.c.status.not_in(lifecycle.OPEN))
    .limit(_BATCH)
)


def erase_request(service: Service, person: Actor, request_id: str) -> int:
    """All content of a request, and of those that share its arguments. Returns how many pieces went."""
    service.require(person, Permission.MANAGE)
    with service.change() as transaction:
        request = records.get(transaction, request_id)
        sharing = _with_its_copies(transaction, request)
        ids = [each.id for each in sharing]
        for each in sharing:
            if each.status in lifecycle.TRANSITIONS:
                raise Conflict(f"Request {each.id} is {each.status}. Withdraw or settle it first.")
        live = allowances.LIVE_GRANTS.where(tables.grants.c.request_id.in_(ids))
        if grant := transaction.first(live, now=transaction.now):
            raise Conflict(f"Grant {grant.id} rests on this request's arguments. Revoke it first.")
        lines = transaction.all(sa.select(entries.c.line).where(entries.c.request_id.in_(ids)))
        digests = [
            *_cited(lines),
            *filter(None, (getattr(each, name) for each in sharing for name in _COLUMNS)),
        ]
        for each in sharing:
            # These digests have no salt, so short arguments could be guessed from them.
            records.update(
                transaction, each, fingerprint=each.id, first_round=each.id, likeness=each.id, question=None
            )
        return _erase(transaction, person.name, digests, requests=ids, request=request.id)


def _with_its_copies(transaction: Transaction, request: Row) -> list[Row]:
    """Its other rounds, and the requests that were asked again in its place or it in theirs."""
    found, waiting = {request.id: request}, [request]
    while waiting:
        each = waiting.pop()
        is_linked = (requests.c.id == (each.asked_again_as or each.id)) | (
            requests.c.asked_again_as == each.id
        )
        for other in transaction.all(
            sa.select(requests).where(is_linked | (requests.c.original_arguments == each.original_arguments))
        ):
            if found.setdefault(other.id, other) is other:
                waiting.append(other)
    return list(found.values())


def erase_entry(service: Service, person: Actor, index: int) -> int:
    """For content that belongs to no request: a read's arguments, or someone's contact details."""
    service.require(person, Permission.MANAGE)
    with service.change() as transaction:
        entry = transaction.first(sa.select(entries).where(entries.c.position == index))
        if entry is None:
            raise NotFound(f"The log has no entry {index}.")
        if entry.request_id:
            raise Conflict(f"Entry {index} belongs to request {entry.request_id}. Erase that request.")
        if entry.event == "policy.changed":
            raise Conflict("A policy is not erased, since the log is verified against it.")
        is_gone = (tables.principals.c.name == entry.principal) & tables.principals.c.removed_at.is_not(None)
        transaction.execute(tables.principals.update().where(is_gone).values(email=None, slack_id=None))
        return _erase(transaction, person.name, _cited([entry]), entry=index)


def expire(service: Service, retention: float) -> None:
    """Results, previews, and the arguments of reads. In batches, so that nobody waits long for the store."""
    _expire_previews(service, retention)
    while not service.wakeups.closed:
        with service.read() as snapshot:
            oldest = snapshot.first(_UNEXPIRED.limit(1))
        if oldest is None or oldest.time >= service.clock() - retention:
            return
        with service.change() as transaction:
            rows = transaction.all(_UNEXPIRED.limit(_BATCH))
            old = [
                jsontext.parse(row.line)
                for row in takewhile(lambda row: row.time < transaction.now - retention, rows)
            ]
            if old:
                digests = [
                    digest
                    for entry in old
                    for name, digest in entry.get("content", {}).items()
                    if contents.expires(entry, name) and name != "preview"
                ]
                _erase(transaction, roles.SAYSO, digests, through=old[-1]["index"])
                transaction.execute(head.update().values(expired_through=old[-1]["index"]))


def _expire_previews(service: Service, retention: float) -> None:
    """An open request keeps its preview, so these are not found by their place in the log."""
    while not service.wakeups.closed:
        with service.read() as snapshot:
            if not snapshot.first(_OLD_PREVIEWS, before=service.clock() - retention):
                return
        with service.change() as transaction:
            old = transaction.all(_OLD_PREVIEWS, before=transaction.now - retention)
            digests = [each.digest for each in old]
            _erase(transaction, roles.SAYSO, digests, through=max((each.position for each in old), default=0))
            transaction.discard(*(each.preview_facts for each in old))
            transaction.execute(previews.delete().where(previews.c.digest.in_(digests)))


def _cited(rows: Iterable[Row]) -> list[str]:
    return [digest for row in rows for digest in jsontext.parse(row.line).get("content", {}).values()]


def _erase(transaction: Transaction, actor: str, digests: list[str], **scope: object) -> int:
    emptied = _ERASE.values(salt=b"", body=b"", erased_by=transaction.log_size)
    count = int(transaction.execute(emptied, {"digests": digests}).rowcount)
    if count:
        transaction.log(contents.ERASED, actor, **scope, count=count)
    return count
