"""Recorded calls, for trying a draft policy on."""

import sqlalchemy as sa

from sayso.core import jsontext, limits
from sayso.core.jsontext import Object
from sayso.core.roles import Actor, Permission
from sayso.core.verdict import Action
from sayso.service.context import Service
from sayso.service.controls import verdicts
from sayso.store.tables import entries

_PAGE = 1000


def recorded_calls(service: Service, person: Actor, after: int) -> Object:
    """The calls among the entries that follow the index `after`. `next` is null at the end of the log."""
    service.require(person, Permission.AUDIT)
    service.unlogged.flush_if_possible()
    query = sa.select(entries).where(entries.c.position > after).order_by(entries.c.position).limit(_PAGE)
    calls, definitions, size, last = [], {}, 0, None
    with service.read() as snapshot:
        for row in snapshot.all(query):
            if size > limits.ARGUMENTS_BYTES:
                break
            entry, last = jsontext.parse(row.line), row.position
            if entry["event"] not in ("read.passed", "request.created") or "continues" in entry:
                continue
            pin = verdicts.pin_of(snapshot, entry["agent"], entry["server"], entry["tool"])
            arguments = snapshot.content(entry["content"]["arguments"])
            if pin is None or arguments is None:  # an approval has no tool
                continue
            size += len(arguments)
            digest = entry.get("definition", pin.definition)
            if digest not in definitions:
                definitions[digest] = snapshot.definition(digest)
            is_current = "request" in entry and digest == pin.definition
            calls.append(
                {
                    **{key: entry.get(key) for key in ("time", "request", "agent", "server", "tool")},
                    "arguments": jsontext.parse(arguments),
                    "definition": digest,
                    "is_read": pin.is_read,
                    "change": pin.change if is_current else None,
                    "is_altered": is_current and verdicts.standing_of(pin, digest).is_altered,
                    "known_as": verdicts.known_as(pin),
                    "verdict": entry.get("verdict", Action.ALLOW),
                    "quorum": entry.get("quorum", {}),
                }
            )
    return {"calls": calls, "definitions": definitions, "next": last}
