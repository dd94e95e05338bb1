"""Lists of requests for people. `audiences` are those of the person who asks, or None for one who sees all."""

from collections.abc import Collection, Set
from typing import NamedTuple

from sayso.core.records import Presence
from sayso.core.request import Request
from sayso.store.requests import where
from sayso.store.transaction import Snapshot

Audiences = Set[str] | None

SHOWN_STATUS = "CASE WHEN r.kind = 'approval' AND r.status = 'released' THEN 'approved' ELSE r.status END"
IS_AWAITED = (
    "EXISTS (SELECT 1 FROM waiters w JOIN relays y ON y.id = w.relay_id "
    f"WHERE w.request_id = r.id AND NOT w.answered AND y.presence = '{Presence.HERE}')"
)
_EXCERPT_BYTES, _PREVIEW_BYTES = 400, 2000
LINES = f"""
    SELECT r.id, r.number, r.kind, {SHOWN_STATUS}, r.agent, r.server, r.tool, r.created_at, r.decided_by,
        r.digest, r.session, r.status IN ('pending', 'approved', 'running') AND {IS_AWAITED},
        (SELECT substr(body, 1, {_EXCERPT_BYTES}) FROM contents
         WHERE digest = CASE WHEN r.kind = 'approval' THEN r.input ELSE r.arguments END),
        (SELECT substr(body, 1, {_PREVIEW_BYTES}) FROM contents WHERE digest = r.preview)
    FROM requests r
"""


class Line(NamedTuple):
    id: str
    number: int
    kind: str
    status: str
    agent: str
    server: str
    tool: str
    created_at: float
    decided_by: str | None
    digest: str
    session: str | None
    agent_waiting: bool
    excerpt: bytes | None
    """The start of a call's arguments, or of an approval's brief."""
    preview: bytes | None
    """Its start, which has the summary."""


def is_seen(audiences: Audiences, request_id: str = "r.id") -> str:
    if audiences is None:
        return "true"
    return f"EXISTS (SELECT 1 FROM audiences WHERE request_id = {request_id} AND member IN :audiences)"


def page(
    snapshot: Snapshot, audiences: Audiences, statuses: Collection[str], after: int, limit: int, **equal: str
) -> list[Request]:
    """Oldest first. `equal` names columns."""
    conditions = [is_seen(audiences), "r.number > :after", *(f"r.{name} = :{name}" for name in equal)]
    conditions += ["r.status IN :statuses"] if statuses else []
    sql = f"{' AND '.join(conditions)} ORDER BY r.number LIMIT :limit"
    return where(snapshot, sql, audiences=audiences, statuses=statuses, after=after, limit=limit, **equal)


def last_number_before(snapshot: Snapshot, time: float, agent: str) -> int:
    sql = "SELECT coalesce(max(number), -1) FROM requests WHERE agent = :agent AND created_at < :time"
    return int(snapshot.value(sql, agent=agent, time=time))


def inbox_revision(snapshot: Snapshot) -> int:
    return int(snapshot.value("SELECT inbox_revision FROM head"))


def awaiting_votes(snapshot: Snapshot, audiences: Audiences) -> dict[str, str]:
    """The digest of each, oldest first."""
    sql = "SELECT r.id, r.digest FROM requests r WHERE r.status = 'pending' AND r.seen_before_edit IS NULL"
    return dict(snapshot.all(f"{sql} AND {is_seen(audiences)} ORDER BY r.number", audiences=audiences))


def has_any(snapshot: Snapshot) -> bool:
    return snapshot.first("SELECT 1 FROM requests LIMIT 1") is not None


def latest_of_tools(
    snapshot: Snapshot, audiences: Audiences, server: str, tools: Collection[str], among: int, limit: int
) -> list[Request]:
    """Newest first. No index has the tool, so it looks only `among` so many of the latest requests."""
    sql = (
        "r.id IN (SELECT id FROM requests ORDER BY number DESC LIMIT :among) AND r.kind = 'call' "
        f"AND r.server = :server AND r.tool IN :tools AND {is_seen(audiences)} ORDER BY r.number DESC LIMIT :limit"
    )
    return where(snapshot, sql, audiences=audiences, server=server, tools=tools, among=among, limit=limit)


def last_before(snapshot: Snapshot, audiences: Audiences, request: Request) -> Request | None:
    """For the very same call."""
    same = "r.first_round = :first_round AND r.fingerprint = :fingerprint AND r.number < :number"
    sql = f"{same} AND {is_seen(audiences)} ORDER BY r.number DESC LIMIT 1"
    return next(iter(where(snapshot, sql, audiences=audiences, **request._asdict())), None)


def last_sent_like(
    snapshot: Snapshot, audiences: Audiences, request: Request, since: float
) -> Request | None:
    """One whose outcome is unknown comes first, however old."""
    sql = (
        "r.likeness = :likeness AND r.number < :number AND (r.status = 'unknown' OR "
        f"r.status IN ('running', 'succeeded', 'failed') AND r.created_at > :since) AND {is_seen(audiences)} "
        "ORDER BY r.status = 'unknown' DESC, r.number DESC LIMIT 1"
    )
    return next(iter(where(snapshot, sql, audiences=audiences, since=since, **request._asdict())), None)


def depths(snapshot: Snapshot, statuses: Collection[str]) -> dict[str, tuple[int, float]]:
    """For each status, how many requests have it, and when the oldest was made."""
    sql = "SELECT status, count(*), min(created_at) FROM requests WHERE status IN :statuses GROUP BY status"
    return {status: (count, oldest) for status, count, oldest in snapshot.all(sql, statuses=statuses)}
