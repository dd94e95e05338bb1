"""A receipt: the entries of one request, their content, and for each a proof that the log holds it."""

from typing import Any, NamedTuple

from sayso.audit import provenance
from sayso.audit.entries import LATE_REPORT, is_settled_by_hand
from sayso.audit.notes import Checkpoint, Key, Proof
from sayso.audit.reader import Reader
from sayso.audit.signers import Known
from sayso.core import jsontext
from sayso.core.errors import Unverified
from sayso.core.jsontext import Object
from sayso.core.lifecycle import Status
from sayso.core.roles import SAYSO

FORMAT = "sayso-receipt/1"
ERASED = "(erased)"
_DAMAGED = "The receipt is damaged: a part of it is missing or has been changed."


class Step(NamedTuple):
    entry: Object
    content: Object
    """Each as JSON text, or None if it was erased."""

    def value(self, name: str) -> Any:
        body = self.content[name]
        return ERASED if body is None else jsontext.parse_foreign(body)


class Receipt(NamedTuple):
    checkpoint: Checkpoint
    steps: list[Step]
    earlier: list[Step]
    """The steps of earlier rounds whose approval covers this one."""

    def of(self, *events: str) -> list[Step]:
        return [step for step in (*self.earlier, *self.steps) if step.entry["event"] in events]

    def summary(self) -> Object:
        """What was asked, what people were shown, who decided, what was sent and what came back."""
        created = self.steps[0]
        calls = {
            step.entry["digest"]: step.value("arguments")
            for step in self.of("request.created", "request.edited")
        }
        previews = {
            step.entry["content"]["preview"]: step.value("preview") for step in self.of("preview.made")
        }
        verdicts, is_restored = self.of("request.approved", "request.denied"), bool(self.of("store.restored"))
        sent = [
            step
            for step in self.steps
            if step.entry["event"] == "request.released"
            or (step.entry["event"] == "request.running" and step.entry["actor"] != SAYSO)
        ]
        last = [step for step in self.steps if _status_in(step.entry)][-1:]
        settlements = (
            {"person": entry["actor"], "time": entry["time"], "ran": entry["event"] == "request.succeeded"}
            for entry, _ in self.steps
            if is_settled_by_hand(entry)
        )
        return {
            **{key: created.entry.get(key) for key in ("request", "agent", "requester", "server", "tool")},
            "status": _status_in(last[0].entry) if last else "pending",
            "why_it_ended": last[0].entry.get("reason") if last and sent else None,
            "effect": last[0].entry.get("effect") if last else None,
            "asked_at": created.entry["time"],
            "asked": created.value("arguments"),
            "input": created.value("input") if "input" in created.content else None,
            "reason": (verdicts[-1] if verdicts else created).entry.get("reason"),
            "decisions": [
                {
                    "person": step.entry["actor"],
                    "action": _ACTIONS[step.entry["event"]],
                    "time": step.entry["time"],
                    "how": provenance.in_words(step.entry) if _is_by_a_person(step.entry) else None,
                    "saw": calls[step.entry["digest"]],
                    "preview": previews.get(step.entry.get("preview")),
                    "comment": step.value("comment") if "comment" in step.content else None,
                }
                for step in self.of(*_ACTIONS)
            ],
            "cautions": provenance.shared_sources(step.entry for step in self.of("request.voted")),
            "settled": next(settlements, None),
            "is_restored": is_restored,
            "sent_at": sent[0].entry["time"] if sent else None,
            "sent": calls[sent[0].entry["digest"]] if sent else None,
            "result": last[0].value("result") if last and "result" in last[0].content else None,
        }


_ACTIONS = {
    "request.edited": "edited",
    "request.voted": "approved",
    "request.rejected": "rejected",
    "request.withdrawn": "withdrew",
}
_STATUSES = frozenset(Status)


def _is_by_a_person(entry: Object) -> bool:
    return "credential" in entry or entry["event"] in ("request.voted", "request.rejected")


def _status_in(entry: Object) -> str | None:
    status: str = (
        entry["status"] if entry["event"] == LATE_REPORT else entry["event"].removeprefix("request.")
    )
    return status if status in _STATUSES else None


def item(line: bytes, proof: Proof, contents: list[Object] | None) -> Object:
    """An entry that is only there to explain the request, such as a voter's groups, comes without content."""
    return {"entry": line.decode(), "proof": str(proof), "contents": contents}


def _in_order(content: Object) -> bytes:
    """A receipt may have been through a program that sorts keys."""
    order = ("index", "name", "digest", "salt", "body", "erased_by")
    return jsontext.dump({key: content[key] for key in sorted(content, key=order.index)})


def note_of(document: Any) -> str:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise Unverified(f"This is no receipt in the format {FORMAT}.")
    try:
        return Proof.parse(document["entries"][0]["proof"]).note
    except (LookupError, TypeError):
        raise Unverified(_DAMAGED) from None


def verify(document: Any, key: Key, known: Known | None = None) -> Receipt:
    """With `known`, each approval must be signed, since whoever has the log's key could write one that is not."""
    try:
        receipt = _verify(document, Reader(key, known=known))
    except (LookupError, TypeError, AttributeError, ValueError):
        raise Unverified(_DAMAGED) from None
    if known is not None and (lack := _lack_of_signatures(receipt)):
        raise Unverified(
            f"The log's key has signed this receipt, but no passkey that you know proves it: {lack}."
        )
    return receipt


def _lack_of_signatures(receipt: Receipt) -> str | None:
    """Only the votes that approved this very request count, whatever else the file holds."""
    own = [step.entry for step in receipt.steps]
    verdict = next((each for each in reversed(own) if each["event"] == "request.approved"), {})
    if "grant" in verdict:
        return "it rests on a grant, whose bounds and uses only the whole log shows"
    # A later round rests on the votes of the first, for the same arguments.
    rounds = [step.entry for step in receipt.of("request.created")]
    digests = {own[-1]["request"]: next(each["digest"] for each in reversed(own) if "digest" in each)}
    for created in reversed(rounds):
        if created["request"] in digests and created.get("covered"):
            earlier = [
                step.entry for step in receipt.earlier if step.entry.get("request") == created["continues"]
            ]
            digests[created["continues"]] = next(
                (each["digest"] for each in reversed(earlier) if "digest" in each), ""
            )
    votes = {
        step.entry["actor"]: step.entry
        for step in receipt.of("request.voted")
        if digests.get(step.entry["request"]) == step.entry["digest"]
    }
    if unsigned := [name for name in verdict.get("voters", ()) if "proof" not in votes.get(name, {})]:
        return f"the approval of {unsigned[0]} is not signed"
    return None if verdict.get("voters") else "it was not approved by people"


def _verify(document: Object, reader: Reader) -> Receipt:
    note, steps, last_index = note_of(document), [], -1
    earlier: list[Step] = []
    reader.keys.check_origin(note)
    for each in document["entries"]:
        proof, line = Proof.parse(each["proof"]), each["entry"].encode()
        if proof.note != note or proof.index_in_log <= last_index or not proof.includes(line):
            raise Unverified(f"Entry {proof.index_in_log} of the receipt is not the one in the signed log.")
        last_index = proof.index_in_log
        lines = None if each["contents"] is None else map(_in_order, each["contents"])
        entry, content = reader.read(last_index, line, lines)
        if entry.get("request") == document["request"]:
            if content.keys() != entry.get("content", {}).keys() or next(lines or iter(()), None):
                raise Unverified(f"The content of entry {last_index} is missing, or more than it cites.")
            steps.append(Step(entry, content))
        elif lines is not None:
            earlier.append(Step(entry, content))
    reader.contents.finish()
    checkpoint = reader.keys.verify(note)
    reader.raise_violations()
    if not steps or steps[0].entry["event"] != "request.created":
        raise Unverified("The receipt does not hold the request that it names.")
    receipt = Receipt(checkpoint, steps, earlier if steps[0].entry.get("covered") else [])
    receipt.summary()
    return receipt
