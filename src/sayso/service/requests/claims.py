"""The claim, with which every approved call begins, and the report that ends it."""

import re
from contextlib import suppress
from functools import partial

from sayso.audit.entries import is_settled_by_hand
from sayso.core import display, jsontext, lifecycle, limits, local, roles
from sayso.core.database import Directions
from sayso.core.errors import Conflict, InvalidInput
from sayso.core.lifecycle import Status
from sayso.core.protocol import Claim, ClaimAnswer, PreviewReply, Report, Start
from sayso.core.request import Preview, PreviewState, Request
from sayso.core.roles import Actor, Permission
from sayso.decision import claim as decide
from sayso.decision import commit
from sayso.decision.change import expire, move
from sayso.decision.claim import Attempt, Outcome
from sayso.effects import files
from sayso.effects.database.replies import reported_count
from sayso.policy import statements
from sayso.service.context import Service
from sayso.service.controls import verdicts
from sayso.service.databases import catalogues, directions
from sayso.service.people import credentials
from sayso.service.requests import creation, facts, feed, presence, preview_reads, previews, records
from sayso.service.requests.preview_reads import Measured
from sayso.service.workspaces import changes
from sayso.store import contents, log, relays, request_queries, requests
from sayso.store.transaction import Snapshot, Transaction

_ERROR_TEXT = re.compile(r"\s*(\w+ )?error\b", re.IGNORECASE)
_LONGEST_REPLY = 100_000
_ENDINGS = ("request.succeeded", "request.failed", "outcome.reported")


def claim(
    service: Service,
    agent: Actor,
    relay_id: str,
    request_id: str,
    definition: str | None,
    replies: list[PreviewReply] | None = None,
    start: Start | None = None,
) -> ClaimAnswer:
    """Give the right to send a call to one relay. That relay may ask again, should the answer be lost."""
    service.adopt_policy()
    relay = presence.relay_of(service, agent, relay_id)

    def work(transaction: Transaction) -> ClaimAnswer:
        request = records.get(transaction, request_id, agent.name)
        credentials.check(transaction, agent, Permission.CALL, transaction.now)
        request = records.save(transaction, request, expire(request, transaction.now))
        input = contents.value(transaction, request.input)
        if decide.may_claim(request, relay, transaction.controls):
            if request.relay_id != relay.id:
                presence.checked(service, agent, relay.id, relays.get(transaction, relay.id))
            if start and start["checkpoints"] is None and (paths := _written_paths(transaction, request)):
                state = feed.state_of(service, transaction, request, relay)
                return ClaimAnswer(request=state, claim=None, paths=paths)
            target = None if replies is None else previews.check_target(transaction, request, replies)
            is_hook, problem = bool(local.context_of(input)), start and start["problem"]
            request = _claim(transaction, request, Attempt(relay, definition, target, is_hook, problem))
            if start and start["checkpoints"] is not None and request.claimed_by == relay.id:
                changes.note_start(transaction, request, start)
        granted = None
        if request.status in (Status.RUNNING, Status.RELEASED) and request.claimed_by == relay.id:
            granted = Claim(
                tool=request.tool, arguments=contents.value(transaction, request.arguments) or {}, input=input
            )
            if request.server.engine:
                granted["directions"] = directions.for_request(
                    transaction, request, _for_the_write(transaction, request)
                )
        return ClaimAnswer(request=feed.state_of(service, transaction, request, relay), claim=granted)

    return service.transact(work, records.lock_on(request_id))


def _written_paths(snapshot: Snapshot, request: Request) -> list[str]:
    return files.written_paths(request.tool, contents.value(snapshot, request.arguments) or {})


def _for_the_write(snapshot: Snapshot, request: Request) -> Directions:
    """Where people, or rules on a preview, have had no effect to go by, no row may change."""
    if baseline := preview_reads.baseline_of(snapshot, request.preview.approved):
        return {"step": "write", "approved": baseline.before}
    needs_one = (
        request.decided_by
        or request.preview.approved
        or (request.judgement and request.judgement.verdict.uses_preview)
    )
    return {"step": "write", "approved": {}} if needs_one else {"step": "write"}


def _claim(transaction: Transaction, request: Request, attempt: Attempt) -> Request:
    attempt = attempt._replace(spare_id=records.new_id()) if attempt.target else attempt
    change = decide.claim(request, facts.of(transaction, request), attempt, transaction.now)
    if change.request.asked_again_as:
        _replace(transaction, change.request, attempt.spare_id)
    if change.request.status is Status.RELEASED:
        relays.mark_all_answered(transaction, request.id)
        change = change._replace(
            request=change.request._replace(waiters=request.waiters._replace(answered=True))
        )
    return records.save(transaction, request, change, told=attempt.relay.id)


def _replace(transaction: Transaction, stale: Request, new_id: str, found: Measured | None = None) -> None:
    """`found` is the effect that a rolled-back write had.

    The new request keeps a person's edit, and what a person decided goes back to a person.
    """
    call = records.call_of(transaction, stale)
    call = call._replace(preview=None, findings=(found and found.findings) or call.findings)
    again = creation.again(transaction, stale, call, needs_a_person=bool(stale.decided_by or stale.grant_id))
    again = again._replace(id=new_id, authority=new_id, replaces=stale.id)
    if stale.edited_by:
        again = again._replace(
            fingerprint=stale.fingerprint,
            first_round=stale.first_round,
            original_arguments=stale.original_arguments,
            edited_by=stale.edited_by,
        )
    if found:
        again = again._replace(preview=Preview(PreviewState.WANTED, transaction.now + limits.PREVIEW_TIME))
    again = records.save(transaction, None, creation.rule_on(transaction, again))
    if found and again.status is Status.PENDING:
        made = previews.keep(transaction, again, found)
        records.save(
            transaction, again, made.then(previews.rule_after(transaction, made.request, ("found", stale.id)))
        )


def _roll_back(transaction: Transaction, request: Request, replies: list[PreviewReply]) -> None:
    if not commit.is_uncommitted(request):
        raise Conflict(
            f"Request {request.id} is no uncommitted write of `sayso db`, so it was not rolled back."
        )
    call = records.call_of(transaction, request)
    found = transaction.compute("found", lambda fresh: preview_reads.measure(fresh, call, [], replies))
    change = commit.roll_back(request, successor := records.new_id(), transaction.now)
    _replace(transaction, change.request, successor, found)
    records.save(transaction, request, change)


def report(service: Service, agent: Actor, relay_id: str, request_id: str, reported: Report) -> None:
    """Record how a claimed call ended. A late report ends an `unknown` request, and corrects a person's finding."""
    relay = presence.relay_of(service, agent, relay_id)
    catalogues.forget(service, relay_id)

    def work(transaction: Transaction, has_whole_log: bool) -> bool:
        request = records.get(transaction, request_id, agent.name)
        credentials.check(transaction, agent, Permission.CALL, transaction.now)
        if request.claimed_by != relay.id or request.status is Status.RELEASED:
            raise Conflict(f"This relay has no claim on request {request.id}.")
        if reported["status"] == "stale":
            if request.status is Status.RUNNING:
                _roll_back(transaction, request, reported.get("sights") or [])
        # With a result, this report has come before.
        elif request.result is None and request.status not in lifecycle.ROLLED_BACK:
            outcome = _checked(transaction, request, reported)
            if request.status not in (Status.RUNNING, outcome.status):  # The agent was told otherwise.
                relays.supersede_answers(transaction, request.id, but=reported["answered"] or [""])
            if request.status not in (Status.RUNNING, Status.UNKNOWN):
                if not has_whole_log:
                    return False
                _correct(transaction, request, outcome, reported)
            elif outcome.status is not request.status:
                outcome = outcome._replace(result=_keep_result(transaction, reported))
                # A waiter that has joined since the relay made its report must still hear of the outcome.
                told = relay.id if request.waiters.size <= len(reported["answered"]) else None
                records.save(transaction, request, decide.report(request, outcome, transaction.now), told)
        if found := reported.get("changes"):
            changes.note_end(transaction, request, found, reported["status"])
        if reported["answered"]:
            relays.mark_answered(transaction, request.id, relay.id, reported["answered"])
        return True

    if not service.transact(partial(work, has_whole_log=False), records.lock_on(request_id)):
        service.database.drain()  # The log says who ended it. The sequencer's lock would come before a budget's.
        service.transact(partial(work, has_whole_log=True), records.lock_on(request_id))


def _keep_result(transaction: Transaction, reported: Report) -> str | None:
    return (
        None
        if reported["result"] is None
        else contents.keep_texts(transaction, [reported["result"].encode()])[0]
    )


def _checked(snapshot: Snapshot, request: Request, reported: Report) -> Outcome:
    """The relay's report, held against what can be seen of the effect."""
    outcome = Outcome(Status(reported["status"]), reported["reason"], question=reported["question"])
    if request.server.engine:
        if outcome.status is Status.UNKNOWN and commit.is_uncommitted(request):
            return outcome._replace(status=Status.FAILED, reason=f"{outcome.reason} Nothing was committed.")
        if outcome.status is Status.UNKNOWN and request.ticket and request.status is Status.RUNNING:
            return outcome._replace(status=Status.RUNNING)  # The next relay asks the engine.
        is_checked = outcome.status is Status.SUCCEEDED and request.preview.approved
        return outcome._replace(effect="seen") if is_checked else outcome
    if outcome.status is not Status.SUCCEEDED:
        return outcome
    if excess := _excess(snapshot, request, reported["result"] or ""):
        return outcome._replace(effect="exceeded", reason=excess)
    replies = reported.get("sights")
    is_seen = preview_reads.had_its_effect(snapshot, request, replies) if replies else None
    outcome = outcome._replace(effect=None if is_seen is None else "seen" if is_seen else "missing")
    if not is_seen and _is_a_sql_error(snapshot, request, reported["result"] or ""):
        return outcome._replace(status=Status.FAILED, reason="The server answered with the text of an error.")
    if is_seen is False:  # Not `failed`: the change may yet come, or be hidden from the preview's reads.
        reason = "The server reported no error, but afterwards Sayso saw none of the change."
        return outcome._replace(status=Status.UNKNOWN, reason=reason)
    return outcome


def _text_of(reply: str) -> str:
    with suppress(InvalidInput):
        if len(reply) <= _LONGEST_REPLY:
            return display.result_text(jsontext.object_at(jsontext.parse_foreign(reply.encode()), "result"))
    return ""


def _excess(snapshot: Snapshot, request: Request, reply: str) -> str | None:
    """Says so if a SQL server reports more rows than the preview showed."""
    baseline = preview_reads.baseline_of(snapshot, request.preview.approved)
    shown = baseline.before.get("direct") if baseline and isinstance(baseline.before, dict) else None
    reported = None if shown is None else reported_count(_text_of(reply))
    if shown is None or reported is None or reported <= shown:
        return None
    return f"The server reports that it changed {reported:,} rows, and the preview had counted {shown:,}."


def _is_a_sql_error(snapshot: Snapshot, request: Request, reply: str) -> bool:
    """Popular SQL servers give the engine's errors as ordinary results."""
    if not _ERROR_TEXT.match(_text_of(reply)):
        return False
    call = records.call_of(snapshot, request)
    evaluation = verdicts.evaluation_of(snapshot, call)
    return bool(statements.likely_entries(evaluation.terms.sql if evaluation else (), call))


def _correct(transaction: Transaction, request: Request, outcome: Outcome, reported: Report) -> None:
    has_run = (request.status, outcome.status) == (Status.FAILED, Status.SUCCEEDED)
    retries = requests.lock(
        transaction, request_queries.approved_like(transaction, request) if has_run else []
    )
    ending = jsontext.parse(
        log.find(transaction, 1, from_end=True, request=request.id, events=_ENDINGS)[0].line
    )
    if outcome.status is Status.UNKNOWN or not is_settled_by_hand(ending):
        return
    result = None if records.is_erased(transaction, request) else _keep_result(transaction, reported)
    records.save(
        transaction, request, decide.correct(request, outcome._replace(result=result), ending["actor"])
    )
    for retry in retries:
        if retry.status is Status.APPROVED:
            reason = f"It looks like a repeat of request {request.id}, which turns out to have run."
            records.save(
                transaction, retry, move(retry, Status.STALE, roles.SAYSO, transaction.now, reason=reason)
            )
