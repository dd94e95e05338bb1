"""A request's preview: taking it from the relay, showing it, and looking again before the call is sent."""

from sayso.core import differences, display, jsontext, roles
from sayso.core.errors import Conflict
from sayso.core.jsontext import Object
from sayso.core.lifecycle import Status
from sayso.core.protocol import PreviewReply
from sayso.core.roles import Actor
from sayso.service import creating, records, settling
from sayso.service.context import Service
from sayso.service.outgoing import Kind
from sayso.service.requests import drafts, preview_reads, relays
from sayso.service.requests.preview_reads import Preview, PreviewState
from sayso.store.tables import previews, votes
from sayso.store.transaction import Row, Snapshot, Transaction

_OTHER_TARGETS = (
    "As edited, the call acts on something that the card did not show, or that has changed since."
)
_NOT_MEASURED = (
    "The card showed what the call would change, and for the edited call that cannot be worked out."
)


def take(
    service: Service, agent: Actor, relay_id: str, request_id: str, stamp: str, sights: list[PreviewReply]
) -> None:
    """`stamp` names the looks that were made, so that those for a call since edited are dropped."""

    def is_awaited(request: Row) -> bool:
        return (
            request.status == Status.PENDING
            and request.preview_state in preview_reads.AWAITED
            and (request.relay_id, request.looks) == (relay_id, stamp)
        )

    with service.read() as snapshot:
        relays.relay_of(snapshot, agent, relay_id)
        request = records.get(snapshot, request_id, agent.name)
        draft = drafts.awaiting(snapshot, request, stamp) if request.relay_id == relay_id else None
        if draft:
            call = records.call_of(snapshot, request)._replace(
                arguments=snapshot.json_content(draft.arguments)
            )
            preview = preview_reads.measure(snapshot, call, jsontext.parse(draft.looks), sights)
        elif is_awaited(request):
            call = records.call_of(snapshot, request)
            preview = preview_reads.measure(snapshot, call, snapshot.json_content(stamp), sights)
        else:
            return
    with service.change() as transaction:
        request = records.get(transaction, request_id)
        if draft:
            drafts.finish(transaction, request, stamp, preview)
        elif is_awaited(request):
            request = store(transaction, request, preview)
            if request.seen_before_edit:
                count_votes_on_edit(transaction, request)
            else:
                settling.settle_after_preview(transaction, request)


def store(transaction: Transaction, request: Row, preview: Preview) -> Row:
    kept, status = transaction.keep(preview.shown), preview.shown["status"]
    transaction.execute(
        previews.insert(),
        {
            "digest": kept,
            "request_id": request.id,
            "position": transaction.log_size,
            "made_at": transaction.now,
            "baseline": preview.baseline and jsontext.dump(preview.baseline),
        },
    )
    facts = preview.facts and transaction.keep(preview.facts)
    request = records.update(transaction, request, preview_state=status, preview=kept, preview_facts=facts)
    records.log(transaction, request, "preview.made", request.agent, status=status, content={"preview": kept})
    transaction.notices.add((request.id, Kind.CHANGED))
    return request


def measured(request: Row) -> str | None:
    """The digest of the request's preview, if it has one that an approval can be bound to."""
    return str(request.preview) if request.preview_state == PreviewState.MEASURED else None


def seen(request: Row, named: str | None) -> str | None:
    """The preview that a vote is bound to. The voter has `named` it, or else counts as having seen it."""
    current = measured(request)
    if named == preview_reads.NONE_SEEN and current:
        raise Conflict(f"Request {request.id} has a preview now, which you have not seen. Look at it again.")
    if named not in (None, preview_reads.NONE_SEEN, current):
        raise Conflict(f"The preview of request {request.id} is not the one that you saw. Look at it again.")
    return current


def count_votes_on_edit(transaction: Transaction, request: Row) -> Row:
    """Votes for an edit that was not previewed stand only if it acts on what its author saw, unmoved."""
    then, now = (
        preview_reads.baseline_of(transaction, each) for each in (request.seen_before_edit, measured(request))
    )
    if now is None:
        why_not = then and _NOT_MEASURED
    else:
        why_not = None if (then.covers(now) if then else now.targets == []) else _OTHER_TARGETS
    if why_not:
        lapsing = votes.delete().where(votes.c.request_id == request.id).returning(votes.c.person)
        for vote in transaction.all(lapsing):
            records.log(
                transaction, request, "vote.lapsed", roles.SAYSO, principal=vote.person, reason=why_not
            )
        request = records.update(transaction, request, seen_before_edit=None, needs_a_person=True)
    else:
        request = records.update(transaction, request, seen_before_edit=None, bound_to=measured(request))
    return settling.settle(transaction, request, may_allow=False, is_voting=True)


def look_again(transaction: Transaction, request: Row, sights: list[PreviewReply]) -> Row:
    """The request itself if its target is as it was shown. Else it is stale, and a new one takes its place."""
    call = records.call_of(transaction, request)
    now = preview_reads.measure(transaction, call, transaction.json_content(request.looks), sights).baseline
    then = preview_reads.baseline_of(transaction, request.bound_to)
    if now and then and now.state == then.state:
        if now != then:  # The look afterwards compares with this moment.
            bound = previews.update().where(previews.c.digest == request.bound_to)
            transaction.execute(bound.values(baseline=jsontext.dump(now)))
        records.log(transaction, request, "preview.confirmed", roles.SAYSO, preview=request.bound_to)
        return request
    what = "had changed since it was approved" if now else "could not be looked at again"
    # It keeps the person's edit, and what a person decided goes back to a person.
    kept = ("fingerprint", "first_round", "original_arguments", "edited_by") if request.edited_by else ()
    again = creating.create(
        transaction,
        request.relay_id,
        call._replace(preview=None),
        may_allow=request.decided_by is None and request.grant_id is None,
        replaces=request.id,
        **{name: getattr(request, name) for name in kept},
    )
    reason = f"What the call acts on {what}. Request {again.id} takes its place."
    return records.move(
        transaction, request, Status.STALE, roles.SAYSO, reason=reason, asked_again_as=again.id
    )


def shown(snapshot: Snapshot, request: Row) -> Object | None:
    if request.preview_state is None:
        return None
    if request.preview is None:
        if request.status != Status.PENDING:
            return preview_reads.unavailable("The request was decided before there was one.")
        if relays.is_gone(snapshot, request.relay_id):
            return preview_reads.unavailable("No relay is connected to the server.")
        is_late = request.preview_state == PreviewState.LATE
        return (
            preview_reads.unavailable("The server has not answered in time.")
            if is_late
            else {"status": "pending"}
        )
    preview: Object | None = snapshot.json_content(request.preview)
    if preview is None:
        return {**preview_reads.unavailable("It is no longer kept."), "digest": None}
    preview.pop("target", None)  # A preview from before migration 0007 holds all that it read.
    before = request.replaces and snapshot.json_content(records.get(snapshot, request.replaces).bound_to)
    if measured(request) and before:
        moved = [sign + text for sign, text in differences.of_lines(_as_found(before), _as_found(preview))]
        is_in_view = any(line[0] in "+-" for line in moved)
        preview["moved"] = (
            moved if is_in_view else [f"{differences.GAP}The change is not in what is shown here."]
        )
    return {**preview, "digest": measured(request)}


def _as_found(preview: Object) -> list[str]:
    """What a preview shows of its target as it was then."""
    diff = preview.get("diff", ())
    rows = (row["before"] or row["after"] for row in preview.get("sample", ()))
    return [
        *([f"rows: {preview['rows']}"] if "rows" in preview else ()),
        *sorted(", ".join(f"{name}: {cell}" for name, cell in row.items()) for row in rows),
        # All of a commit's diff is what was found, and of a file's only the old side.
        *(diff if preview["kind"] == "git" else (line[1:] for line in diff if line[0] in " -")),
        *(f"{name}: {display.as_text(value)}" for name, value in preview.get("fields", {}).items()),
    ]
