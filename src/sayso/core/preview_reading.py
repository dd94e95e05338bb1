"""The rules for making a preview's reads, one after another. The relay, `guard()` and the hooks share them."""

import re

from sayso.core import display, jsontext, limits
from sayso.core.protocol import PreviewRead, PreviewReply

LATE = f"The server took more than {limits.LOOK_TIME} seconds."


def next_read(reads: list[PreviewRead], replies: list[PreviewReply]) -> PreviewRead | None:
    """The first read that has no reply yet. Each one that its `unless` rules out is given a reply here."""
    for read in reads[len(replies) :]:
        if not (read["unless"] and re.search(read["unless"], _last_text(replies))):
            return read
        replies.append(failed("It was not read."))
    return None


def replied(line: bytes) -> PreviewReply:
    """`line` is a JSON-RPC response. It is empty where that was too large to take in."""
    if not 0 < len(line) <= limits.LOOK_BYTES:
        return failed("The server's answer is too large.")
    return PreviewReply(reply=line.decode(errors="replace"), failure=None)


def failed(why: str) -> PreviewReply:
    return PreviewReply(reply=None, failure=why)


def _last_text(replies: list[PreviewReply]) -> str:
    line = next((each["reply"] for each in reversed(replies) if each["reply"]), None)
    return (
        display.result_text(jsontext.object_at(jsontext.parse_foreign(line.encode()), "result"))
        if line
        else ""
    )
