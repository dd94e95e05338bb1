"""Whether governance is in force, and that someone always remains who can meet it."""

from contextlib import suppress

from sayso.config import policy_file
from sayso.config.yamlfile import InvalidFile, read_text
from sayso.core import roles
from sayso.core.errors import Conflict
from sayso.core.jsontext import Object
from sayso.policy import quorum
from sayso.policy.rules import Governance
from sayso.service.context import Service
from sayso.service.controls import policies
from sayso.service.people import directory
from sayso.service.wakeups import PEOPLE
from sayso.store import controls, passkeys
from sayso.store.transaction import Snapshot, Transaction


def in_force(snapshot: Snapshot) -> Governance | None:
    policy = policies.in_force(snapshot)
    return policy.governance if policy and controls.is_governed(snapshot) else None


def lack(snapshot: Snapshot, governance: Governance | None) -> str | None:
    """Whom it needs, and has not got."""
    if governance is None:
        return None
    able = {each.name: each.groups for each in directory.deciders(snapshot) if each.issued_at is not None}
    able[roles.OWNER] = frozenset()
    if governance.routing.needs_passkey:
        holders = passkeys.holders(snapshot)
        able = {name: groups for name, groups in able.items() if name in holders}
    if quorum.is_met(governance.approvers, able):
        return None
    having = "a passkey" if governance.routing.needs_passkey else "a credential"
    return f"{quorum.in_words(quorum.missing(governance.approvers, able))} with {having}"


def notice(service: Service, snapshot: Snapshot) -> str | None:
    policy = policies.in_force(snapshot)
    if controls.is_governed(snapshot) and not (
        service.database.is_shared or snapshot.controls.policy_problem
    ):
        with suppress(InvalidFile):
            if policy_file.version_of(read_text(service.home.policy) or "") != snapshot.controls.policy:
                return (
                    "policy.yaml has an edit that is not approved, so the earlier policy stays in force. "
                    "Controls shows that one."
                )
    if policy and policy.governance and not controls.is_governed(snapshot):
        return (
            f"Governance is not in force yet: it lacks {lack(snapshot, policy.governance)}. "
            "Until then, changes of the policy, people and credentials are made at once."
        )
    return None


def describe(service: Service) -> Object:
    with service.read() as snapshot:
        return {
            "is_governed": controls.is_governed(snapshot),
            "governance_problem": notice(service, snapshot),
        }


def update(transaction: Transaction) -> None:
    """It begins once enough people can meet it, so that a team can be set up. Only a change of policy ends it."""
    policy, is_governed = policies.in_force(transaction), controls.is_governed(transaction)
    if policy is None or is_governed == (policy.governance is not None):
        return
    if is_governed or not lack(transaction, policy.governance):
        controls.set_governed(transaction, not is_governed)
        transaction.topics.add(PEOPLE)
        if not is_governed:
            transaction.log("governance.began", roles.SAYSO)


def check_it_can_be_met(snapshot: Snapshot, governance: Governance | None) -> None:
    if lacking := lack(snapshot, governance):
        raise Conflict(
            f"After this, no change could be approved: the policy would lack {lacking}. Add someone first. "
            "If a credential is lost and that cannot be done, use `sayso policy apply FILE --recover`."
        )
