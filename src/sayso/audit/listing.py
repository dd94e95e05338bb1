"""Entries as rows, for people and for spreadsheets."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from sayso.core import display, jsontext
from sayso.core.errors import InvalidInput
from sayso.core.jsontext import Object

COLUMNS = ("index", "time", "event", "actor", "request", "agent", "server", "tool", "principal", "reason")
CONTENTS = ("arguments", "input", "comment", "result")

Call = Mapping[str, Object]
"""Those of `CONTENTS` that go with an entry. Each has its JSON `text`, or the entry that it was `erased_by`.

One that has a number of `bytes` is that large, and its text is only the start.
"""

_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
# A cell of Excel holds 32,767 units of UTF-16, and a character can take two.
_CELL_CHARS = 16_000
_EXCERPT_CHARS = 240


def as_csv(entries: Iterable[tuple[Object, Call]]) -> Iterator[bytes]:
    # Without the byte order mark, Excel does not read UTF-8.
    yield _row([*COLUMNS, "details", *CONTENTS]).encode("utf-8-sig")
    for entry, call in entries:
        rest = {key: value for key, value in entry.items() if key not in ("v", *COLUMNS)}
        cells = [_inert(str(entry.get(key, ""))) for key in COLUMNS]
        texts = [_whole(name, call[name]) if name in call else "" for name in CONTENTS]
        yield _row([*cells, display.json_text(rest, None), *(text[:_CELL_CHARS] for text in texts)]).encode()
        yield from _continued(entry, texts)


def _continued(entry: Object, texts: list[str]) -> Iterator[bytes]:
    """A part can begin with anything, so each has the quote that keeps it from being taken for a formula."""
    for start in range(_CELL_CHARS, max(map(len, texts)), _CELL_CHARS):
        names = {key: entry.get(key, "") for key in ("index", "time", "request")} | {"event": "continued"}
        parts = (text[start : start + _CELL_CHARS] for text in texts)
        cells = [
            *(str(names.get(key, "")) for key in COLUMNS),
            "{}",
            *(part and f"'{part}" for part in parts),
        ]
        yield _row(cells).encode()


def _whole(name: str, content: Object) -> str:
    if "erased_by" in content:
        return f"(erased by entry {content['erased_by']})"
    try:
        value = jsontext.parse_foreign(content["text"].encode())
    except InvalidInput:
        return _inert(content["text"])
    if name == "comment":
        return _inert(str(value))
    text = display.json_text(value, None)
    return "'" * bool(_FORMULA.match(text)) + text


def _inert(cell: str) -> str:
    return "'" * bool(_FORMULA.match(cell)) + display.visible_line(cell)


def _row(cells: list[str]) -> str:
    return ",".join('"' + cell.replace('"', '""') + '"' for cell in cells) + "\r\n"


def as_json_lines(entries: Iterable[Object]) -> Iterator[bytes]:
    return (display.json_text(entry, None).encode() + b"\n" for entry in entries)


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


def excerpts(call: Call) -> dict[str, str]:
    """A line of each content, by its name. Of an input, only what an approval's agent said is worth one."""
    found = {}
    for name, content in call.items():
        if "erased_by" in content:
            if name != "input":
                found[name] = _whole(name, content)
            continue
        value = _start(content["text"])
        if name == "input":
            if summary := jsontext.object_at(value, "brief").get("summary"):
                found["summary"] = display.shortened(str(summary), _EXCERPT_CHARS)
            continue
        if name == "result" and isinstance(value, dict):
            value = " ".join(display.result_text(value.get("result", value)).split())
        text = value if isinstance(value, str) else display.json_text(value, None)
        size = f" ({content['bytes']:,} bytes in all)" if "bytes" in content else ""
        found[name] = display.shortened(text, _EXCERPT_CHARS) + size
    return found


def _start(text: str) -> Any:
    try:
        return jsontext.parse_foreign(text.encode())
    except InvalidInput:
        return jsontext.parse_start(text.encode()) or text
