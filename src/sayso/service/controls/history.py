"""Recorded calls and grants, for trying a draft policy on."""

from sayso.core import jsontext, limits
from sayso.core.jsontext import Object
from sayso.core.roles import Actor, Permission
from sayso.core.verdict import Action
from sayso.service.context import Service
from sayso.service.controls import verdicts
from sayso.service.people import directory
from sayso.store import contents, grants, log, pins
from sayso.store.transaction import Snapshot

_PAGE = 1000
_EVENTS = ("read.passed", "request.created", "grant.created", "grant.revoked")
_COPIED = ("index", "time", "request", "agent", "server", "server_fingerprint", "tool", "requester")


def recorded_calls(service: Service, person: Actor, after: int) -> Object:
    """Those among the entries that follow the index `after`. `next` is null at the end of the log."""
    service.require(person, Permission.AUDIT)
    service.catch_up_log()
    calls, given, size, last = [], [], 0, None
    with service.read() as snapshot:
        for row in log.find(snapshot, _PAGE, after=after, events=_EVENTS):
            if size > limits.ARGUMENTS_BYTES:
                break
            entry, last = jsontext.parse(row.line), row.position
            if entry["event"].startswith("grant."):
                given.append(_grant(snapshot, entry))
                continue
            tool = pins.get(snapshot, entry["agent"], entry["server"], entry["tool"])  # An approval has none.
            if (
                tool
                and "continues" not in entry
                and (arguments := contents.body(snapshot, entry["content"]["arguments"]))
            ):
                size += len(arguments)
                input = contents.value(snapshot, entry["content"].get("input"))
                calls.append(_call(entry, tool) | {"arguments": jsontext.parse(arguments), "input": input})
        approvals = log.find(
            snapshot,
            requests=[call["request"] for call in calls if call["request"]],
            events=["request.approved"],
        )
        first_grounds = {
            entry["request"]: entry.get("grant")
            for entry in (jsontext.parse(row.line) for row in reversed(approvals))
        }
        return {
            "calls": [call | {"grant": first_grounds.get(call["request"])} for call in calls],
            "grants": given,
            "definitions": {
                digest: contents.definition(snapshot, digest)
                for digest in {call["definition"] for call in calls}
            },
            "next": last,
        }


def _call(entry: Object, tool: pins.Tool) -> Object:
    digest = entry.get("definition", tool.definition)
    is_current = "request" in entry and digest == tool.definition
    return {
        **{key: entry.get(key) for key in _COPIED},
        "definition": digest,
        "is_read": tool.is_read,
        "change": tool.change if is_current else None,
        "is_altered": is_current and verdicts.pin_of(tool, digest).is_altered,
        "is_vouched_for": verdicts.pin_of(tool, digest).is_vouched_for,
        "known_as": verdicts.known_as(tool),
        "verdict": entry.get("verdict", Action.ALLOW),
        "quorum": entry.get("quorum", {}),
    }


def _grant(snapshot: Snapshot, entry: Object) -> Object:
    (grant,) = grants.by_ids(snapshot, [entry["grant"]])
    return {
        "index": entry["index"],
        "time": entry["time"],
        "event": entry["event"],
        "grant": grant._asdict(),
        "bounds": contents.value(snapshot, grant.bounds),
        "groups": sorted(directory.everyone(snapshot).get(grant.granted_by, ())),
    }
