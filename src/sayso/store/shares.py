"""The shares of budgets and grants, for showing. `accounts` takes them and gives them back."""

from decimal import Decimal
from typing import NamedTuple

from sayso.core import lifecycle
from sayso.core.request import Share
from sayso.store.request_lists import Audiences, is_seen
from sayso.store.transaction import Snapshot

_MOST_SEARCHED = 1000
_IN_WINDOW = "FROM shares WHERE account = :name AND taken_at > :since"


class Use(NamedTuple):
    id: str
    """Of the request."""
    amount: Decimal
    is_reserved: bool


def reserved(snapshot: Snapshot) -> list[Share]:
    """The shares of requests that have not been sent, in all accounts."""
    sql = "SELECT s.account, s.amount, s.taken_at FROM requests r JOIN shares s ON s.request_id = r.id"
    rows = snapshot.all(f"{sql} WHERE r.status IN :unclaimed", unclaimed=lifecycle.UNCLAIMED)
    return [Share(account, Decimal(amount), taken_at) for account, amount, taken_at in rows]


def count(snapshot: Snapshot, name: str, since: float) -> int:
    return int(snapshot.value(f"SELECT count(*) {_IN_WINDOW}", name=name, since=float(since)))


def uses(snapshot: Snapshot, audiences: Audiences, name: str, since: float, limit: int) -> list[Use]:
    """The latest that `audiences` see, newest first. It looks only so far back, since they may see none."""
    latest = f"SELECT request_id, amount, taken_at {_IN_WINDOW} ORDER BY taken_at DESC LIMIT {_MOST_SEARCHED}"
    sql = (
        f"SELECT r.id, s.amount, r.status FROM ({latest}) AS s JOIN requests r ON r.id = s.request_id "
        f"WHERE {is_seen(audiences)} ORDER BY s.taken_at DESC, r.number DESC LIMIT :limit"
    )
    rows = snapshot.all(sql, audiences=audiences, name=name, since=float(since), limit=limit)
    return [Use(key, Decimal(amount), status in lifecycle.UNCLAIMED) for key, amount, status in rows]
