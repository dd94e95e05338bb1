"""What budgets and grants have spent: a locked row with a running total, so that a full budget is no slower.

A share counts while it is inside the account's window. Moving the window reads only the shares that cross its edge.
"""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from sayso.core.request import Share
from sayso.store.transaction import Snapshot, Transaction

_NEVER = 1e300
_LOCK = (
    "INSERT INTO accounts (name, total, since) VALUES (:name, '0', :since) "
    "ON CONFLICT (name) DO UPDATE SET total = accounts.total RETURNING total, since"
)


class _Account(NamedTuple):
    total: Decimal = Decimal(0)
    since: float = _NEVER


def spent(snapshot: Snapshot, name: str, since: float = 0) -> Decimal:
    """For showing. It takes no lock."""
    row = snapshot.first("SELECT total, since FROM accounts WHERE name = :name", name=name)
    return _moved(snapshot, name, _Account(Decimal(row[0]), row[1]) if row else _Account(), since).total


def spent_by_others(
    transaction: Transaction, windows: Mapping[str, float], own: Sequence[Share]
) -> dict[str, Decimal]:
    """Locks these accounts, and those that `own` came from, until the commit."""
    found = {}
    for name in sorted({*windows, *(share.account for share in own)}):
        account = _locked(transaction, name)
        if name in windows:
            is_first_sum = account.since == _NEVER
            transaction.rows["account", name] = account = _moved(transaction, name, account, windows[name])
            if is_first_sum:  # It can be long, so it is kept even if nothing is taken.
                _save(transaction, name, account)
            found[name] = account.total - _counted(name, account, own)
    return found


def exchange(transaction: Transaction, request_id: str, old: Sequence[Share], new: Sequence[Share]) -> None:
    """Give a request `new` shares in place of its `old` ones."""
    accounts = {
        name: _locked(transaction, name) for name in sorted({share.account for share in (*old, *new)})
    }
    for name, account in accounts.items():
        total = account.total - _counted(name, account, old) + _counted(name, account, new)
        _save(transaction, name, account._replace(total=total))
    if dropped := {share.account for share in old} - {share.account for share in new}:
        transaction.write(
            "DELETE FROM shares WHERE request_id = :id AND account IN :names", id=request_id, names=dropped
        )
    for share in new:
        transaction.write(
            "INSERT INTO shares (request_id, account, amount, taken_at) VALUES (:id, :name, :amount, :time) "
            "ON CONFLICT (request_id, account) DO UPDATE SET amount = excluded.amount, taken_at = excluded.taken_at",
            id=request_id,
            name=share.account,
            amount=str(share.amount),
            time=share.taken_at,
        )


def _save(transaction: Transaction, name: str, account: _Account) -> None:
    transaction.rows["account", name] = account
    sql = "UPDATE accounts SET total = :total, since = :since WHERE name = :name"
    transaction.write(sql, name=name, total=str(account.total), since=account.since)


def are_locked(transaction: Transaction) -> bool:
    return any(isinstance(row, _Account) for row in transaction.rows.values())


def _locked(transaction: Transaction, name: str) -> _Account:
    if ("account", name) not in transaction.rows:
        ((total, since),) = transaction.all(_LOCK, name=name, since=_NEVER)
        transaction.rows["account", name] = _Account(Decimal(total), since)
    account: _Account = transaction.rows["account", name]
    return account


def _counted(name: str, account: _Account, shares: Sequence[Share]) -> Decimal:
    return sum(
        (each.amount for each in shares if each.account == name and each.taken_at > account.since), Decimal(0)
    )


def _moved(snapshot: Snapshot, name: str, account: _Account, since: float) -> _Account:
    if since == account.since:
        return account
    start, end = sorted((since, account.since))
    sql = "SELECT amount FROM shares WHERE account = :name AND taken_at > :start AND taken_at <= :end"
    crossing = sum(
        map(Decimal, snapshot.column(sql, name=name, start=float(start), end=float(end))), Decimal(0)
    )
    return _Account(account.total + crossing if since < account.since else account.total - crossing, since)
