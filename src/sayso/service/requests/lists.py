"""A request as a line of a list. It holds the start of the call's arguments, so that no list is slow to load."""

from sayso.core import headlines, jsontext, times
from sayso.core.jsontext import Object
from sayso.core.request import Kind
from sayso.store.request_lists import Line


def row(line: Line) -> Object:
    fields = line._asdict()
    arguments = jsontext.parse_start(line.excerpt or b"{}")
    preview = jsontext.parse_start(fields.pop("preview") or b"{}")
    if line.excerpt == b"":
        arguments = {"summary": "(erased)"}
    elif line.kind == Kind.APPROVAL:
        arguments = {"summary": jsontext.object_at(arguments, "brief").get("summary", "")}
    elif line.kind == Kind.UNDO and arguments:
        session = arguments.get("session")
        request = arguments.get("request") or next(iter(arguments.get("requests", ())), "")
        arguments = {"summary": f"of session {session}" if session else f"of request {request}"}
    elif "paths" in preview:
        arguments = {"path": " → ".join(preview["paths"])}
    headline = headlines.of_preview(preview)
    return {
        **fields,
        "created_at": times.iso(line.created_at),
        "agent_waiting": bool(line.agent_waiting),
        "excerpt": arguments,
        "headline": headline and str(headline),
    }
