"""A person's edit of a held call: checking it, showing what it would do, and putting it in the call's place."""

from sayso.core import jsontext
from sayso.core.call import Call, digest_of
from sayso.core.errors import InvalidInput
from sayso.core.jsontext import Object
from sayso.core.roles import Actor, Permission
from sayso.core.verdict import Action, Verdict
from sayso.policy import ambiguity, quorum, statements
from sayso.policy.likeness import likeness
from sayso.service import panels, records, settling
from sayso.service.context import Service
from sayso.service.controls import verdicts
from sayso.service.requests import drafts, preview_reads, previews, relays
from sayso.service.requests.preview_reads import Preview
from sayso.store import tables
from sayso.store.transaction import Row, Snapshot, Transaction


def check(service: Service, person: Actor, request_id: str, arguments: Object) -> None:
    """Raises `InvalidInput` for an edit that could not run."""
    service.follow_policy()
    with service.read() as snapshot:
        request = panels.visible(snapshot, person, request_id)
        call = records.call_of(snapshot, request)
        if records.is_approval(request) and arguments and not call.arguments:
            raise InvalidInput(
                "This request has no payload, so its agent would not hear of an edit. Reject it with a comment."
            )
        ambiguity.check_edit(call, arguments)
        _verdict_on(snapshot, request, call._replace(arguments=arguments, preview=None))


def _verdict_on(snapshot: Snapshot, request: Row, edited: Call) -> Verdict:
    verdict = settling.verdict_on(snapshot, request, edited)
    if verdict.action is Action.DENY:
        raise InvalidInput(
            f"The policy refuses the edited call, so the request is unchanged. {verdict.reason}"
        )
    return verdict


def review(service: Service, person: Actor, request_id: str, arguments: Object) -> Object:
    """What the person should know of the edit that they are trying. Its preview may still be `pending`."""
    service.require(person, Permission.DECIDE)
    with service.read() as snapshot:
        request = panels.visible(snapshot, person, request_id)
        call, draft = records.call_of(snapshot, request), drafts.of(snapshot, request, person.name, arguments)
        preview, shown = None, None
        if draft and draft.preview:
            preview = Preview.parse(draft.preview)
            shown = {**preview.shown, "digest": draft.stamp}
        elif draft and relays.is_gone(snapshot, request.relay_id):
            shown = preview_reads.unavailable("No relay is connected to the server.")
        elif draft:
            shown = {"status": "pending"}
        edited = call._replace(arguments=arguments, preview=preview.facts if preview else None)
        verdict = _verdict_on(snapshot, request, edited)
        warnings = [*_surprises(snapshot, request, call, edited, preview), *ambiguity.warnings(edited)]
        if verdict.quorum and verdict.quorum != jsontext.parse(request.quorum):
            warnings.append(f"As edited, the call needs {quorum.in_words(verdict.quorum)}. {verdict.reason}")
        if panels.voters_of(snapshot, request).keys() - {person.name}:
            warnings.append("An edit voids the approvals given so far.")
    return {"warnings": warnings, "preview": shown}


def _surprises(
    snapshot: Snapshot, request: Row, call: Call, edited: Call, preview: Preview | None
) -> list[str]:
    evaluation = verdicts.evaluation_of(snapshot, call)
    entries = evaluation.terms.sql if evaluation else ()
    found = []
    if statements.lacks_where(entries, edited):
        was_lost = not statements.lacks_where(entries, call)
        found.append(
            f"The statement has {'lost its' if was_lost else 'no'} WHERE, so nothing limits its rows."
        )
    seen, now = preview_reads.baseline_of(snapshot, previews.measured(request)), preview and preview.baseline
    if preview and seen and now and not seen.covers(now):
        is_another_file = preview.shown["kind"] == "file" and now.selector != seen.selector
        if is_another_file and edited.preview and not edited.preview["is_new"]:
            found.append("The path now leads to a file that exists, and the call overwrites or changes it.")
        else:
            found.append(
                "The call now acts on something that the card did not show, or that has changed since."
            )
    return found


def changes(snapshot: Snapshot, request: Row, arguments: Object) -> bool:
    return digest_of(arguments) != digest_of(snapshot.json_content(request.arguments))


def apply(
    transaction: Transaction, request: Row, person: Actor, arguments: Object, named: str | None
) -> tuple[Row, str | None]:
    """An edit is a new call: earlier votes lapse, and it meets the policy again.

    `named` is the preview that the person saw, of the edit or of the call before it. Also returns its digest.
    """
    draft = drafts.of(transaction, request, person.name, arguments)
    has_seen_draft = draft is not None and draft.preview is not None and draft.stamp == named
    seen = (
        None
        if named == preview_reads.NONE_SEEN
        else previews.seen(request, None if has_seen_draft else named)
    )
    edited = _replace_call(transaction, request, person, arguments)
    is_of_these_looks = draft and jsontext.parse(draft.looks) == (
        transaction.json_content(edited.looks) or []
    )
    if draft and draft.preview and is_of_these_looks and edited.looks:
        edited = previews.store(transaction, edited, Preview.parse(draft.preview))
    if has_seen_draft and is_of_these_looks:
        seen = previews.measured(edited)
    elif (edited.looks or seen or request.seen_before_edit) and not _is_asked_anew(transaction, edited):
        earlier = seen or request.seen_before_edit or preview_reads.NONE_SEEN
        edited = records.update(transaction, edited, seen_before_edit=earlier)
    return settling.settle(transaction, edited, may_allow=False), seen


def _is_asked_anew(snapshot: Snapshot, edited: Row) -> bool:
    """Then this approval only tells the agent what to ask for, and that call gets its own preview."""
    asked = snapshot.json_content(edited.original_arguments)
    return preview_reads.is_for_another_file(records.call_of(snapshot, edited), asked)


def _replace_call(transaction: Transaction, request: Row, person: Actor, arguments: Object) -> Row:
    call = records.call_of(transaction, request)._replace(arguments=arguments)
    kept = transaction.keep(arguments)
    for table in (tables.votes, tables.drafts):
        transaction.execute(table.delete().where(table.c.request_id == request.id))
    transaction.discard(request.looks, request.preview_facts)
    edited = records.update(
        transaction,
        request,
        arguments=kept,
        digest=call.digest(kept, request.input),
        authority=request.id,
        edited_by=person.name,
        comment=None,
        likeness=likeness(call),
        seen_before_edit=None,
        **preview_reads.fresh_columns(
            transaction,
            call,
            not records.is_approval(request),
            transaction.json_content(request.original_arguments),
        ),
    )
    records.log(
        transaction, edited, "request.edited", person.name, was=request.digest, content={"arguments": kept}
    )
    return edited
