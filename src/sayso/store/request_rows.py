"""A `Request` as columns, and back."""

import json
from decimal import Decimal
from functools import lru_cache
from typing import Any

from sqlalchemy import Double, LargeBinary

from sayso.core import jsontext
from sayso.core.call import Server
from sayso.core.lifecycle import Status
from sayso.core.records import Presence
from sayso.core.request import Judgement, Kind, Preview, PreviewState, Request, Share, Vote, Waiters
from sayso.core.verdict import Action, Charge, Routing, Verdict
from sayso.store.sql import Row
from sayso.store.tables import requests

_SERVER = ("server", "server_fingerprint", "server_label")
_PREVIEW = (
    "preview_state",
    "preview_due",
    "looks",
    "preview",
    "preview_facts",
    "bound_to",
    "seen_before_edit",
)


def _collected(columns: str, source: str) -> str:
    return f"@json(coalesce((SELECT @collect(@array({columns})) FROM {source}), '[]'))"


# These fields live in other tables. They come in the same statement, and so from the same moment.
_RELATED = {
    "votes": _collected(
        "v.person, v.revision, v.is_signed, v.is_provisional", "votes v WHERE v.request_id = r.authority"
    ),
    "shares": _collected("s.account, s.amount, s.taken_at", "shares s WHERE s.request_id = r.authority"),
    "audience": _collected("a.member", "audiences a WHERE a.request_id = r.id"),
    "waiters": _collected(
        "w.relay_id, w.answered, w.is_superseded, (SELECT presence FROM relays WHERE id = w.relay_id)",
        "waiters w WHERE w.request_id = r.id",
    ),
    "claimed_by": "(SELECT relay_id FROM claims WHERE request_id = r.id)",
    "is_relay_gone": "(SELECT presence FROM relays WHERE id = r.relay_id)",
    "unknown_twin": "(SELECT u.id FROM requests u WHERE u.likeness = r.likeness AND u.status = 'unknown' LIMIT 1)",
}
_COLUMNS = [name for name in (*Request._fields, *_SERVER[1:], *_PREVIEW) if name not in _RELATED]
# Python's sqlite3 lets other threads run for each column that it reads, so all that JSON keeps exact come as one.
_APART = [name for name in _COLUMNS if isinstance(requests.c[name].type, Double | LargeBinary)]
_PACKED = {name: f"r.{name}" for name in _COLUMNS if name not in _APART} | _RELATED
SELECTED = ", ".join(
    [f"CAST(@array({', '.join(_PACKED.values())}) AS text)", *(f"r.{name}" for name in _APART)]
)
"""From `requests r`."""


def request_of(row: Row) -> Request:
    fields: dict[str, Any] = dict(zip((*_PACKED, *_APART), (*json.loads(row[0]), *row[1:]), strict=True))
    state, *preview = map(fields.pop, _PREVIEW)
    waiters = fields["waiters"]
    fields |= {
        "kind": Kind(fields["kind"]),
        "status": Status(fields["status"]),
        "server": Server(*map(fields.pop, _SERVER)),
        "preview": Preview(state and PreviewState(state), *preview),
        "rules": tuple(json.loads(fields["rules"])),
        "quorum": json.loads(fields["quorum"]),
        "routing": Routing.of(fields["routing"] and json.loads(fields["routing"])),
        "needs_a_person": bool(fields["needs_a_person"]),
        "judgement": fields["judgement"] and _judgement_of(fields["judgement"]),
        "question": fields["question"] and jsontext.parse(fields["question"]),
        "votes": tuple(
            Vote(person, order, *map(bool, marks))
            for person, order, *marks in sorted(fields["votes"], key=lambda vote: vote[1])
        ),
        "shares": tuple(
            sorted(Share(name, Decimal(amount), time) for name, amount, time in fields["shares"])
        ),
        "audience": frozenset(member for (member,) in fields["audience"]),
        "is_relay_gone": fields["is_relay_gone"] not in (Presence.HERE, Presence.DOUBTED),
        "waiters": Waiters(
            frozenset(relay for relay, answered, _, _ in waiters if not answered),
            sum(not answered for _, answered, _, _ in waiters),
            any(presence == Presence.HERE and not answered for _, answered, _, presence in waiters),
            any(answered and not is_superseded for _, answered, is_superseded, _ in waiters),
        ),
    }
    return Request(**fields)


def changed_columns(before: Request | None, after: Request) -> dict[str, Any]:
    """For a new request, all that are not NULL."""
    columns: dict[str, Any] = {}
    old: Any
    new: Any
    for name, old, new in zip(Request._fields, before or [None] * len(after), after, strict=True):
        if old is new or old == new or name in _RELATED:
            continue
        if name in ("server", "preview"):
            parts = zip(_SERVER if name == "server" else _PREVIEW, old or [None] * len(new), new, strict=True)
            columns |= {column: value for column, was, value in parts if was != value}
        elif name == "judgement":
            columns[name] = new and json.dumps(new, default=str).encode()
        elif name == "routing" and new == Routing():
            columns[name] = None
        elif name in ("rules", "quorum", "routing", "question"):
            columns[name] = None if new is None else jsontext.dump(new)
        else:
            columns[name] = new
    return columns


@lru_cache(maxsize=256)
def _judgement_of(text: bytes) -> Judgement:
    version, policy, stored = json.loads(text)
    verdict = Verdict(*stored)
    charges = (
        Charge(rule, Decimal(amount), Decimal(limit), window, lifetime)
        for rule, amount, limit, window, lifetime in verdict.charges
    )
    return Judgement(
        version,
        policy,
        verdict._replace(
            action=Action(verdict.action),
            rules=tuple(verdict.rules),
            routing=Routing.of(list(verdict.routing)),
            charges=tuple(charges),
        ),
    )
