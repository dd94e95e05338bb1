"""Accepting a new or changed tool, which releases the calls that waited only for that."""

from sayso.core.call import is_hinted_read
from sayso.core.errors import Conflict, NotFound
from sayso.core.jsontext import Object
from sayso.core.request import PreviewState, Request
from sayso.core.roles import Actor, Permission
from sayso.core.verdict import Action, Verdict
from sayso.decision import approvers
from sayso.service.context import Service
from sayso.service.controls import policies, releases, review, tools
from sayso.service.controls.releases import Digests, Releases
from sayso.service.people import credentials, directory, proofs
from sayso.service.requests import facts, lists
from sayso.store import contents, pins, request_queries
from sayso.store.database import Locks
from sayso.store.pins import Tool
from sayso.store.transaction import Snapshot, Transaction

_ACTION = "Accepting it"


class _DryRun(Exception):
    """Rolls its transaction back."""


def accept(
    service: Service,
    person: Actor,
    agent: str,
    server: str,
    name: str,
    digest: str,
    shown: Digests | None = None,
) -> list[str]:
    """Take the definition that the person saw, `digest`, as if the server had always listed it.

    Its hint then counts again, in place of a person's word that it only reads. Returns the requests that it has
    released. With `shown`, it releases no others.
    """
    service.require(person, Permission.DECIDE)
    service.follow_policy()
    with proofs.signing(service, person) as person, service.change(Locks(controls=True)) as transaction:
        credentials.check(transaction, person, Permission.DECIDE, transaction.now)
        proofs.begin(transaction, person)
        released = _accept(transaction, person, _as_seen(transaction, agent, server, name, digest))
        if refusal := released.refusal(person, _ACTION, shown):
            raise refusal
        proofs.sign(
            service, transaction, person, "tool.accepted", is_needed=policies.needs_passkey(transaction)
        )
        return list(released.seen)


def try_out(service: Service, person: Actor, agent: str, server: str, name: str, digest: str) -> Object:
    """The tool, and what `accept` would release. Nothing is stored."""
    service.require(person, Permission.DECIDE)
    service.follow_policy()
    try:
        with service.change(Locks(controls=True)) as transaction:
            tool = _as_seen(transaction, agent, server, name, digest)
            raise _DryRun(tool, _accept(transaction, person, tool))
    except _DryRun as tried:
        tool, released = tried.args
    refusal = released.refusal(person, _ACTION)
    with service.read() as snapshot:
        return {
            "tool": tools.describe(snapshot, tool),
            "releases": released.seen,
            "requests": list(map(lists.row, request_queries.lines(snapshot, released.seen))),
            "hidden": released.hidden,
            "obstacle": refusal and str(refusal),
        }


def _as_seen(snapshot: Snapshot, agent: str, server: str, name: str, digest: str) -> Tool:
    tool = pins.get(snapshot, agent, server, name)
    if tool is None:
        raise NotFound(f"Sayso has seen no tool {name} of {server}. `sayso tools` lists them.")
    if tool.definition != digest:
        raise Conflict(f"{name} has changed again since you saw it. Look at it again.")
    return tool


def _accept(transaction: Transaction, person: Actor, tool: Tool) -> Releases:
    waiting = list(releases.still_pending(transaction, request_queries.pending_of_tool(transaction, tool)))
    before = [facts.verdict_of(transaction, each, ("unaccepted", each.id)) for each in waiting]
    is_read = is_hinted_read(contents.definition(transaction, tool.definition))
    tools.keep_accepted(transaction, person, tool, is_read)
    people, seen, hidden = directory.everyone(transaction), {}, 0
    for request, was in zip(waiting, before, strict=True):
        if not _waited_for_it(request, was, facts.verdict_of(transaction, request)):
            review.rule_again(transaction, request)  # so that its reason no longer asks for this
        elif releases.offer(transaction, request):
            if approvers.can_see(request, person, people):
                seen[request.id] = request.digest
            else:
                hidden += 1
    return Releases(seen, hidden)


def _waited_for_it(request: Request, before: Verdict, after: Verdict) -> bool:
    """One that a looser policy allowed already was left to people, and stays theirs."""
    is_undecided = after.uses_preview and request.preview.state is PreviewState.WANTED
    return before.action is Action.ASK and (after.action is Action.ALLOW or is_undecided)
