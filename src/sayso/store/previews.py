"""Previews that retention has yet to remove, and drafts: edits that people are looking at."""

from collections.abc import Collection
from typing import NamedTuple

from sayso.store.requests import IS_OPEN
from sayso.store.sql import insert
from sayso.store.transaction import Snapshot, Transaction


class Draft(NamedTuple):
    request_id: str
    person: str
    stamp: str
    arguments: str
    """A digest of content."""
    looks: bytes
    """The reads for its preview."""
    preview: bytes | None


def add(transaction: Transaction, digest: str, request_id: str, baseline: bytes | None) -> None:
    sql = (
        "INSERT INTO previews (digest, request_id, made_at, baseline) VALUES (:digest, :id, :now, :baseline)"
    )
    transaction.write(sql, digest=digest, id=request_id, now=transaction.now, baseline=baseline)


def baseline(snapshot: Snapshot, digest: str) -> bytes | None:
    text: bytes | None = snapshot.value("SELECT baseline FROM previews WHERE digest = :digest", digest=digest)
    return text


def set_baseline(transaction: Transaction, digest: str, baseline: bytes) -> None:
    transaction.write(
        "UPDATE previews SET baseline = :baseline WHERE digest = :digest", digest=digest, baseline=baseline
    )


def of_ended_requests(snapshot: Snapshot, before: float, limit: int) -> list[tuple[str, str, str | None]]:
    """The digest of each, the id of its request, and the digest of that request's facts."""
    sql = "SELECT p.digest, r.id, r.preview_facts FROM previews p JOIN requests r ON r.id = p.request_id"
    return snapshot.all(
        f"{sql} WHERE p.made_at < :before AND NOT {IS_OPEN} LIMIT :limit", before=before, limit=limit
    )


def remove(transaction: Transaction, digests: Collection[str]) -> None:
    transaction.write("DELETE FROM previews WHERE digest IN :digests", digests=digests)


def drafts(snapshot: Snapshot, request_id: str) -> list[Draft]:
    sql = f"SELECT {', '.join(Draft._fields)} FROM drafts WHERE request_id = :id ORDER BY stamp"
    return list(map(Draft._make, snapshot.all(sql, id=request_id)))


def put_draft(transaction: Transaction, draft: Draft) -> None:
    """In place of the person's earlier one."""
    transaction.write(
        "DELETE FROM drafts WHERE request_id = :request_id AND person = :person", **draft._asdict()
    )
    transaction.write(insert("drafts", Draft._fields), **draft._asdict())
