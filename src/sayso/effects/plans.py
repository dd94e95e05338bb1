"""The parts that every kind of preview shares."""

import hashlib
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sayso.core import display, jsontext
from sayso.core.call import digest_of
from sayso.core.errors import InvalidInput
from sayso.core.jsontext import Object
from sayso.core.protocol import PreviewRead, PreviewReply


class NoPreview(Exception):
    """The message tells the person why."""


class Measurement(NamedTuple):
    shown: Object
    """For the person: a `summary`, and a `diff`, `sample` or `fields`. Nothing else that was read is stored."""
    state: str
    """All that an approval depends on. It must be the same just before the call is sent."""
    facts: Object
    """`preview` in a rule's condition."""
    targets: list[str] | None = None
    """Each existing thing that the call acts on, as it is now. None if they could not all be read."""
    selector: str | None = None
    """What selects the targets, if that is not the plan's reads as a whole."""
    before: Any = None
    """What `Plan.confirm` needs. It is stored, so it holds counts and digests."""
    places: Sequence[str] = ()
    """The table and the columns that it writes."""
    findings: Object | None = None
    """What the catalogue says of the call as it now stands."""


class Baseline(NamedTuple):
    """A measurement as digests. It is stored, and later measurements are compared with it."""

    state: str
    selector: str
    targets: list[str] | None
    before: Any
    places: Sequence[str] = ()

    def covers(self, edited: "Baseline") -> bool:
        """Whether an edited call acts only on these targets, and none of them has changed."""
        if edited.targets is None or not set(edited.places) <= set(self.places):
            return False
        seen, now = Counter(self.targets), Counter(edited.targets)
        return now == seen if edited.selector == self.selector else now <= seen


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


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
    reads: list[PreviewRead]
    interpret: Callable[..., Measurement]
    """Takes one `Reply` for each read."""
    confirm: Callable[..., bool | None] | None = None
    """From `Measurement.before` and the replies after the call: whether it had its effect, or None if unclear."""
    extra: PreviewRead | None = None
    """An optional extra read."""
    paths: Sequence[str] = ()
    """Of the one file that it writes, or the source and the destination of a move."""

    @property
    def all_reads(self) -> list[PreviewRead]:
        return [*self.reads, self.extra] if self.extra else self.reads

    def measure(self, replies: list[PreviewReply]) -> tuple[Measurement, Baseline]:
        found = self.interpret(*self._parsed(replies))
        selector = digest_of(self.reads) if found.selector is None else digest(found.selector)
        targets = None if found.targets is None else list(map(digest, found.targets))
        if found.selector is None and targets:  # The same text in another file is another target.
            targets = [digest(selector + each) for each in targets]
        return found, Baseline(digest(found.state), selector, targets, found.before, found.places)

    def had_its_effect(self, baseline: Baseline, replies: list[PreviewReply]) -> bool | None:
        if self.confirm is None or baseline.before is None:
            return None
        try:
            return self.confirm(baseline.before, *self._parsed(replies))
        except NoPreview:
            return None

    def _parsed(self, replies: list[PreviewReply]) -> list[Reply]:
        if len(replies) not in (len(self.reads), len(self.all_reads)):
            raise NoPreview("The relay did not make the reads that it was asked to.")
        return list(map(reply_of, replies))


def preview_read(tool: str, arguments: Object, unless: str | None = None) -> PreviewRead:
    return PreviewRead(tool=tool, arguments=arguments, unless=unless)


def reply_of(raw: PreviewReply) -> Reply:
    try:
        reply = jsontext.parse_foreign((raw["reply"] or "").encode())
    except InvalidInput:
        return Reply("", failure=raw["failure"] or "The server's answer could not be read.")
    result = jsontext.object_at(reply, "result")
    text = display.result_text(result) if result else str(jsontext.object_at(reply, "error").get("message"))
    text = text.encode(errors="replace").decode()
    if not result or result.get("isError") or "content" not in result:
        return Reply(
            text, result.get("structuredContent"), f"The server answered: {display.shortened(text, 300)}"
        )
    return Reply(text, result.get("structuredContent"))
