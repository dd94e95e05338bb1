"""Holds each change of the policy, people or credentials to the request under governance that asked for it."""

from collections.abc import Set

from sayso.core import roles
from sayso.core.jsontext import Object
from sayso.core.roles import Role

_OF_POLICY = ("apply_policy", "recover_policy")
_MADE_BY = {
    "policy.changed": _OF_POLICY,
    "person.added": ("add_person", "create_token"),
    "person.changed": ("change_person", "create_token"),
    "person.removed": ("remove_person",),
    "person.reset": ("add_person", "change_person", "create_token", "create_link"),
    "token.created": ("create_token",),
    "passkey.enrolled": ("enrol_passkey",),
}


def needs_a_request(entry: Object) -> bool:
    """The provider, a laptop's relay and one's own passkey act without one."""
    event, actor = entry["event"], entry["actor"]
    if event == "policy.changed" or event not in _MADE_BY:
        return event in _MADE_BY
    if event == "passkey.enrolled":
        return "proof" not in entry
    return actor != roles.SAYSO and (actor, entry.get("role")) != (roles.HOME, Role.AGENT)


def is_asked_for(entry: Object, tool: str, arguments: Object | None, groups_before: Set[str]) -> bool:
    """`arguments` is None once they are erased."""
    if tool not in _MADE_BY[entry["event"]] or arguments is None:
        return tool in _MADE_BY[entry["event"]]
    if tool in _OF_POLICY:
        return bool(entry["policy"] == arguments["version"])
    if entry["event"] == "person.removed" and entry["role"] == Role.AGENT:  # They go with their person.
        return True
    groups = {*groups_before, *(group.casefold() for group in arguments.get("groups", ()))}
    return (
        entry["principal"].casefold() == arguments["name"].strip().casefold()
        and ("role" not in entry or entry["role"] == arguments.get("role", entry["role"]))
        and groups.issuperset(entry.get("groups", ()))
    )
