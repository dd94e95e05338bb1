"""Edits that a person is looking at. The relay previews one as it does a request, and the request is untouched."""

import secrets

import sqlalchemy as sa

from sayso.core import jsontext
from sayso.core.call import digest_of
from sayso.core.jsontext import Object
from sayso.core.lifecycle import Status
from sayso.core.protocol import PreviewRead, PreviewReads
from sayso.effects import NoPreview
from sayso.service import records
from sayso.service.requests import preview_reads
from sayso.service.requests.preview_reads import Preview
from sayso.store.tables import drafts
from sayso.store.transaction import Row, Snapshot, Transaction

_OF_REQUEST = sa.select(drafts).where(drafts.c.request_id == sa.bindparam("id"))
_AWAITING = _OF_REQUEST.where(drafts.c.preview.is_(None)).order_by(drafts.c.stamp)


def start(transaction: Transaction, request: Row, person: str, arguments: Object) -> None:
    """In place of the person's earlier draft. A call of a kind that has no preview needs none."""
    if request.preview_state is None:
        return
    call = records.call_of(transaction, request)._replace(arguments=arguments)
    wanted: list[PreviewRead] = []
    preview = None
    try:
        if (
            plan := preview_reads.plan_for(
                transaction, call, transaction.json_content(request.original_arguments)
            )
        ) is None:
            raise NoPreview("The edited call is of a kind that has none.")
        wanted = plan.all_looks
    except NoPreview as error:
        preview = jsontext.dump(Preview(preview_reads.unavailable(str(error))))
    kept, key = transaction.keep(arguments), {"request_id": request.id, "person": person}
    transaction.execute(drafts.delete().filter_by(**key))
    transaction.execute(
        drafts.insert(),
        {
            **key,
            "stamp": secrets.token_hex(16),
            "arguments": kept,
            "looks": jsontext.dump(wanted),
            "preview": preview,
        },
    )
    # A preview reads what the person's own text selects, so it is on the record.
    records.log(transaction, request, "preview.tried", person, content={"arguments": kept})
    records.update(transaction, request)


def wanted_looks(snapshot: Snapshot, request: Row) -> PreviewReads | None:
    draft = snapshot.first(_AWAITING, id=request.id) if _can_have_drafts(request) else None
    return PreviewReads(stamp=draft.stamp, calls=jsontext.parse(draft.looks)) if draft else None


def awaiting(snapshot: Snapshot, request: Row, stamp: str) -> Row | None:
    return snapshot.first(_AWAITING.where(drafts.c.stamp == stamp), id=request.id)


def finish(transaction: Transaction, request: Row, stamp: str, preview: Preview) -> None:
    this = drafts.update().where(drafts.c.request_id == request.id, drafts.c.stamp == stamp)
    if transaction.execute(this.values(preview=jsontext.dump(preview))).rowcount:
        records.update(transaction, request)


def of(snapshot: Snapshot, request: Row, person: str, arguments: Object) -> Row | None:
    draft = snapshot.first(_OF_REQUEST.where(drafts.c.person == person), id=request.id)
    is_this_one = draft and digest_of(snapshot.json_content(draft.arguments)) == digest_of(arguments)
    return draft if is_this_one else None


def _can_have_drafts(request: Row) -> bool:
    return request.status == Status.PENDING and request.preview_state is not None
