"""Counts of calls over a period, and the requests that people decided in it."""

from sayso.core.request import Request
from sayso.store.request_lists import Audiences, is_seen
from sayso.store.requests import where
from sayso.store.transaction import Snapshot

# An undo and a change are a person's own, and a round that an earlier one covers is no second call.
_CALLS = "r.created_at >= :since AND r.created_at < :until AND r.kind IN ('call', 'approval') AND r.authority = r.id"
_WAS_CLEARED = "(r.turn IS NOT NULL OR r.status IN ('released', 'succeeded', 'failed'))"
_HAS_VOTES = "(SELECT count(*) FROM votes WHERE request_id = r.id) > 0"
# By the policy or a grant as the call came, or once its preview was in, and so before anyone could be asked.
# A call that is older than its grant had been held.
_WAS_RULED_AT_ONCE = """EXISTS (
    SELECT 1 FROM entries e WHERE e.request_id = r.id AND e.event IN ('request.approved', 'request.denied')
    AND e.time <= coalesce(r.preview_due, r.created_at)
) AND NOT EXISTS (
    SELECT 1 FROM grants g JOIN entries e ON e.request_id = g.request_id
    WHERE g.id = r.grant_id AND e.event = 'grant.created' AND e.time > r.created_at
)"""
_OUTCOME = f"""
    CASE WHEN r.status IN ('pending', 'rejected') THEN r.status
    WHEN {_WAS_CLEARED} AND {_HAS_VOTES} THEN 'approved'
    WHEN {_WAS_RULED_AT_ONCE} THEN CASE WHEN r.status = 'denied' THEN 'denied' ELSE 'allowed' END
    WHEN {_WAS_CLEARED} THEN 'approved' ELSE 'unanswered' END
"""
# Withdrawing an approved call replaces the time of its approval.
_IS_DECIDED = (
    f"r.decided_at IS NOT NULL AND r.status <> 'withdrawn' AND {_OUTCOME} IN ('approved', 'rejected')"
)


def count_reads(snapshot: Snapshot, since: float, until: float) -> int:
    sql = "SELECT count(*) FROM entries WHERE event = 'read.passed' AND time >= :since AND time < :until"
    return int(snapshot.value(sql, since=since, until=until))


def count_outcomes(snapshot: Snapshot, audiences: Audiences, since: float, until: float) -> dict[str, int]:
    """By the words of `_OUTCOME`."""
    sql = f"SELECT {_OUTCOME}, count(*) FROM requests r WHERE {_CALLS} AND {is_seen(audiences)} GROUP BY 1"
    return dict(snapshot.all(sql, audiences=audiences, since=since, until=until))


def waits(snapshot: Snapshot, audiences: Audiences, since: float, until: float) -> list[float]:
    """The seconds from each request to people's decision."""
    sql = f"SELECT r.decided_at - r.created_at FROM requests r WHERE {_CALLS} AND {_IS_DECIDED}"
    return snapshot.column(f"{sql} AND {is_seen(audiences)}", audiences=audiences, since=since, until=until)


def decided_calls(
    snapshot: Snapshot, audiences: Audiences, since: float, until: float, limit: int
) -> list[Request]:
    """Newest first. An edit is a decision, whatever has followed it."""
    is_decided = f"({_IS_DECIDED} OR r.arguments <> r.original_arguments)"
    condition = f"{_CALLS} AND r.kind = 'call' AND {is_decided} AND {is_seen(audiences)}"
    sql = f"{condition} ORDER BY r.created_at DESC LIMIT :limit"
    return where(snapshot, sql, audiences=audiences, since=since, until=until, limit=limit)
