"""What budgets and grants have left. Transactions run one at a time, so the sums are exact.

A call takes its share when it is allowed, and gives it back only if it ends without having been sent.
"""

from collections.abc import Iterable
from decimal import Decimal

import sqlalchemy as sa

from sayso.core import lifecycle
from sayso.core.call import Call
from sayso.policy.grants import Bounds
from sayso.policy.quorum import Panel
from sayso.service.people import directory
from sayso.store.tables import grants, requests, shares
from sayso.store.transaction import Row, Snapshot, Transaction

_COUNTED = (
    sa.select(shares.c.amount)
    .join(requests)
    .where(shares.c.account == sa.bindparam("account"), shares.c.taken_at > sa.bindparam("since"))
    .where(shares.c.request_id != sa.bindparam("besides"), requests.c.status.not_in(lifecycle.NEVER_RAN))
)
LIVE_GRANTS = (
    sa.select(grants)
    .where(grants.c.expires_at > sa.bindparam("now"), grants.c.revoked_by.is_(None))
    .order_by(grants.c.expires_at)
)
_SAME_TOOL = ("agent", "server", "server_fingerprint", "tool", "definition")
_GRANTS_FOR = LIVE_GRANTS.where(*(grants.c[name] == sa.bindparam(name) for name in _SAME_TOOL))
_GIVE_BACK = shares.delete().where(shares.c.request_id == sa.bindparam("authority"))


def budget_account(rule: str) -> str:
    return f"budget:{rule}"


def grant_account(grant_id: str) -> str:
    return f"grant:{grant_id}"


def same_tool(request: Row) -> dict[str, str]:
    return {name: getattr(request, name) for name in _SAME_TOOL}


def used(snapshot: Snapshot, account: str, since: float = 0, besides: str = "") -> Decimal:
    taken = snapshot.all(_COUNTED, account=account, since=since, besides=besides)
    return sum((Decimal(share.amount) for share in taken), Decimal(0))


def take(transaction: Transaction, request: Row, amounts: Iterable[tuple[str, Decimal]]) -> None:
    """Make these the request's shares, in place of any that it had."""
    transaction.execute(_GIVE_BACK, {"authority": request.authority})
    for account, amount in amounts:
        share = {
            "request_id": request.authority,
            "account": account,
            "amount": str(amount),
            "taken_at": transaction.now,
        }
        transaction.execute(shares.insert(), share)


def bounds_of(snapshot: Snapshot, grant: Row) -> Bounds:
    return Bounds(*snapshot.json_content(grant.bounds))


def giver_of(snapshot: Snapshot, grant_id: str) -> str:
    return str(snapshot.value(sa.select(grants.c.granted_by).where(grants.c.id == grant_id)))


def grant_for(transaction: Transaction, request: Row, call: Call, panel: Panel) -> Row | None:
    """A grant stands for the vote of the person who gave it, so it is enough only where that vote would be."""
    for grant in transaction.all(_GRANTS_FOR, now=transaction.now, **same_tool(request)):
        giver = {grant.granted_by: directory.groups_of(transaction, grant.granted_by)}
        if not panel.is_met(giver) or not bounds_of(transaction, grant).admit(call):
            continue
        if (
            grant.uses is None
            or used(transaction, grant_account(grant.id), besides=request.authority) < grant.uses
        ):
            return grant
    return None
