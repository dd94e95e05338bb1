"""Follows people's passkeys and resets through the log, and checks each signature."""

from collections.abc import Mapping, Set
from typing import NamedTuple

from sayso.audit import assertions
from sayso.core import limits, times
from sayso.core.errors import Unverified
from sayso.core.jsontext import Object

EVENTS = ("passkey.enrolled", "passkey.removed", "person.reset", "reset.confirmed")
Known = Mapping[str, Set[str]]
"""The fingerprints that an auditor has had from each person and not from this log, by casefolded name."""
_ROUNDING = 1


class _Passkey(NamedTuple):
    person: str
    public_key: str
    site: str
    is_known: bool


class Signers:
    def __init__(self, known: Known | None = None) -> None:
        self._known = known
        self._passkeys: dict[str, _Passkey] = {}
        self._used: set[tuple[str, str]] = set()
        """The nonce of each signature, with its event. This alone grows with the log."""
        self._reset_at: dict[str, float] = {}

    def check(self, entry: Object) -> None:
        event, signer = entry["event"], None
        if "proof" in entry:
            signer = self._check_signature(entry)
        if event == "passkey.enrolled":
            self._enrol(entry, signer)
        elif event == "passkey.removed":
            self._passkeys.pop(entry["passkey"], None)
        elif event == "person.reset":
            self._reset_at[entry["principal"]] = times.from_iso(entry["time"])
        elif event == "reset.confirmed":
            self._reset_at.pop(entry["principal"], None)

    def is_provisional(self, entry: Object) -> bool:
        reset_at = self._reset_at.get(entry["actor"])
        return (
            reset_at is not None and times.from_iso(entry["time"]) + _ROUNDING < reset_at + limits.RESET_WAIT
        )

    def _enrol(self, entry: Object, signer: _Passkey | None) -> None:
        """A key that a known one has signed for is known too."""
        person, passkey = entry["principal"], entry["passkey"]
        if passkey != assertions.fingerprint(entry["public_key"]) or entry["actor"] != person:
            raise _violation(
                entry, f"enrols a passkey that is not {person}'s own, or not the one that it names"
            )
        if signer is None and any(each.person == person for each in self._passkeys.values()):
            raise _violation(entry, "enrols another passkey without a signature of one that they have")
        is_known = passkey in (self._known or {}).get(person.casefold(), ()) or bool(
            signer and signer.is_known
        )
        self._passkeys[passkey] = _Passkey(person, entry["public_key"], entry["site"], is_known)

    def _check_signature(self, entry: Object) -> _Passkey:
        proof, actor = entry["proof"], entry["actor"]
        passkey = self._passkeys.get(proof["passkey"])
        if passkey is None or passkey.person != actor:
            raise _violation(entry, "signs with a passkey that is not theirs, or was removed")
        event = entry["event"]
        if (event, proof["nonce"]) in self._used:
            raise _violation(entry, "has a signature that has been used before")
        self._used.add((event, proof["nonce"]))
        if event == "grant.created":  # It has the signature of the vote that gave it.
            event, terms = "request.voted", entry["grants"]
            lasts = times.from_iso(entry["until"]) - times.from_iso(entry["time"])
            is_as_signed = (terms["bounds"], terms["uses"]) == (entry["content"]["bounds"], entry.get("uses"))
            if not is_as_signed or lasts > terms["seconds"] + _ROUNDING:
                raise _violation(entry, "grants more than they signed")
        try:
            expected = assertions.challenge(event, actor, entry, proof["nonce"])
            assertions.verify(proof, expected, passkey.public_key, passkey.site)
        except Unverified as error:
            raise _violation(entry, f"has a signature that does not hold: {error}") from None
        if self._known is not None and not passkey.is_known and event == "request.voted":
            raise _violation(
                entry, f"signs with the passkey {proof['passkey']}, which is not one that you know"
            )
        return passkey


def _violation(entry: Object, what: str) -> Unverified:
    return Unverified(f"At entry {entry['index']}, {entry['actor']} {what}.")
