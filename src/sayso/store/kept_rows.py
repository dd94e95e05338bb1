"""The rows that a write of `sayso db` keeps for its undo. No entry of the log cites them."""

from collections.abc import Collection

from sayso.store.transaction import Snapshot, Transaction


def put(transaction: Transaction, request_id: str, findings: str, rows: str) -> None:
    transaction.write(
        "INSERT INTO kept_rows (request_id, made_at, findings, body) VALUES (:id, :now, :findings, :body)",
        id=request_id,
        now=transaction.now,
        findings=findings,
        body=rows.encode(),
    )


def summary(snapshot: Snapshot, request_id: str, since: float) -> tuple[float, str] | None:
    """When they were kept, and the digest of what rules are told of their undo."""
    sql = "SELECT made_at, findings FROM kept_rows WHERE request_id = :id AND made_at > :since"
    return snapshot.first(sql, id=request_id, since=since)


def body(snapshot: Snapshot, request_id: str) -> str | None:
    found: bytes | None = snapshot.value("SELECT body FROM kept_rows WHERE request_id = :id", id=request_id)
    return found.decode() if found else None


def older_than(snapshot: Snapshot, time: float) -> list[str]:
    return snapshot.column("SELECT request_id FROM kept_rows WHERE made_at < :time", time=time)


def remove(transaction: Transaction, request_ids: Collection[str]) -> None:
    transaction.write("DELETE FROM kept_rows WHERE request_id IN :ids", ids=request_ids)
