"""A person's edit of a held call: checking it, showing what it would do, and putting it in the call's place."""

from collections.abc import Hashable

from sayso.core import jsontext
from sayso.core.call import Call, digest_of
from sayso.core.errors import InvalidInput
from sayso.core.jsontext import Object
from sayso.core.request import NO_PREVIEW, Request
from sayso.core.roles import Actor, Permission
from sayso.core.verdict import Action, Verdict
from sayso.decision import approvers, vote
from sayso.decision.rule import Trigger
from sayso.policy import ambiguity, quorum, statements
from sayso.policy.likeness import likeness
from sayso.service.context import Service
from sayso.service.controls import verdicts
from sayso.service.people import directory
from sayso.service.requests import drafts, facts, preview_reads, previews, records, undos
from sayso.service.requests.preview_reads import Measured
from sayso.store import contents, request_queries
from sayso.store.transaction import Snapshot, Transaction


def check(service: Service, person: Actor, request_id: str, arguments: Object) -> None:
    """Raises `InvalidInput` for an edit that could not run."""
    with service.peek() as snapshot:
        request = records.visible(snapshot, person, request_id)
        call = records.call_of(snapshot, request)
        if request.is_approval and arguments and not call.arguments:
            raise InvalidInput(
                "This request has no payload, so its agent would not hear of an edit. Reject it with a comment."
            )
        if request.is_asked_by_a_person:
            raise InvalidInput(
                f"{'An undo' if request.undoes else 'A change under governance'} cannot be edited."
            )
        ambiguity.check_edit(call, arguments)
        _verdict_on(snapshot, request, preview_reads.edited_call(snapshot, request, arguments))


def _verdict_on(snapshot: Snapshot, request: Request, edited: Call) -> Verdict:
    verdict = verdicts.verdict_on(snapshot, edited, request.is_approval)
    if verdict.action is Action.DENY:
        raise InvalidInput(
            f"The policy refuses the edited call, so the request is unchanged. {verdict.reason}"
        )
    return verdict


def review(service: Service, person: Actor, request_id: str, arguments: Object) -> Object:
    """What the person should know of the edit that they are trying. Its preview may still be `pending`."""
    service.require(person, Permission.DECIDE)
    with service.read() as snapshot:
        request = records.visible(snapshot, person, request_id)
        call, draft = records.call_of(snapshot, request), drafts.of(snapshot, request, person.name, arguments)
        preview = Measured.parse(draft.preview) if draft and draft.preview else None
        shown = draft and ({**preview.shown, "digest": draft.stamp} if preview else previews.awaited(request))
        edited = preview_reads.edited_call(snapshot, request, arguments)
        if preview:
            edited = edited._replace(preview=preview.facts, findings=preview.findings or edited.findings)
        verdict = _verdict_on(snapshot, request, edited)
        warnings = [*_surprises(snapshot, request, call, edited, preview), *ambiguity.warnings(edited)]
        asked = approvers.of(request._replace(quorum=verdict.quorum, routing=verdict.routing))
        evaluation = verdicts.evaluation_of(snapshot, edited)
        statement = evaluation and evaluation.statement
        way_back = undos.foresee(snapshot, request, edited, shown)
        alone = {person.name: directory.everyone(snapshot).get(person.name, set())}
    if verdict.quorum != request.quorum:
        warnings.append(f"As edited, the call needs {quorum.in_words(verdict.quorum)}. {verdict.reason}")
    if any(each.person != person.name for each in request.votes):
        warnings.append("An edit voids the approvals given so far.")
    lacking = None if asked.is_met(alone) else quorum.in_words(asked.missing(alone))
    sql = statement.shown if statement else None
    return {"warnings": warnings, "preview": shown, "then_needs": lacking, "sql": sql, "way_back": way_back}


def _surprises(
    snapshot: Snapshot, request: Request, call: Call, edited: Call, preview: Measured | None
) -> list[str]:
    evaluation = verdicts.evaluation_of(snapshot, call)
    entries = evaluation.terms.sql if evaluation else ()
    found = []
    if statements.lacks_where(entries, edited):
        was_lost = not statements.lacks_where(entries, call)
        found.append(
            f"The statement has {'lost its' if was_lost else 'no'} WHERE, so nothing limits its rows."
        )
    seen, now = preview_reads.baseline_of(snapshot, request.preview.measured), preview and preview.baseline
    if preview and seen and now and not seen.covers(now):
        is_another_file = preview.shown["kind"] == "file" and now.selector != seen.selector
        if is_another_file and edited.preview and not edited.preview["is_new"]:
            found.append("The path now leads to a file that exists, and the call overwrites or changes it.")
        else:
            found.append(
                "The call now acts on something that the card did not show, or that has changed since."
            )
    return found


def is_new(snapshot: Snapshot, request: Request, arguments: Object) -> bool:
    return _compared(snapshot, request, arguments)[0]


def _compared(snapshot: Snapshot, request: Request, arguments: Object) -> tuple[bool, str]:
    """Whether the edit changes anything, and its likeness. Both are slow for a large call."""

    def work(fresh: Snapshot) -> tuple[bool, str]:
        call = records.call_of(fresh, request)
        return digest_of(arguments) != digest_of(call.arguments), likeness(call._replace(arguments=arguments))

    return snapshot.compute(("compared", request.arguments), work)


def apply(
    transaction: Transaction, request: Request, person: Actor, arguments: Object, named: str | None
) -> tuple[Request, str | None, Hashable]:
    """An edit is a new call: earlier votes lapse, and the policy judges it.

    `named` is the preview that the person saw, of the edit or of the call before it. Returns the edited request,
    the digest of that preview, and the key for `facts.of`.
    """
    draft = drafts.of(transaction, request, person.name, arguments)
    has_seen_draft = draft is not None and draft.preview is not None and draft.stamp == named
    seen = None if named == NO_PREVIEW else vote.preview_seen(request, None if has_seen_draft else named)
    call = records.call_of(transaction, request)._replace(arguments=arguments)
    planned = preview_reads.plan_edit(transaction, request, arguments)
    reads = planned if isinstance(planned, list) else []
    is_draft_current = draft is not None and jsontext.parse(draft.looks) == reads

    kept, like = contents.keep(transaction, arguments), _compared(transaction, request, arguments)[1]
    contents.discard(transaction, request.preview.reads, request.preview.facts)
    change = vote.edit(
        request._replace(findings=None) if request.server.engine else request,
        person.name,
        kept,
        call.digest(kept, request.input),
        like,
        preview_reads.start(transaction, planned),
    )
    key: Hashable = "edit"
    if draft and draft.preview and is_draft_current and reads:
        change, key = (
            change.then(previews.keep(transaction, change.request, Measured.parse(draft.preview))),
            draft.stamp,
        )
    edited = change.request._replace(unknown_twin=request_queries.unknown_like(transaction, like))

    # An approval for another file only tells a hook's agent what to ask for, and that call gets its own preview.
    is_asked_anew = preview_reads.is_for_another_file(
        call, contents.value(transaction, request.original_arguments)
    )
    earlier = seen or request.preview.seen_before_edit
    if has_seen_draft and is_draft_current:
        seen = edited.preview.measured
    elif (reads or earlier) and not is_asked_anew:
        edited = edited._replace(preview=edited.preview._replace(seen_before_edit=earlier or NO_PREVIEW))
    change = change.then(facts.rule_on(transaction, edited, Trigger.REVIEW, key))
    return records.save(transaction, request, change), seen, key
