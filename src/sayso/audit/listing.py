"""Entries as rows, for people and for spreadsheets."""

import re
from collections.abc import Iterable, Iterator

from sayso.core import display
from sayso.core.jsontext import Object

COLUMNS = ("index", "time", "event", "actor", "request", "agent", "server", "tool", "principal", "reason")
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")


def as_csv(entries: Iterable[Object]) -> Iterator[bytes]:
    # Without the byte order mark, Excel does not read UTF-8.
    yield _row([*COLUMNS, "details"]).encode("utf-8-sig")
    for entry in entries:
        rest = {key: value for key, value in entry.items() if key not in ("v", *COLUMNS)}
        yield _row([*(str(entry.get(key, "")) for key in COLUMNS), display.json_text(rest, None)]).encode()


def as_json_lines(entries: Iterable[Object]) -> Iterator[bytes]:
    return (display.json_text(entry, None).encode() + b"\n" for entry in entries)


def _row(cells: list[str]) -> str:
    texts = ("'" * bool(_FORMULA.match(cell)) + display.visible_line(cell) for cell in cells)
    return ",".join('"' + text.replace('"', '""') + '"' for text in texts) + "\r\n"


def subject(entry: Object) -> str:
    """What an entry is about, in a line."""
    parts = [
        "tool" in entry and f"{entry['server']}.{entry['tool']}",
        entry.get("principal"),
        entry.get("role"),
        entry.get("attempt"),
        entry.get("channel"),
        "grant" in entry and f"grant {entry['grant']}",
        entry.get("reason"),
    ]
    return " · ".join(str(part) for part in parts if part)
