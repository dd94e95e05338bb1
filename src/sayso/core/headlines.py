"""A request's effect in one line, for its card and for lists."""

import re
from typing import NamedTuple

from sayso.core import display, lifecycle
from sayso.core.jsontext import Object

_NAME_CHARS = 120


class Headline(NamedTuple):
    before: str
    name: str = ""
    """Of a file, or a command. The agent chose it, so a page sets it apart from Sayso's own words."""
    after: str = ""

    def __str__(self) -> str:
        return f"{self.before}{self.name}{self.after}"


def of_preview(preview: Object | None) -> Headline | None:
    """None unless the preview tells of a change. It may be only the start of one."""
    if not preview or preview.get("kind") == "fields" or not (summary := preview.get("summary")):
        return None
    names = [re.split(r"[/\\]", path.rstrip("/\\"))[-1] or path for path in preview.get("paths", ())]
    shown = display.shortened(" → ".join(dict.fromkeys(names)), _NAME_CHARS)
    if len(names) > 1:
        return Headline("Moves ", shown, f"{' to another folder' * (names[0] == names[1])}. {summary}")
    before, found, after = summary.partition("the file")
    return Headline(before, shown, after) if found and shown else Headline(summary)


def of_card(card: Object) -> Headline | None:
    """Once a call has run, no headline claims an effect that was not seen."""
    has_run = card["status"] not in (*lifecycle.OPEN, *lifecycle.NEVER_RAN)
    if has_run and card["effect"] != "seen" and card["kind"] != "change":
        return of_call(card["arguments"], card["context"], None, None)
    return of_call(
        card["arguments"], card["context"], None if card["undoes"] else card["sql"], card["preview"]
    )


def of_call(
    arguments: Object, context: Object | None, sql: Object | None, preview: Object | None
) -> Headline | None:
    """What was measured, or else what the text of a command or of SQL says."""
    if measured := of_preview(preview):
        return measured
    if (
        context
        and context["kind"] in ("shell", "script")
        and isinstance(command := arguments.get("command"), str)
    ):
        is_whole = len(command) <= _NAME_CHARS and "\n" not in command
        return Headline("Runs ", command) if is_whole else Headline("Runs the commands below.")
    if sql and sql.get("kinds"):
        return Headline(sql["summary"][0] if len(sql["summary"]) == 1 else "Runs several statements of SQL.")
    return None


def tells_the_preview(card: Object) -> bool:
    return of_card(card) == of_preview(card["preview"]) is not None


def is_drastic(card: Object) -> bool:
    sql = card["sql"] or {}
    return bool(sql.get("lacks_where") or {"drop", "truncate"} & set(sql.get("kinds", ())))


def sql_notes(card: Object) -> list[str]:
    """What the text of SQL says beyond the headline."""
    sentences = card["sql"]["summary"] if card["sql"] and not card["undoes"] else []
    is_told = len(sentences) == 1 and "kinds" in card["sql"] and not is_drastic(card) and of_card(card)
    return [] if is_told else sentences


def caveat(card: Object) -> str:
    return "Not done: " if card["status"] in lifecycle.NEVER_RAN else ""


def subject(card: Object) -> str:
    """The paths or the command behind a headline, which names only a part of it."""
    preview = card["preview"] or {}
    if preview.get("kind") == "command":
        return display.shortened(card["arguments"].get("command", ""), 300)
    return " → ".join(preview.get("paths", ()))
