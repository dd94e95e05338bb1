"""Edits that a person is looking at. The relay previews one as it does a request, and the request is untouched."""

import secrets

from sayso.core import jsontext
from sayso.core.call import digest_of
from sayso.core.jsontext import Object
from sayso.core.protocol import PreviewReads
from sayso.core.request import Request
from sayso.decision.change import log
from sayso.service.requests import preview_reads, records
from sayso.service.requests.preview_reads import Measured
from sayso.store import contents, previews
from sayso.store.previews import Draft
from sayso.store.transaction import Snapshot, Transaction


def start(transaction: Transaction, request: Request, person: str, arguments: Object) -> None:
    """In place of the person's earlier draft. A call of a kind that has no preview needs none."""
    if request.preview.state is None:
        return
    plan = (
        preview_reads.plan_edit(transaction, request, arguments)
        or "The edited call is of a kind that has none."
    )
    reads, preview = (
        ([], jsontext.dump(Measured(preview_reads.unavailable(plan))))
        if isinstance(plan, str)
        else (plan, None)
    )
    kept = contents.keep(transaction, arguments)
    previews.put_draft(
        transaction, Draft(request.id, person, secrets.token_hex(16), kept, jsontext.dump(reads), preview)
    )
    # A preview reads what the person's own text selects, so it is on the record.
    transaction.events += log(request, "preview.tried", person, content={"arguments": kept}).events
    records.touch(transaction, request, request)


def awaiting(snapshot: Snapshot, request: Request) -> dict[str, Draft]:
    """Those that have no preview yet, by their stamps."""
    return {draft.stamp: draft for draft in previews.drafts(snapshot, request.id) if draft.preview is None}


def reads_wanted(snapshot: Snapshot, request: Request) -> PreviewReads | None:
    draft = next(iter(awaiting(snapshot, request).values()), None)
    return PreviewReads(stamp=draft.stamp, calls=jsontext.parse(draft.looks)) if draft else None


def finish(transaction: Transaction, request: Request, stamp: str, preview: Measured) -> None:
    if draft := awaiting(transaction, request).get(stamp):
        previews.put_draft(transaction, draft._replace(preview=jsontext.dump(preview)))
        records.touch(transaction, request, request)


def of(snapshot: Snapshot, request: Request, person: str, arguments: Object) -> Draft | None:
    draft = next((each for each in previews.drafts(snapshot, request.id) if each.person == person), None)
    return (
        draft
        if draft and digest_of(contents.value(snapshot, draft.arguments)) == digest_of(arguments)
        else None
    )
