"""People's passkeys. Adding and removing one needs the controls lock."""

from typing import NamedTuple

from sayso.store.sql import insert
from sayso.store.transaction import Snapshot, Transaction


class Passkey(NamedTuple):
    id: str
    """A fingerprint of the public key."""
    person: str
    credential_id: str
    """The authenticator's name for it. This and the key are in base64url."""
    public_key: str
    site: str
    label: str
    sign_count: int
    created_at: float
    removed_at: float | None = None


_SELECT = f"SELECT {', '.join(Passkey._fields)} FROM passkeys"


def every(snapshot: Snapshot) -> list[Passkey]:
    """Oldest first, with those that were removed."""
    return list(map(Passkey._make, snapshot.all(f"{_SELECT} ORDER BY created_at, id")))


def holders(snapshot: Snapshot) -> set[str]:
    return set(snapshot.column("SELECT person FROM passkeys WHERE removed_at IS NULL"))


def of_person(snapshot: Snapshot, person: str) -> list[Passkey]:
    sql = f"{_SELECT} WHERE person = :person AND removed_at IS NULL ORDER BY created_at, id"
    return list(map(Passkey._make, snapshot.all(sql, person=person)))


def by_credential_id(snapshot: Snapshot, credential_id: str) -> Passkey | None:
    row = snapshot.first(f"{_SELECT} WHERE credential_id = :id", id=credential_id)
    return Passkey._make(row) if row else None


def add(transaction: Transaction, passkey: Passkey) -> None:
    assert transaction.is_exclusive
    transaction.write(insert("passkeys", Passkey._fields), **passkey._asdict())


def remove(transaction: Transaction, passkey: Passkey) -> None:
    assert transaction.is_exclusive
    transaction.write(
        "UPDATE passkeys SET removed_at = :now WHERE id = :id", now=transaction.now, id=passkey.id
    )


def count_use(transaction: Transaction, passkey: Passkey, count: int) -> None:
    sql = "UPDATE passkeys SET sign_count = :count WHERE id = :id AND sign_count < :count"
    transaction.write(sql, count=count, id=passkey.id)
