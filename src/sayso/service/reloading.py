"""Keeps the policy in force the same as the home's policy.yaml."""

import threading
import time

import sqlalchemy as sa

from sayso.config import policy_file, yamlfile
from sayso.core import roles
from sayso.service import controlling, policies, settling
from sayso.service.context import Service
from sayso.service.wakeups import PEOPLE
from sayso.store.tables import head
from sayso.store.tables import policies as stored

# An editor empties or removes a file for a moment as it saves. That must not lift the rules.
_SAVING_SECONDS = 1
# File times are coarse, so a file that changed this recently may change again under the same stamp.
_SETTLING_SECONDS = 2


class PolicyFollower:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._lock = threading.Lock()
        self._stamp: object = None
        self._seen: str | None = None
        self._blank_since: float | None = None
        self._apply(self._read(), is_start=True)

    def catch_up(self) -> None:
        """Cheap while nothing has changed, so it runs before every judgement as well as on a timer."""
        with self._lock:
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
            policy = policy_file.Loaded(str(self._service.home.policy), text).policy
        except yamlfile.InvalidFile as error:
            _refuse(self._service, str(error).replace("\0", ""), is_start)
        else:
            policies.remember(policy_file.version_of(text), policy)
            _adopt(self._service, text)
        self._seen = str(text)


def _adopt(service: Service, text: str) -> None:
    version = policy_file.version_of(text)
    with service.change() as transaction:
        before = policies.controls(transaction)
        if not transaction.first(sa.select(stored.c.version).where(stored.c.version == version)):
            transaction.execute(stored.insert().values(version=version, text=text.encode()))
        transaction.execute(head.update().values(policy=version, policy_problem=None))
        transaction.topics.add(PEOPLE)
        if before.policy == version:
            return
        transaction.log(
            "policy.changed", roles.SAYSO, policy=version, content={"policy": transaction.keep(text)}
        )
        controlling.reconsider_reads(transaction)
        controlling.touch_unclaimed(transaction)
        settling.settle_all(transaction, may_allow=False)


def _refuse(service: Service, problem: str, is_start: bool) -> None:
    with service.change() as transaction:
        transaction.execute(
            head.update().values(policy_problem=problem, **({"policy": None} if is_start else {}))
        )
        transaction.log("policy.refused", roles.SAYSO, reason=problem)
        controlling.reconsider_reads(transaction)
