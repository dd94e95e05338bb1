"""The keys that a verifier trusts: the one that it was given, and those that it endorsed in turn."""

from sayso.audit import notes
from sayso.audit.notes import Checkpoint, Key
from sayso.core.errors import Unverified
from sayso.core.jsontext import Object


class Keyring:
    def __init__(self, key: Key) -> None:
        self._given = self._current = key
        self._named = [key]

    def record_change(self, change: Object) -> None:
        """A `key.changed` entry. Trust passes to a later key only by the signature of the one before."""
        new = Key.parse(change["key"])
        self._named.append(new)
        if "endorsement" in change and notes.endorses(self._current, new, change["endorsement"]):
            self._current = new

    def check_origin(self, note: str) -> Checkpoint:
        checkpoint = Checkpoint.claimed_by(note)
        if checkpoint.origin != self._given.name:
            raise Unverified(
                f"The checkpoint is of another log, {checkpoint.origin[:80]}. The key is for {self._given.name}."
            )
        return checkpoint

    def verify(self, note: str) -> Checkpoint:
        checkpoint = self.check_origin(note)
        if not (self._given.has_signed(note) or self._current.has_signed(note)):
            raise Unverified(
                "The checkpoint is not signed by this key, nor by one that it has handed over to."
            )
        return checkpoint

    def verify_earlier(self, note: str) -> Checkpoint:
        """Any key that the log names will do, so call this only once the log is verified."""
        checkpoint = self.check_origin(note)
        if not any(key.has_signed(note) for key in self._named):
            raise Unverified("The earlier checkpoint is not signed by any key of this log.")
        return checkpoint
