"""What a search reads of a request: its names, arguments, comment and result, as the pages show them."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from sayso.core import folding, jsontext, local
from sayso.core.errors import InvalidInput
from sayso.store import contents
from sayso.store.contents import Stored
from sayso.store.history import Record
from sayso.store.transaction import Snapshot

_ESCAPES = re.compile(r'(?:\\{1,4}u[0-9a-fA-F]{4})+|\\([\\"/nrt])')


def stored_for(snapshot: Snapshot, records: Sequence[Record]) -> Mapping[str, Stored]:
    return contents.with_salts(snapshot, {digest for record in records for digest in digests_of(record)})


def digests_of(record: Record) -> list[str]:
    cited = (record.arguments, record.original_arguments, record.input, record.comment, record.result)
    return list(dict.fromkeys(filter(None, cited)))


def names_of(record: Record) -> str:
    return fold(f"{record.id} {record.agent} {record.server}.{record.tool} {record.decided_by or ''}")


def of(snapshot: Snapshot, record: Record, stored: Mapping[str, Stored]) -> Iterator[str]:
    """Folded, a part at a time, so that a large one is read only if it is needed."""
    yield names_of(record)
    for digest in digests_of(record):
        if digest in stored and stored[digest].erased_by is None:
            body = stored[digest].body or contents.body(snapshot, digest) or b""
            part = {record.result: _said_in, record.input: _shown_of_input}.get(digest)
            yield fold(_text_of(body, part))


def fold(text: str) -> str:
    """Names are stored with a symbol in place of NUL."""
    return folding.plain(text.replace("\0", "\N{SYMBOL FOR NULL}"))


def _text_of(body: bytes, part: Callable[[Any], Any] | None) -> str:
    try:
        value = jsontext.parse_foreign(body)
    except InvalidInput:
        return body.decode(errors="replace")
    text = "\n".join(_strings(part(value) if part else value))
    # A server often gives its result as a text that is JSON itself, with escapes of its own.
    decoded = (_ESCAPES.sub(_unescaped, line) for line in text.split("\n") if "\\" in line)
    return "\n".join([text, *decoded])


def _shown_of_input(given: Any) -> Any:
    """What the card shows, without Sayso's own keys."""
    if context := jsontext.object_at(given, local.CONTEXT):
        return [context.get(key, "") for key in ("cwd", "paths", "session", "mode")]
    return list(jsontext.object_at(given, "brief").values()) or given


def _said_in(reply: Any) -> Any:
    """Without the protocol's own words, which every result has, and without the bytes of pictures."""
    result = reply.get("result", reply.get("error", reply)) if isinstance(reply, dict) else reply
    if not (isinstance(result, dict) and isinstance(result.get("content"), list)):
        return result
    blocks = [
        [value for key, value in block.items() if key not in ("type", "data")]
        if isinstance(block, dict)
        else block
        for block in result["content"]
    ]
    return [blocks, list(jsontext.object_at(result, "structuredContent").values())]


def _strings(value: Any) -> Iterator[str]:
    waiting = [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, str):
            yield item
        elif isinstance(item, dict):
            yield from item
            waiting += item.values()
        elif isinstance(item, list):
            waiting += item
        else:
            yield jsontext.dump(item).decode()


def _unescaped(escapes: re.Match[str]) -> str:
    if escapes[1]:
        return " " if escapes[1].isalpha() else escapes[1]
    return bytes.fromhex(re.sub(r"[\\u]", "", escapes[0])).decode("utf-16-be", errors="replace")
