"""The one way in which the policy, people and credentials change: at once, or under governance as a request."""

from collections.abc import Callable
from typing import Any, NamedTuple

from sayso.config import policy_file
from sayso.core import differences, limits, roles, times
from sayso.core.call import Call, Server, digest_of
from sayso.core.errors import Conflict, LimitReached
from sayso.core.jsontext import Object
from sayso.core.lifecycle import Status
from sayso.core.request import Kind, Preview, PreviewState, Request
from sayso.core.roles import Actor, Permission
from sayso.decision.change import log, move, withdraw
from sayso.service.context import Service
from sayso.service.controls import policies, review, verdicts
from sayso.service.governance import operations, terms
from sayso.service.governance.operations import Operation
from sayso.service.people import credentials, directory, ownership
from sayso.service.requests import creation, records
from sayso.service.requests.creation import Judged, Prints
from sayso.store import contents, previews, request_queries, requests
from sayso.store.database import Locks
from sayso.store.people import Principal
from sayso.store.transaction import Snapshot, Transaction

SERVER = Server("sayso", digest_of("governance"), "None: Sayso makes the change itself.")
_RECOVERY_LIFETIME = 7 * 24 * limits.HOUR
_TITLES = {
    "add_person": "Adds {name}",
    "change_person": "Changes {name}",
    "remove_person": "Removes {name}",
    "create_token": "Makes a token or key for {name}",
    "create_link": "Makes a sign-in link for {name}",
    "reset_owner": "Ends the passkeys and sessions of {name}",
    "enrol_passkey": "Enrols the first passkey of {name}",
    operations.APPLY_POLICY: "Changes the policy",
    operations.RECOVER_POLICY: "Replaces the policy",
}


class Outcome(NamedTuple):
    result: Any = None
    held: Request | None = None
    """The request that it has become."""
    has_reset: bool = False


class _Tried(Exception):
    """Rolls its transaction back, and has the target's text before and after."""


def make(
    service: Service,
    actor: Actor,
    operation: Operation,
    permission: Permission = Permission.MANAGE,
    check: Callable[[Transaction], None] = lambda _: None,
    is_exempt: bool = False,
) -> Outcome:
    """Of people or credentials. `check` raises if the actor may not, as things stand under the lock."""
    service.require(actor, permission, "change people, agents and their credentials")
    service.follow_policy()
    try:
        with review.changing_controls(service) as transaction:
            credentials.check(transaction, actor, permission, transaction.now)
            check(transaction)
            is_held = terms.in_force(transaction) is not None and not is_exempt
            before = operations.target_text(transaction, operation) if is_held else ""
            result = _run(transaction, actor.name, operation)
            has_reset = any(event.name == "person.reset" for event in transaction.events)
            if is_held and (after := operations.target_text(transaction, operation)) != before:
                raise _Tried(before, after, has_reset)
            return Outcome(result, None, has_reset)
    except _Tried as tried:
        before, after, has_reset = tried.args
    with service.change(Locks(controls=True)) as transaction:
        credentials.check(transaction, actor, permission, transaction.now)
        theirs = sum(each.requester == actor.name for each in _pending(transaction))
        if theirs >= limits.OWN_CHANGES and Permission.MANAGE not in actor.permissions:
            raise LimitReached(
                f"You have {theirs} changes waiting for approval. Wait until some are decided."
            )
        return Outcome(
            None, _propose(transaction, actor.name, operation, before, after, has_reset), has_reset
        )


def _run(transaction: Transaction, by: str, operation: Operation) -> Any:
    could_be_met = not terms.lack(transaction, terms.in_force(transaction))
    result = operations.run(transaction, by, operation)
    if could_be_met:
        terms.check_it_can_be_met(transaction, terms.in_force(transaction))
    terms.update(transaction)
    return result


def change_policy(transaction: Transaction, by: str, operation: Operation) -> Request | None:
    """Returns the request that it has become, or None if it is in force. The caller then writes the file."""
    text = operation.material["text"]
    if terms.in_force(transaction) is None or policy_file.version_of(text) == transaction.controls.policy:
        _run(transaction, by, operation)
        return None
    terms.check_it_can_be_met(transaction, policies.compile_text("policy.yaml", text).governance)
    return _propose(transaction, by, operation, operations.target_text(transaction, operation), text)


def _propose(
    transaction: Transaction, by: str, operation: Operation, before: str, after: str, has_reset: bool = False
) -> Request:
    about = {"material": operation.material, "basis": operations.basis(operation, by, before)}
    definition = {"name": operation.tool, "inputSchema": {"type": "object", "additionalProperties": True}}
    call = Call(roles.SAYSO, SERVER, operation.tool, definition, operation.arguments, about, requester=by)
    prints = Prints.of(call)
    for earlier in _pending(transaction):
        if (earlier.fingerprint, earlier.requester) == (prints.fingerprint, by):
            return earlier
    judged = Judged(verdicts.verdict_on(transaction, call), None)
    shown = contents.keep(transaction, _preview(operation, before, after, has_reset))
    draft = creation.draft(transaction, call, prints, judged, None)._replace(
        kind=Kind.CHANGE, needs_a_person=True, preview=Preview(PreviewState.MEASURED, shown=shown)
    )
    if operation.tool == operations.RECOVER_POLICY:
        draft = draft._replace(expires_at=transaction.now + _RECOVERY_LIFETIME)
    intake = request_queries.intake(transaction, draft.agent, draft.first_round, draft.likeness)
    # A full queue must not keep out a recovery.
    change = creation.rule_on(transaction, draft, intake._replace(pending=0) if by == roles.OWNER else intake)
    made = log(
        change.request, "preview.made", roles.SAYSO, status=PreviewState.MEASURED, content={"preview": shown}
    )
    request = records.save(transaction, None, change.then(made))
    previews.add(transaction, shown, request.id, None)
    return request


def _preview(operation: Operation, before: str, after: str, has_reset: bool) -> Object:
    warnings = []
    if has_reset:
        warnings.append(
            "It resets their credentials: all that they have end, and whoever asked holds the new one."
        )
    if operation.tool == operations.RECOVER_POLICY:
        warnings.append(
            "This is a recovery. Unless someone rejects it, it can take effect after a day, unapproved."
        )
    return {
        "status": PreviewState.MEASURED,
        "kind": "change",
        "summary": _TITLES[operation.tool].format_map(operation.arguments) + ".",
        "diff": [sign + text for sign, text in differences.of_files(before, after)],
        "warnings": warnings,
    }


def _pending(transaction: Transaction) -> list[Request]:
    found = requests.lock(transaction, request_queries.unclaimed(transaction, roles.SAYSO))
    return [request for request in found if request.expires_at > transaction.now]


def _operation_of(snapshot: Snapshot, request: Request) -> Operation:
    call = records.call_of(snapshot, request)
    return Operation(call.tool, call.arguments, (call.input or {})["material"])


def withdraw_those_of_the_file(transaction: Transaction, but_for: Request | None) -> None:
    for request in _pending(transaction):
        if _operation_of(transaction, request).material.get("file") and request.id != (
            but_for and but_for.id
        ):
            reason = "The file has changed again."
            records.save(transaction, request, withdraw(request, roles.SAYSO, transaction.now, reason))


def carry_out(service: Service, transaction: Transaction, request: Request) -> Request:
    """In the transaction that has approved it, so that it is made once, and is never left approved."""
    operation, by, now = _operation_of(transaction, request), request.requester or "", transaction.now
    if why := _why_stale(transaction, request, operation):
        return records.save(transaction, request, move(request, Status.STALE, roles.SAYSO, now, reason=why))
    request = records.save(transaction, request, move(request, Status.RUNNING, by, now))
    try:
        _run(transaction, by, operation)
    except Conflict as error:
        raise Conflict(f"Nothing was decided, since this change can no longer be made. {error}") from None
    known = None if operation.is_of_policy else directory.find(transaction, operation.arguments["name"])
    if known and known.issued_at == now:
        _confirm_by_votes(transaction, request, known)
    request = records.get(transaction, request.id)
    request = records.save(transaction, request, move(request, Status.SUCCEEDED, roles.SAYSO, now))
    if operation.is_of_policy and not (operation.material["file"] or service.database.is_shared):
        service.home.write(service.home.policy, operation.material["text"])
    return request


def _confirm_by_votes(transaction: Transaction, request: Request, known: Principal) -> None:
    """A second admin who has approved a reset has confirmed it."""
    for vote in request.votes:
        if not (vote.is_provisional or ownership.confirmation_refusal(transaction, vote.person, known)):
            ownership.confirm(transaction, vote.person, known)
            return


def _why_stale(transaction: Transaction, request: Request, operation: Operation) -> str | None:
    by, asked_on = request.requester or "", contents.value(transaction, request.input)["basis"]
    if operations.basis(operation, by, operations.target_text(transaction, operation)) != asked_on:
        return "What it would change has changed since it was asked for. Ask for it again."
    actor = credentials.actor_named(transaction, by)
    may = by == roles.HOME or (
        actor and (Permission.MANAGE in actor.permissions or by == operation.arguments.get("name"))
    )
    return None if may else f"{by}, who asked for it, may no longer make it."


def finish_recovery(service: Service, transaction: Transaction, request: Request) -> Request:
    """The way back where governance can no longer be met. Everyone who was asked has had a day to reject it."""
    if transaction.now < request.created_at + limits.RECOVERY_WAIT:
        return request
    reason = f"Nobody has rejected this recovery in {times.span(limits.RECOVERY_WAIT)}."
    approved = move(request, Status.APPROVED, roles.OWNER, transaction.now, reason=reason, is_unopposed=True)
    return carry_out(service, transaction, records.save(transaction, request, approved))
