"""Each change that governance can hold, as data that a request keeps, and how it is carried out."""

from collections.abc import Callable
from typing import Any, NamedTuple

from sayso.config import policy_file
from sayso.core import events, limits, roles, times
from sayso.core.call import digest_of
from sayso.core.errors import Conflict
from sayso.core.jsontext import Object
from sayso.core.roles import Credential, Method, Role
from sayso.service.controls import review
from sayso.service.notices import personal
from sayso.service.people import directory, members, ownership, sessions
from sayso.service.people.credentials import ID_CHARS
from sayso.service.people.directory import Details
from sayso.service.people.sessions import Pass
from sayso.service.wakeups import PEOPLE
from sayso.store import contents, controls, passkeys, people
from sayso.store.passkeys import Passkey
from sayso.store.people import Token
from sayso.store.transaction import Snapshot, Transaction

APPLY_POLICY, RECOVER_POLICY = "apply_policy", "recover_policy"


class Operation(NamedTuple):
    tool: str
    arguments: Object
    """What people are shown."""
    material: Object = {}
    """What they need not read: the hash of a secret, a public key, or a text that the diff shows."""

    @property
    def is_of_policy(self) -> bool:
        return self.tool in (APPLY_POLICY, RECOVER_POLICY)


def of_policy(text: str, tool: str = APPLY_POLICY, is_of_the_file: bool = False) -> Operation:
    return Operation(tool, {"version": policy_file.version_of(text)}, {"text": text, "file": is_of_the_file})


def run(transaction: Transaction, by: str, operation: Operation) -> Any:
    if operation.is_of_policy:
        return adopt(transaction, operation.material["text"], by)
    return _RUN[operation.tool](transaction, by, **operation.arguments, **operation.material)


def adopt(transaction: Transaction, text: str, by: str) -> None:
    version, before = policy_file.version_of(text), transaction.controls.policy
    controls.keep_policy(transaction, version, text)
    controls.update(transaction, policy=version, policy_problem=None)
    transaction.topics.add(PEOPLE)
    if version != before:
        transaction.log(
            "policy.changed", by, policy=version, content={"policy": contents.keep(transaction, text)}
        )
        review.reconsider_reads(transaction)
        review.schedule(transaction)


def _details(role: str | None = None, **fields: Any) -> Details:
    return Details(Role(role) if role else None, **fields)


def _add_person(transaction: Transaction, by: str, name: str, **fields: Any) -> None:
    members.add(transaction, by, name, Role(fields["role"]), _details(**fields))


def _change_person(transaction: Transaction, by: str, name: str, **fields: Any) -> None:
    members.change(transaction, by, directory.get(transaction, name), _details(**fields))


def _remove_person(transaction: Transaction, by: str, name: str) -> list[str]:
    return members.remove(transaction, by, directory.get(transaction, name))


def _create_token(
    transaction: Transaction,
    by: str,
    name: str,
    token: str,
    seconds: int | None = None,
    servers: list[str] | None = None,
    **fields: Any,
) -> None:
    """Adds whoever is not there yet. `fields` can add to someone who is, and take nothing away."""
    known, details = directory.find(transaction, name), _details(**fields)
    assert details.role
    if known is None or known.removed_at is not None or known.role != details.role:
        holder = members.add(transaction, by, name, details.role, details)
    else:
        groups = sorted({*known.groups, *(details.groups or ())})
        holder = members.change(transaction, by, known, details._replace(groups=groups))
        if known.works_for not in (None, holder.works_for):
            raise Conflict(f"{known.name} works for {known.works_for}. Give this agent a name of its own.")
    if holder.role is not Role.AGENT:
        holder = ownership.note_first(
            transaction, ownership.make_way(transaction, by, holder, bool(details.slack_id)), by
        )
    if by == holder.name:
        personal.tell(transaction, holder, "You have a new token", _IF_NOT_YOU)
    expires_at = transaction.now + seconds if seconds else None
    people.add_token(
        transaction,
        Token(token, holder.name, by, transaction.now, expires_at, " ".join(servers or ()) or None),
    )
    made = events.Details(
        token=token[:ID_CHARS], servers=servers, until=times.iso(expires_at) if expires_at else None
    )
    transaction.log("token.created", by, **members.membership(holder) | made)
    transaction.topics.add(PEOPLE)


def _create_link(transaction: Transaction, by: str, name: str, link: str, lifetime: int) -> None:
    known = ownership.make_way(transaction, by, directory.get(transaction, name))
    transaction.log("link.created", by, principal=known.name)
    to = Pass(known.name, Credential(Method.LINK, made_by=by), None, lifetime)
    sessions.keep_link(transaction, link, to, limits.SENT_LINK_LIFETIME)


def _reset_owner(transaction: Transaction, by: str, name: str) -> None:
    ownership.end_credentials(transaction, by, roles.OWNER)
    ownership.end_votes_and_grants(transaction, by, roles.OWNER)


def enrol_passkey(transaction: Transaction, by: str, name: str, label: str, **key: Any) -> None:
    passkey = Passkey(person=name, label=label, created_at=transaction.now, **key)
    if any(
        passkey.id == each.id or passkey.credential_id == each.credential_id
        for each in passkeys.every(transaction)
    ):
        raise Conflict("This passkey has been enrolled before. Make a new one.")
    passkeys.add(transaction, passkey)
    transaction.log(
        "passkey.enrolled",
        by,
        principal=name,
        passkey=passkey.id,
        public_key=passkey.public_key,
        site=passkey.site,
    )
    if known := people.principals(transaction).get(name):
        personal.tell(transaction, known, "You have a new passkey", _IF_NOT_YOU)
    transaction.topics.add(PEOPLE)


def _enrol_first_passkey(transaction: Transaction, by: str, name: str, **fields: Any) -> None:
    if passkeys.of_person(transaction, name):
        raise Conflict(f"{name} has a passkey by now, which must sign for another.")
    enrol_passkey(transaction, by, name, **fields)


_IF_NOT_YOU = "It was made in your name. If that was not you, ask an admin at once to reset your credentials."
_RUN: dict[str, Callable[..., Any]] = {
    "add_person": _add_person,
    "change_person": _change_person,
    "remove_person": _remove_person,
    "create_token": _create_token,
    "create_link": _create_link,
    "reset_owner": _reset_owner,
    "enrol_passkey": _enrol_first_passkey,
}


def target_text(snapshot: Snapshot, operation: Operation) -> str:
    """What the operation acts on. Its preview is the diff of this."""
    if operation.is_of_policy:
        return controls.policy_text(snapshot, version) if (version := snapshot.controls.policy) else ""
    known = directory.find(snapshot, name := operation.arguments["name"])
    if known is None or known.removed_at is not None:
        lines = [f"passkey: {each.id}" for each in passkeys.of_person(snapshot, name)]
        return "".join(f"{line}\n" for line in lines)
    agents = [each.name for each in directory.present(snapshot) if each.works_for == known.name]
    source = f"{'reset by' if known.is_reset else 'the first from'} {known.issued_by or 'an admin'}"
    facts = [
        *(("name", known.name), ("role", known.role), ("groups", ", ".join(sorted(known.groups)))),
        *(("e-mail", known.email), ("Slack id", known.slack_id), ("works for", known.works_for)),
        ("agents", ", ".join(agents)),
        ("credentials", known.issued_at and source),
        *(("passkey", each.id) for each in passkeys.of_person(snapshot, known.name)),
        *(
            ("token", each.hash[:ID_CHARS] + (f", only for {each.servers}" if each.servers else ""))
            for each in people.live_tokens(snapshot, snapshot.now)
            if each.principal == known.name
        ),
        *(
            ("sign-in link", f"{each.hash[:ID_CHARS]}, made by {each.made_by}")
            for each in people.sign_ins_of(snapshot, known.name, snapshot.now)
            if each.key_hash is None and each.method == Method.LINK
        ),
    ]
    return "".join(f"{label}: {value}\n" for label, value in facts if value)


def basis(operation: Operation, by: str, text: str) -> str:
    """A request is stale once this changes.

    Nobody must be able to do that to their own removal, and their own request must not outlive their token.
    """
    if operation.is_of_policy:
        return digest_of(text)
    is_own = operation.arguments["name"].strip().casefold() == by.casefold()
    ignored = ("sign-in link:",) if is_own else ("sign-in link:", "passkey:", "token:")
    return digest_of([line for line in text.splitlines() if not line.startswith(ignored)])
