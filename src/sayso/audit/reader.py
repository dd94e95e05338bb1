"""Reads entries in order, for a whole log or a receipt, and checks their content, keys and approvals."""

from collections.abc import Iterator

from sayso.audit import contents, entries
from sayso.audit.contents import Contents
from sayso.audit.keys import Keyring
from sayso.audit.notes import Key
from sayso.audit.signers import Known
from sayso.audit.story import ApprovalChecker, RulesOf
from sayso.core import jsontext
from sayso.core.errors import InvalidInput, Unverified
from sayso.core.jsontext import Object

_MOST_VIOLATIONS = 20


class Reader:
    def __init__(self, key: Key, rules_of: RulesOf | None = None, known: Known | None = None) -> None:
        self.keys, self.contents, self.approvals = Keyring(key), Contents(), ApprovalChecker(rules_of, known)
        self._violations: dict[str, str] = {}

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
                self.contents.record_erasure(entry)
            elif event == "key.changed":
                self.keys.record_change(entry)
            elif event != "read.passed":
                self._check_approvals(entry, content)
            return entry, content
        except (InvalidInput, LookupError, TypeError, ValueError, AttributeError):
            raise Unverified(f"Entry {index} is not one that Sayso writes.") from None

    def _check_approvals(self, entry: Object, content: Object) -> None:
        """Collects violations and goes on: entries are permanent, so one bad request must not hide later ones."""
        try:
            self.approvals.check(entry, content)
        except Unverified as violation:
            if len(self._violations) < _MOST_VIOLATIONS:
                self._violations.setdefault(entry.get("request", str(entry["index"])), str(violation))

    def raise_violations(self) -> None:
        if self._violations:
            raise Unverified(
                " ".join(
                    ["The entries are signed, but their story is not sound.", *self._violations.values()]
                )
            )
