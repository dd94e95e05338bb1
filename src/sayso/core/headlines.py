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
    names = " → ".join(
        re.split(r"[/\\]", path.rstrip("/\\"))[-1] or path for path in preview.get("paths", ())
    )
    if len(preview.get("paths", ())) > 1:
        return Headline("Moves ", display.shortened(names, _NAME_CHARS), f". {summary}")
    before, found, after = summary.partition("the file")
    return (
        Headline(before, display.shortened(names, _NAME_CHARS), after)
        if found and names
        else Headline(summary)
    )


def of_card(card: Object) -> Headline | None:
    """What was measured, or else what the text of a command or of SQL says."""
    sql, command = card["sql"] or {}, card["arguments"].get("command")
    if measured := of_preview(card["preview"]):
        return measured
    if (card["context"] or {}).get("kind") in ("shell", "script") and isinstance(command, str):
        is_whole = len(command) <= _NAME_CHARS and "\n" not in command
        return Headline("Runs ", command) if is_whole else Headline("Runs the long command below.")
    if sql.get("kinds") and not card["undoes"]:
        return Headline(sql["summary"][0] if len(sql["summary"]) == 1 else "Runs several statements of SQL.")
    return None


def is_drastic(card: Object) -> bool:
    sql = card["sql"] or {}
    return bool(sql.get("lacks_where") or {"drop", "truncate"} & set(sql.get("kinds", ())))


def sql_notes(card: Object) -> list[str]:
    """What the text of SQL says beyond the headline."""
    sentences = card["sql"]["summary"] if card["sql"] and not card["undoes"] else []
    is_told = len(sentences) == 1 and "kinds" in card["sql"] and not is_drastic(card)
    return [] if is_told else sentences


def caveat(card: Object) -> str:
    """What stands before the headline of a request that has ended, unless its effect was seen."""
    if card["status"] in lifecycle.NEVER_RAN:
        return "Not done: "
    is_sure = card["status"] in lifecycle.OPEN or card["effect"] == "seen" or card["kind"] == "change"
    return "" if is_sure else "Expected: "


def subject(card: Object) -> str:
    """The paths or the command behind a headline, which names only a part of it."""
    preview = card["preview"] or {}
    if preview.get("kind") == "command":
        return display.shortened(card["arguments"].get("command", ""), 300)
    return " → ".join(preview.get("paths", ()))
