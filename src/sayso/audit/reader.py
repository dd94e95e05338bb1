"""What a whole log and a receipt have in common: entries in order, their content, their story and their keys."""

from collections.abc import Iterator

from sayso.audit import contents, entries
from sayso.audit.contents import Contents
from sayso.audit.keys import Keyring
from sayso.audit.notes import Key
from sayso.audit.story import RulesOf, Story
from sayso.core import jsontext
from sayso.core.errors import InvalidInput, Unverified
from sayso.core.jsontext import Object

_MOST_FLAWS = 20


class Reader:
    def __init__(self, key: Key, rules_of: RulesOf | None = None) -> None:
        self.keys, self.contents, self.story = Keyring(key), Contents(), Story(rules_of)
        self._flaws: dict[str, str] = {}

    def read(self, index: int, line: bytes, content_lines: Iterator[bytes] | None) -> tuple[Object, Object]:
        """The entry and its content. Without `content_lines`, its content is not looked at."""
        try:
            entry = jsontext.parse(line)
            if entry["v"] != entries.FORMAT:
                raise Unverified(f"Entry {index} was written by a newer Sayso. Upgrade Sayso.")
            if entry["index"] != index:
                raise Unverified(f"Entry {index} calls itself entry {entry['index']}.")
            content = {}
            if content_lines is not None and "content" in entry:
                for name in entry["content"]:
                    content[name] = self.contents.check(entry, name, next(content_lines, b""))
            event = entry["event"]
            if event == contents.ERASED:
                self.contents.hear_erasure(entry)
            elif event == "key.changed":
                self.keys.evaluate(entry)
            elif event != "read.passed":
                self._tell(entry, content)
            return entry, content
        except (InvalidInput, LookupError, TypeError, ValueError, AttributeError):
            raise Unverified(f"Entry {index} is not one that Sayso writes.") from None

    def _tell(self, entry: Object, content: Object) -> None:
        """An entry stays for ever, so a flaw in one request must not hide what is wrong elsewhere."""
        try:
            self.story.evaluate(entry, content)
        except Unverified as flaw:
            if len(self._flaws) < _MOST_FLAWS:
                self._flaws.setdefault(entry["request"], str(flaw))

    def check_story(self) -> None:
        if self._flaws:
            raise Unverified(
                " ".join(["The entries are signed, but their story is not sound.", *self._flaws.values()])
            )
