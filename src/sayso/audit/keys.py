"""Which keys a verifier may believe, given the one that it was handed."""

from sayso.audit import notes
from sayso.audit.notes import Checkpoint, Key
from sayso.core.errors import Unverified
from sayso.core.jsontext import Object


class Keyring:
    def __init__(self, key: Key) -> None:
        self._given = self._current = key
        self._named = [key]

    def evaluate(self, change: Object) -> None:
        """A `key.changed` entry. Trust passes to a later key only by the signature of the one before."""
        new = Key.parse(change["key"])
        self._named.append(new)
        if "endorsement" in change and notes.endorses(self._current, new, change["endorsement"]):
            self._current = new

    def of_this_log(self, note: str) -> Checkpoint:
        checkpoint = Checkpoint.claimed_by(note)
        if checkpoint.origin != self._given.name:
            raise Unverified(
                f"The checkpoint is of another log, {checkpoint.origin[:80]}. The key is for {self._given.name}."
            )
        return checkpoint

    def open(self, note: str) -> Checkpoint:
        checkpoint = self.of_this_log(note)
        if not (self._given.has_signed(note) or self._current.has_signed(note)):
            raise Unverified(
                "The checkpoint is not signed by this key, nor by one that it has handed over to."
            )
        return checkpoint

    def open_earlier(self, note: str) -> Checkpoint:
        """Once the log is verified, so are the keys that it names."""
        checkpoint = self.of_this_log(note)
        if not any(key.has_signed(note) for key in self._named):
            raise Unverified("The earlier checkpoint is not signed by any key of this log.")
        return checkpoint
