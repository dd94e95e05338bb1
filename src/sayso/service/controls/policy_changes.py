"""Changes the policy in force. On SQLite it follows the home's policy.yaml; on PostgreSQL, no file."""

import logging
import re

from sayso.config import policy_file
from sayso.config.watcher import FileWatcher
from sayso.config.yamlfile import InvalidFile, read_text
from sayso.core import limits, roles
from sayso.core.errors import TooLarge
from sayso.core.roles import Actor, Permission
from sayso.service.context import Service
from sayso.service.controls import policies, review
from sayso.service.wakeups import PEOPLE
from sayso.store import contents, controls
from sayso.store.database import Locks
from sayso.store.transaction import Transaction

_log = logging.getLogger("sayso")


def start(service: Service) -> None:
    """Either way the controls get a new version, so no verdict of an earlier Sayso is used again."""
    if service.database.is_shared:
        _seed(service)
    else:
        _Follower(service)


def apply(service: Service, person: Actor, text: str) -> str:
    """Put a policy in force, and return its version. One with a mistake changes nothing."""
    service.require(person, Permission.MANAGE)
    text = re.sub(r"\r\n?", "\n", text.lstrip("\ufeff"))  # as it would be read from a file
    if len(text.encode()) > limits.SETTINGS_BYTES:
        raise TooLarge(f"The policy is larger than {limits.SETTINGS_BYTES // limits.MIB} MiB.")
    policies.compile_text("policy.yaml", text)
    # The lock keeps the follower from adopting, in its own name, the file that this person is applying.
    with service.policy_file_lock, service.change(Locks(controls=True)) as transaction:
        _adopt(transaction, text, person.name)
        if not service.database.is_shared:
            service.home.write(service.home.policy, text)
    review.run_if_possible(service)
    return policy_file.version_of(text)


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
            _adopt(transaction, text or "")
    if in_force and (problem or (text and policy_file.version_of(text) != in_force)):
        _log.warning("%s is not the policy in force. `sayso policy apply` would make it so.", file)


class _Follower:
    def __init__(self, service: Service) -> None:
        self._service, self._is_start, self._has_changed = service, True, False
        self._watcher = FileWatcher(service.home.policy, self._on_text, self._on_problem)
        service.follow_policy, service.policy_file_lock = self._catch_up, self._watcher.lock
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
            _adopt(transaction, text)
        self._has_changed = True

    def _on_problem(self, error: InvalidFile) -> None:
        with self._service.change(Locks(controls=True)) as transaction:
            _refuse(transaction, error, self._is_start)


def _adopt(transaction: Transaction, text: str, actor: str = roles.SAYSO) -> None:
    version, before = policy_file.version_of(text), transaction.controls.policy
    controls.keep_policy(transaction, version, text)
    controls.update(transaction, policy=version, policy_problem=None)
    transaction.topics.add(PEOPLE)
    if version != before:
        transaction.log(
            "policy.changed", actor, policy=version, content={"policy": contents.keep(transaction, text)}
        )
        review.reconsider_reads(transaction)
        review.schedule(transaction)


def _refuse(transaction: Transaction, error: InvalidFile, is_start: bool) -> None:
    problem = str(error).replace("\0", "")
    controls.update(transaction, policy_problem=problem, **({"policy": None} if is_start else {}))
    transaction.log("policy.refused", roles.SAYSO, reason=problem)
    review.reconsider_reads(transaction)
