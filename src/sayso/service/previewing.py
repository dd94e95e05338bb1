"""A request's preview: taking it from the relay, showing it, and looking again before the call is sent."""

from sayso.core import differences, roles
from sayso.core.gate import Sight
from sayso.core.jsontext import Object
from sayso.core.lifecycle import Status
from sayso.core.roles import Actor
from sayso.service import creating, looks, presence, records, settling
from sayso.service.context import Service
from sayso.service.looks import PreviewState
from sayso.store.transaction import Row, Snapshot, Transaction

_AWAITED = (PreviewState.WANTED, PreviewState.LATE)


def take(
    service: Service, agent: Actor, relay_id: str, request_id: str, stamp: str, sights: list[Sight]
) -> None:
    """`stamp` names the looks that were made, so that those for a call since edited are dropped."""

    def is_awaited(request: Row) -> bool:
        return (
            request.status == Status.PENDING
            and request.preview_state in _AWAITED
            and (request.relay_id, request.looks) == (relay_id, stamp)
        )

    with service.read() as snapshot:
        presence.relay_of(snapshot, agent, relay_id)
        request = records.get(snapshot, request_id, agent.name)
        if not is_awaited(request):
            return
        preview = looks.measure(
            snapshot, records.call_of(snapshot, request), snapshot.json_content(stamp), sights
        )
    with service.change() as transaction:
        request = records.get(transaction, request_id)
        if is_awaited(request):
            facts, kept = preview.pop("facts", None), transaction.keep(preview)
            request = records.update(
                transaction,
                request,
                preview_state=preview["status"],
                preview=kept,
                preview_facts=facts and transaction.keep(facts),
            )
            records.log(
                transaction,
                request,
                "preview.made",
                agent.name,
                status=preview["status"],
                content={"preview": kept},
            )
            settling.settle_after_preview(transaction, request)


def look_again(transaction: Transaction, request: Row, sights: list[Sight]) -> Row:
    """The request itself if its target is as it was shown. Else it is stale, and a new one takes its place."""
    call = records.call_of(transaction, request)
    now = looks.measure(transaction, call, transaction.json_content(request.looks), sights)
    if now.get("target") == transaction.json_content(request.bound_to)["target"]:
        records.log(transaction, request, "preview.confirmed", roles.SAYSO, preview=request.bound_to)
        return request
    what = "had changed since it was approved" if "target" in now else "could not be looked at again"
    # It keeps the person's edit, and what a person decided goes back to a person.
    kept = ("fingerprint", "first_round", "original_arguments", "edited_by") if request.edited_by else ()
    again = creating.create(
        transaction,
        request.relay_id,
        call._replace(preview=None),
        may_allow=request.decided_by is None,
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
            return looks.unavailable("The request was decided before there was one.")
        if presence.is_gone(snapshot, request.relay_id):
            return looks.unavailable("No relay is connected to the server.")
        is_late = request.preview_state == PreviewState.LATE
        return looks.unavailable("The server has not answered in time.") if is_late else {"status": "pending"}
    preview: Object = snapshot.json_content(request.preview) or looks.unavailable("It has been erased.")
    target = preview.pop("target", None)
    before = request.replaces and snapshot.json_content(records.get(snapshot, request.replaces).bound_to)
    if target is not None and before and "target" in before:
        moved = differences.of_lines(before["target"].split("\n"), target.split("\n"))
        preview["moved"] = [sign + text for sign, text in moved]
    return {**preview, "digest": request.preview if target is not None else None}
