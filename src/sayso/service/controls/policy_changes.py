"""Changes the policy in force. On SQLite it follows the home's policy.yaml; on PostgreSQL, no file."""

import logging
import re
from collections.abc import Callable

from sayso.config import client_files, file_writer, policy_editor, policy_file
from sayso.config.watcher import FileWatcher
from sayso.config.yamlfile import InvalidFile, read_text
from sayso.core import limits, roles
from sayso.core.errors import Conflict, Forbidden, LimitReached, TooLarge
from sayso.core.jsontext import Object
from sayso.core.lifecycle import Status
from sayso.core.request import Request
from sayso.core.roles import Actor, Permission
from sayso.policy.rules import Policy
from sayso.service.context import Service
from sayso.service.controls import policies, review
from sayso.service.governance import changes, operations, terms
from sayso.service.people import credentials
from sayso.store import controls
from sayso.store.database import Locks
from sayso.store.transaction import Transaction

_log = logging.getLogger("sayso")


def start(service: Service) -> None:
    """Either way the controls get a new version, so no verdict of an earlier Sayso is used again."""
    if service.database.is_shared:
        _seed(service)
    else:
        _Follower(service)


def apply(
    service: Service, person: Actor, text: str, is_recovery: bool = False
) -> tuple[str, Request | None]:
    """Returns the version, and its request if governance holds it. One with a mistake changes nothing."""
    service.require(person, Permission.MANAGE, "change the policy")
    if is_recovery and person.name != roles.OWNER:
        raise Forbidden("A recovery needs a terminal on the service's machine, with no SAYSO_TOKEN set.")
    policies.compile_text("policy.yaml", text := _as_read(text))
    operation = operations.of_policy(
        text, operations.RECOVER_POLICY if is_recovery else operations.APPLY_POLICY
    )
    # The lock keeps the follower from adopting, in its own name, the file that this person is applying.
    with service.policy_file_lock, service.change(Locks(controls=True)) as transaction:
        credentials.check(transaction, person, Permission.MANAGE, transaction.now)
        held = changes.change_policy(transaction, person.name, operation)
        if held and is_recovery:
            held = changes.finish_recovery(service, transaction, held)
        elif not held and not service.database.is_shared:
            service.home.write(service.home.policy, text)
    review.run_if_possible(service)
    return policy_file.version_of(text), held if held and held.status is Status.PENDING else None


def add_rule(
    service: Service, transaction: Transaction, person: Actor, rule: Object, check: Callable[[Policy], None]
) -> Request | None:
    """The last step of a transaction that has the controls, under `policy_file_lock`. `check` sees the result.

    Returns the request that the new rule has become, under governance.
    """
    file, version = service.home.policy, transaction.controls.policy
    assert version
    if service.database.is_shared or terms.in_force(transaction):
        before: bytes | None = controls.policy_text(transaction, version).encode()
    else:
        before = client_files.read(file)
        if policy_file.version_of(_as_read(client_files.decode(file, before))) != version:
            raise Conflict(f"{file} is being edited. Nothing was decided: try again.")
    after = policy_editor.with_rule(file, before, rule)
    text = _as_read(client_files.decode(file, after))
    check(policies.compile_text("policy.yaml", text))
    held = changes.change_policy(transaction, person.name, operations.of_policy(text))
    if after != before and not (held or service.database.is_shared):
        file_writer.write(file, before, after)
    return held


def _as_read(text: str) -> str:
    """As it would be read from a file."""
    text = re.sub(r"\r\n?", "\n", text.lstrip("\ufeff"))
    if len(text.encode()) > limits.SETTINGS_BYTES:
        raise TooLarge(f"The policy is larger than {limits.SETTINGS_BYTES // limits.MIB} MiB.")
    return text


def _seed(service: Service) -> None:
    """A store with no policy takes the home's. No start of a node changes one that is in force."""
    file, text, problem = service.home.policy, None, None
    try:
        policies.compile_text(str(file), text := read_text(file) or "")
    except InvalidFile as error:
        problem = error
    with review.changing_controls(service) as transaction:
        in_force = transaction.controls.policy
        if in_force:
            controls.update(transaction, policy_problem=None)
        elif problem:
            _refuse(transaction, problem, is_start=True)
        # A node with no file must not lift the halt that another node's broken file has caused.
        elif text or not transaction.controls.policy_problem:
            changes.change_policy(transaction, roles.SAYSO, operations.of_policy(text or ""))
    if in_force and (problem or (text and policy_file.version_of(text) != in_force)):
        _log.warning("%s is not the policy in force. `sayso policy apply` would make it so.", file)


class _Follower:
    def __init__(self, service: Service) -> None:
        self._service, self._is_start, self._has_changed = service, True, False
        self._watcher = FileWatcher(service.home.policy, self._on_text, self._on_problem)
        service.follow_policy, service.policy_file_lock = self._catch_up, self._watcher.lock
        service.adopt_policy = self._watcher.check
        self._catch_up()
        self._is_start = False

    def _catch_up(self) -> None:
        """Cheap while nothing has changed, so it runs before every judgement as well as on a timer."""
        self._watcher.check()
        if self._has_changed:  # Reviewed outside the watcher's lock, for which every call would wait.
            self._has_changed = False
            review.run_if_possible(self._service)

    def _on_text(self, text: str) -> None:
        policies.compile_text(str(self._service.home.policy), text)
        with self._service.change(Locks(controls=True)) as transaction:
            by = roles.HOME if terms.in_force(transaction) else roles.SAYSO
            held = None
            try:
                held = changes.change_policy(transaction, by, operations.of_policy(text, is_of_the_file=True))
            except (Conflict, LimitReached) as error:
                _refuse(transaction, InvalidFile([str(error)]), is_start=False)
            if by == roles.HOME:
                changes.withdraw_those_of_the_file(transaction, held)
            if held:
                controls.update(transaction, policy_problem=None)
        self._has_changed = True

    def _on_problem(self, error: InvalidFile) -> None:
        with self._service.change(Locks(controls=True)) as transaction:
            _refuse(transaction, error, self._is_start)


def _refuse(transaction: Transaction, error: InvalidFile, is_start: bool) -> None:
    problem = str(error).replace("\0", "")
    # A mistake in the file must not be a way out of governance.
    halts = is_start and not controls.is_governed(transaction)
    controls.update(transaction, policy_problem=problem, **({"policy": None} if halts else {}))
    transaction.log("policy.refused", roles.SAYSO, reason=problem)
    review.reconsider_reads(transaction)
