"""What a search reads of a request: its names, arguments, comment and result, as the pages show them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sayso.core import folding, jsontext
from sayso.core.errors import InvalidInput
from sayso.store import contents
from sayso.store.contents import Stored
from sayso.store.history import Record
from sayso.store.transaction import Snapshot

_ESCAPES = re.compile(r"(?:\\{1,4}u[0-9a-fA-F]{4})+")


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
            yield fold(_text_of(body, digest == record.result))


def fold(text: str) -> str:
    """Names are stored with a symbol in place of NUL."""
    return folding.plain(text.replace("\0", "\N{SYMBOL FOR NULL}"))


def _text_of(body: bytes, is_reply: bool) -> str:
    try:
        value = jsontext.parse_foreign(body)
    except InvalidInput:
        return body.decode(errors="replace")
    text = "\n".join(_strings(_said_in(value) if is_reply else value))
    # A server often gives its result as a text that is JSON itself, with escapes of its own.
    decoded = (_ESCAPES.sub(_unescaped, line) for line in text.split("\n") if "\\u" in line)
    return "\n".join([text, *decoded])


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
    return [blocks, {key: value for key, value in result.items() if key not in ("content", "isError")}]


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
    return bytes.fromhex(re.sub(r"[\\u]", "", escapes[0])).decode("utf-16-be", errors="replace")
