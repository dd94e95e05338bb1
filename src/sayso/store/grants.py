"""Grants. A change needs the controls lock."""

from collections.abc import Collection

from sayso.core.records import Grant
from sayso.store.request_lists import Audiences, is_seen
from sayso.store.sql import insert
from sayso.store.transaction import Snapshot, Transaction

_SELECT = f"SELECT {', '.join(Grant._fields)} FROM grants"


def live(snapshot: Snapshot, now: float) -> list[Grant]:
    """The one that ends first comes first."""

    def load() -> list[Grant]:
        sql = f"{_SELECT} WHERE expires_at > :now AND revoked_by IS NULL ORDER BY expires_at"
        return list(map(Grant._make, snapshot.all(sql, now=now)))

    return [grant for grant in snapshot.cached("grants", load) if grant.expires_at > now]


def seen_by(snapshot: Snapshot, audiences: Audiences, now: float) -> set[str]:
    sql = f"SELECT id FROM grants WHERE expires_at > :now AND {is_seen(audiences, 'grants.request_id')}"
    return set(snapshot.column(sql, now=now, audiences=audiences))


def latest(
    snapshot: Snapshot, audiences: Audiences, person: str, but_for: Collection[str], skip: int, limit: int
) -> list[Grant]:
    """Of those that the person gave or may see. The one that was given with the newest request comes first."""
    number = "coalesce((SELECT number FROM requests WHERE id = grants.request_id), 0)"
    sql = (
        f"{_SELECT} WHERE (granted_by = :person OR {is_seen(audiences, 'grants.request_id')}) "
        f"AND NOT (id IN :but_for) ORDER BY {number} DESC, id LIMIT :limit OFFSET :skip"
    )
    rows = snapshot.all(sql, audiences=audiences, person=person, but_for=but_for, skip=skip, limit=limit)
    return list(map(Grant._make, rows))


def by_ids(snapshot: Snapshot, ids: Collection[str]) -> list[Grant]:
    return list(map(Grant._make, snapshot.all(f"{_SELECT} WHERE id IN :ids", ids=ids)))


def add(transaction: Transaction, grant: Grant) -> None:
    assert transaction.is_exclusive
    transaction.write(insert("grants", Grant._fields), **grant._asdict())


def revoke(transaction: Transaction, grant: Grant, person: str) -> None:
    assert transaction.is_exclusive
    transaction.write("UPDATE grants SET revoked_by = :person WHERE id = :id", person=person, id=grant.id)
    transaction.log("grant.revoked", person, grant=grant.id)
