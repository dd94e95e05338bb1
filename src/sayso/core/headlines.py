"""A request's effect in one line, for its card and for lists."""

import re
from typing import NamedTuple

from sayso.core import display, lifecycle
from sayso.core.jsontext import Object


class Headline(NamedTuple):
    before: str
    name: str = ""
    """Of a file. The agent chose it, so a page sets it apart from Sayso's own words."""
    after: str = ""

    def __str__(self) -> str:
        return f"{self.before}{self.name}{self.after}"


def of_preview(tool: str, preview: Object | None) -> Headline | None:
    """None unless the preview tells of a change. It may be only the start of one."""
    if not preview or preview.get("kind") == "fields" or not (summary := preview.get("summary")):
        return None
    if not (path := preview.get("path")):
        return Headline(summary)
    name = display.shortened(re.split(r"[/\\]", path.rstrip("/\\"))[-1] or path, 80)
    if tool == "move_file":
        return Headline("Moves to ", name, f". {summary}")
    before, found, after = summary.partition("the file")
    return Headline(before, name, after) if found else Headline(summary)


def of_card(card: Object) -> Headline | None:
    """What was measured, or else what the text of SQL says."""
    sql = card["sql"] or {}
    if (measured := of_preview(card["tool"], card["preview"])) or not sql.get("kinds") or card["undoes"]:
        return measured
    return Headline(sql["summary"][0] if len(sql["summary"]) == 1 else "Runs several statements of SQL.")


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


def subject(card: Object) -> str | None:
    """The whole path or the command behind a headline, which names only a part of it."""
    preview = card["preview"] or {}
    whole = card["arguments"].get("command") if preview.get("kind") == "command" else preview.get("path")
    return display.shortened(whole, 300) if whole else None
