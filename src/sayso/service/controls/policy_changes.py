"""Changes the policy in force. On SQLite it follows the home's policy.yaml; on PostgreSQL, no file."""

import logging
import re
import threading
import time

import sqlalchemy as sa

from sayso.config import policy_file, yamlfile
from sayso.core import limits, roles
from sayso.core.errors import TooLarge
from sayso.core.roles import Actor, Permission
from sayso.service import settling
from sayso.service.context import Service
from sayso.service.controls import pause, policies
from sayso.service.wakeups import PEOPLE
from sayso.store.tables import head
from sayso.store.tables import policies as stored
from sayso.store.transaction import Transaction

# An editor empties or removes a file for a moment as it saves. That must not lift the rules.
_SAVING_SECONDS = 1
# File times are coarse, so a file that changed this recently may change again under the same stamp.
_SETTLING_SECONDS = 2

# Keeps the follower from adopting, in its own name, a file that a person is applying.
_file_lock = threading.RLock()
_log = logging.getLogger("sayso")


def start(service: Service) -> None:
    if service.database.is_shared:
        _seed(service)
    else:
        service.follow_policy = PolicyFollower(service).catch_up


def apply(service: Service, person: Actor, text: str) -> str:
    """Put a policy in force, and return its version. One with a mistake changes nothing."""
    service.require(person, Permission.MANAGE)
    text = re.sub(r"\r\n?", "\n", text.lstrip("\ufeff"))  # as it would be read from a file
    if len(text.encode()) > limits.SETTINGS_BYTES:
        raise TooLarge(f"The policy is larger than {limits.SETTINGS_BYTES // limits.MIB} MiB.")
    _compile("policy.yaml", text)
    with _file_lock:
        with service.change() as transaction:
            _adopt(transaction, text, person.name)
            if not service.database.is_shared:
                service.home.write(service.home.policy, text)
        service.follow_policy()
    return policy_file.version_of(text)


def _seed(service: Service) -> None:
    """A store with no policy takes the home's. No start of a node changes one that is in force."""
    file, text, problem = service.home.policy, None, None
    try:
        text = yamlfile.read_text(file) or ""
        _compile(str(file), text)
    except yamlfile.InvalidFile as error:
        problem = error
    with service.change() as transaction:
        controls = policies.controls(transaction)
        if controls.policy is None:
            if problem:
                _refuse(transaction, problem, is_start=True)
            # A node with no file must not lift the halt that another node's broken file has caused.
            elif text or not controls.policy_problem:
                _adopt(transaction, text or "")
            return
        transaction.execute(head.update().values(policy_problem=None))
    if problem or (text and policy_file.version_of(text) != controls.policy):
        _log.warning("%s is not the policy in force. `sayso policy apply` would make it so.", file)


class PolicyFollower:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._stamp: object = None
        self._seen: str | None = None
        self._blank_since: float | None = None
        self._apply(self._read(), is_start=True)

    def catch_up(self) -> None:
        """Cheap while nothing has changed, so it runs before every judgement as well as on a timer."""
        with _file_lock:
            stamp, changed_at = self._stat()
            if stamp == self._stamp:
                return
            text = self._read()
            if text == "" != self._seen:
                self._blank_since = self._blank_since or time.monotonic()
                if time.monotonic() - self._blank_since < _SAVING_SECONDS:
                    return
            self._blank_since = None
            if str(text) != self._seen:
                self._apply(text, is_start=False)
            self._stamp = stamp if abs(time.time() - changed_at) > _SETTLING_SECONDS else None

    def _stat(self) -> tuple[object, float]:
        try:
            status = self._service.home.policy.stat()
        except OSError as error:
            return error.errno, 0
        return (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns), status.st_mtime

    def _read(self) -> str | yamlfile.InvalidFile:
        try:
            return yamlfile.read_text(self._service.home.policy) or ""
        except yamlfile.InvalidFile as error:
            return error

    def _apply(self, text: str | yamlfile.InvalidFile, is_start: bool) -> None:
        try:
            if not isinstance(text, str):
                raise text
            _compile(str(self._service.home.policy), text)
        except yamlfile.InvalidFile as error:
            with self._service.change() as transaction:
                _refuse(transaction, error, is_start)
        else:
            with self._service.change() as transaction:
                _adopt(transaction, text)
        self._seen = str(text)


def _compile(name: str, text: str) -> None:
    policies.remember(policy_file.version_of(text), policy_file.Loaded(name, text).policy)


def _adopt(transaction: Transaction, text: str, actor: str = roles.SAYSO) -> None:
    version = policy_file.version_of(text)
    before = policies.controls(transaction)
    if not transaction.first(sa.select(stored.c.version).where(stored.c.version == version)):
        transaction.execute(stored.insert().values(version=version, text=text.encode()))
    transaction.execute(head.update().values(policy=version, policy_problem=None))
    transaction.topics.add(PEOPLE)
    if before.policy == version:
        return
    transaction.log("policy.changed", actor, policy=version, content={"policy": transaction.keep(text)})
    pause.reconsider_reads(transaction)
    pause.touch_unclaimed(transaction)
    settling.settle_all(transaction, may_allow=False)


def _refuse(transaction: Transaction, error: yamlfile.InvalidFile, is_start: bool) -> None:
    problem = str(error).replace("\0", "")
    transaction.execute(
        head.update().values(policy_problem=problem, **({"policy": None} if is_start else {}))
    )
    transaction.log("policy.refused", roles.SAYSO, reason=problem)
    pause.reconsider_reads(transaction)
