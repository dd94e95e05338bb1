"""The row of the controls, and the texts of policies."""

from typing import Any

from sayso.store.sql import assignments
from sayso.store.transaction import Snapshot, Transaction


def update(transaction: Transaction, **fields: Any) -> None:
    transaction.set_controls(transaction.controls._replace(**fields))
    transaction.write(f"UPDATE controls SET {assignments(fields)}", **fields)


def policy_text(snapshot: Snapshot, version: str) -> str:
    return str(snapshot.value("SELECT text FROM policies WHERE version = :version", version=version).decode())


def keep_policy(transaction: Transaction, version: str, text: str) -> None:
    sql = "INSERT INTO policies (version, text) VALUES (:version, :text) ON CONFLICT DO NOTHING"
    transaction.write(sql, version=version, text=text.encode())


def is_governed(snapshot: Snapshot) -> bool:
    return snapshot.cached("is_governed", lambda: bool(snapshot.value("SELECT is_governed FROM controls")))


def set_governed(transaction: Transaction, is_governed: bool) -> None:
    assert transaction.is_exclusive
    transaction.write("UPDATE controls SET is_governed = :is_governed", is_governed=is_governed)
