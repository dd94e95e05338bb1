"""The parts that every kind of preview shares."""

from collections.abc import Callable
from typing import Any, NamedTuple

from sayso.core import display, jsontext
from sayso.core.errors import InvalidInput
from sayso.core.gate import Look, Sight
from sayso.core.jsontext import Object


class NoPreview(Exception):
    """Its text tells the person why."""


class Measurement(NamedTuple):
    shown: Object
    """For the person: a `summary`, and a `diff`, `rows` or `fields`."""
    target: str
    """The state that an approval depends on, as lines of text. The second look must find the same."""
    facts: Object
    """`preview` in a rule's condition."""


class Reply(NamedTuple):
    text: str
    data: Any = None
    failure: str | None = None

    def require(self) -> "Reply":
        if self.failure is not None:
            raise NoPreview(self.failure)
        return self


class Plan(NamedTuple):
    kind: str
    looks: list[Look]
    read: Callable[..., Measurement]
    """Takes one `Reply` for each look."""

    def measure(self, sights: list[Sight]) -> Measurement:
        if len(sights) != len(self.looks):
            raise NoPreview("The relay did not make the reads that it was asked to.")
        return self.read(*map(_reply, sights))


def look(tool: str, arguments: Object, unless: str | None = None) -> Look:
    return Look(tool=tool, arguments=arguments, unless=unless)


def _reply(sight: Sight) -> Reply:
    try:
        reply = jsontext.parse_foreign((sight["reply"] or "").encode())
    except InvalidInput:
        return Reply("", failure=sight["failure"] or "The server's answer could not be read.")
    result = jsontext.object_at(reply, "result")
    text = display.result_text(result) if result else str(jsontext.object_at(reply, "error").get("message"))
    text = text.encode(errors="replace").decode()
    if not result or result.get("isError") or "content" not in result:
        return Reply(text, failure=f"The server answered: {display.shortened(text, 300)}")
    return Reply(text, result.get("structuredContent"))
