"""Whom an agent's request for an approval names, as the groups of a quorum."""

from sayso.core import jsontext
from sayso.core.errors import InvalidInput
from sayso.core.jsontext import Object
from sayso.core.shapes import Ask
from sayso.core.verdict import Escalation, Quorum, Routing
from sayso.policy import quorum
from sayso.service.people import directory
from sayso.store.transaction import Snapshot

_GROUP = "group:"


def of(snapshot: Snapshot, asked: Ask) -> Object:
    """An agent's escalation lets people stand in only for those whom the agent itself named, never for the policy's."""
    needed = _quorum(snapshot, "approvers", asked.approvers, asked.required)
    if (asked.remind_after_sec or 0) >= asked.expires_in_sec:
        raise InvalidInput("remind_after_sec: it must be less than expires_in_sec.")
    after = float(asked.remind_after_sec or asked.expires_in_sec / 2)
    to = _quorum(snapshot, "escalate_to", asked.escalate_to, 1)
    routing = Routing(
        False, asked.remind_after_sec, tuple(Escalation(after, group, tuple(needed)) for group in to)
    )
    if routing == Routing():
        return {"asked_of": needed}
    # Only a rule can ask for a passkey, so that field stays out of the call's identity.
    return {"asked_of": needed, "routing": jsontext.parse(jsontext.dump(routing[:3]))}


def _quorum(snapshot: Snapshot, field: str, given: list[str], required: int) -> Quorum:
    people, everyone = directory.deciders(snapshot), directory.everyone(snapshot)
    named = [name.strip().casefold() for name in given]
    if not named:
        return _enough(required, [person.name for person in people]) if required > 1 else {}
    # On a laptop there is one person to ask, whatever they are called.
    is_laptop = not people or (
        len(people) == 1 and people[0].email is None and all("@" in name for name in named)
    )
    if is_laptop and required == 1:
        return {}
    known = {each for groups in everyone.values() for each in groups}
    if len(named) == 1 and named[0] in known - {name.casefold() for name in everyone}:
        named = [_GROUP + named[0]]
    if any(name.startswith(_GROUP) for name in named):
        if len(named) > 1:
            raise InvalidInput(f"{field}: give people, or one group.")
        group = named[0].removeprefix(_GROUP).strip()
        if (size := sum(group in groups for groups in everyone.values())) < required:
            listed = ", ".join(sorted(known)) or "none"
            raise InvalidInput(
                f"The group {group!r} has {size} approvers, and {required} are needed. Groups: {listed}."
            )
        return {quorum.asked_of_group(group): required}
    by_name = {name.casefold(): name for name in everyone} | {
        each.email.casefold(): each.name for each in people if each.email
    }
    if unknown := [name for name in named if name not in by_name]:
        raise InvalidInput(
            f"There is no approver {unknown[0]!r}. Name one of: {', '.join(sorted(everyone))}; or group:KEY."
        )
    return _enough(required, sorted({by_name[name] for name in named}))


def _enough(required: int, names: list[str]) -> Quorum:
    if required > len(names):
        raise InvalidInput(f"required: {required} is more than the {len(names)} approvers there are to ask.")
    return {quorum.asked_of_people(names): required}
