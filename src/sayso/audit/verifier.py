"""Verifies a whole log in one pass. It returns what it has verified, or raises `Unverified`.

1. The leaf hashes make the tree of the checkpoint.
2. Each entry is its leaf. The hashes are there only so that a wrong entry can be named.
3. Each content fits its digest, or an erasure in the log covers it.
4. The checkpoint is signed by the key.
5. The tree extends the earlier checkpoint, if there is one.
6. Each call that was sent had the approvals that it needed, and was sent once.
7. Each signature is that of a passkey which the log shows its signer enrolling.
"""

import codecs
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sayso.audit import merkle
from sayso.audit.notes import Checkpoint, Key
from sayso.audit.reader import Reader
from sayso.audit.signers import Known
from sayso.audit.story import RulesOf
from sayso.core import jsontext
from sayso.core.errors import Unverified


class Verified(NamedTuple):
    checkpoint: Checkpoint
    sent: int
    erased: int
    counts: Counter[str]
    """As in `ApprovalChecker`."""


class Verifier:
    def __init__(
        self, key: Key, rules_of: RulesOf, since: str | None = None, known: Known | None = None
    ) -> None:
        self._reader = Reader(key, rules_of, known)
        self._tree = merkle.Frontier()
        self._since = since
        self._since_size = -1 if since is None else self._reader.keys.check_origin(since).size
        self._since_root = self._tree.root()
        # Raised only after the tree is checked: if the hashes are not the signed ones, the entry may be right.
        self._failure: Unverified | None = None

    def check_origin(self, note: str) -> Checkpoint:
        return self._reader.keys.check_origin(note)

    def feed(self, leaves: Iterable[bytes], lines: Iterator[bytes], content_lines: Iterator[bytes]) -> None:
        """The next part of the log. Lines come without their line feed."""
        tree, read, leaf_of = self._tree, self._reader.read, merkle.leaf
        for leaf in leaves:
            if self._failure is None:
                line = next(lines, None)
                try:
                    if line is None or leaf_of(line) != leaf:
                        raise Unverified(_difference(tree.size, line))
                    read(tree.size, line, content_lines)
                except Unverified as failure:
                    self._failure = failure
            tree.append(leaf)
            if tree.size == self._since_size:
                self._since_root = tree.root()
        if self._failure is None and next(lines, None) is not None:
            self._failure = Unverified(f"Entry {tree.size} comes after the last one that was signed.")
        if self._failure is None and next(content_lines, None) is not None:
            self._failure = Unverified("There is content that no entry cites.")

    def finish(self, note: str) -> Verified:
        claimed = self.check_origin(note)
        if self._tree.size != claimed.size:
            raise Unverified(
                f"The checkpoint is of {claimed.size:,} entries, and there are hashes of {self._tree.size:,}. "
                "The log is cut off, or its files are not of one export."
            )
        if self._tree.root() != claimed.root:
            raise Unverified(
                "The entries' hashes do not make the checkpoint's root. They or it have been changed."
            )
        if self._failure is not None:
            raise self._failure
        self._reader.contents.finish()
        checkpoint = self._reader.keys.verify(note)
        if self._since is not None:
            self._check_extension(checkpoint, self._reader.keys.verify_earlier(self._since))
        self._reader.raise_violations()
        approvals = self._reader.approvals
        return Verified(
            checkpoint, approvals.sent_count, self._reader.contents.erased_count, approvals.counts
        )

    def _check_extension(self, checkpoint: Checkpoint, earlier: Checkpoint) -> None:
        if earlier.size > checkpoint.size:
            raise Unverified(
                f"The earlier checkpoint is of {earlier.size:,} entries, and this log has {checkpoint.size:,}. "
                "Its tail has been cut off, or the checkpoint is in fact the later one."
            )
        if earlier.root != self._since_root:
            raise Unverified(
                f"The first {earlier.size:,} entries have been rewritten since the earlier checkpoint."
            )


def _difference(index: int, line: bytes | None) -> str:
    if line is None:
        return f"The log is cut off: entry {index} and all after it are missing."
    if line.endswith(b"\r") or line.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        how = "CRLF line ends" if line.endswith(b"\r") else "a byte order mark"
        return f"Entry {index} has been re-encoded, with {how}. Copy the export again, byte for byte."
    found = jsontext.parse_start(line[:40]).get("index") if line.startswith(b"{") else None
    if type(found) is int and found != index:
        cause = "dropped or moved" if found > index else "repeated or moved"
        return f"Entry {index} is wrong: in its place is entry {found}, so one has been {cause}."
    return f"Entry {index} has been changed or cut off: it is not the one that was signed."
