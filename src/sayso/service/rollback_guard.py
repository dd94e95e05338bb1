"""Tells whether a SQLite store is the one that its home had last, and makes it safe if it is not.

After each commit the home notes how far the log has come. A store whose log does not reach that point is an
older copy, and may hold approvals that have been used since.
"""

import logging
import os
import threading
from pathlib import Path

import sqlalchemy as sa

from sayso.audit import merkle
from sayso.config import store_note
from sayso.config.home import Home
from sayso.config.store_note import StoreNote
from sayso.core import lifecycle, roles, times
from sayso.core.errors import Unavailable, Unverified
from sayso.core.lifecycle import Status
from sayso.service import records
from sayso.service.context import Service
from sayso.service.controls import policies
from sayso.service.log import checkpoints
from sayso.store import sqlite
from sayso.store.tables import grants, head, requests, sign_ins, votes
from sayso.store.transaction import Snapshot, Transaction

_MAY_HAVE_RUN = "The store was restored from a backup, and this call may have run since that was made."
_RESTORED = (
    "The store is a backup or an older copy, so no approval in it will run, and writes are paused. "
    "Check what has happened since it was made, and then run `sayso unpause`."
)
_REPLACED = (
    "This home had another store before, which is gone with its requests and its log. A new one has begun. "
    "`sayso store restore` can bring back a backup."
)

_log = logging.getLogger("sayso")


class Lineage:
    """Make this before the store is opened, and while no other service has it."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._before = None if home.uses_postgres else store_note.read(home)
        self._note = self._before or StoreNote()
        self._lock = threading.Lock()
        generation = sqlite.generation_of(home.database) if self._before else 0
        self._is_older_file = generation < self._note.generation
        if self._is_older_file and generation <= sqlite.SNAPSHOT_GENERATION:
            # A snapshot has no journal. SQLite would apply to it the one that a killed service has left.
            with home.writing():
                Path(f"{home.database.resolve()}-wal").unlink(missing_ok=True)

    def is_older(self, snapshot: Snapshot) -> bool:
        return sqlite.is_backup(snapshot) or self._is_older_file or not _reaches(snapshot, self._note)

    def check(self, transaction: Transaction) -> str | None:
        """Make the store safe to use. Returns what people should be told."""
        note = self._note
        if transaction.log_size == 0:
            if note.log_size == 0 and not note.paused_by:
                return None
            transaction.log("store.replaced", roles.SAYSO, log_size=note.log_size)
            self._note = note._replace(replaced_at=transaction.now)
            if note.paused_by:
                _pause(transaction, note.paused_by)
            return _REPLACED + (" Writes are still paused." if note.paused_by else "")
        if self.is_older(transaction):
            keep_policy(self._home, disarm(transaction))
            return _RESTORED
        return None

    def start(self, service: Service) -> None:
        """Must come before anything else uses the service."""
        if service.database.is_shared:
            return
        with service.change() as transaction:
            if self._before is None and transaction.log_size == 0:
                service.new_home = os.urandom(8).hex()
            if warning := self.check(transaction):
                service.store_warning = f"{times.iso(transaction.now)}: {warning}"
            paused_by = policies.controls(transaction).paused_by
        self._note = self._note._replace(
            log_size=transaction.log_size,
            log_root=transaction.log_root.hex(),
            generation=service.database.generation,
            paused_by=paused_by,
        )
        store_note.write(self._home, self._note, sync=True)
        service.note_commit = self._advance
        if service.store_warning:
            _log.warning("%s", service.store_warning)

    def _advance(self, transaction: Transaction, paused_by: str | None) -> None:
        with self._lock:
            before = self._note
            if transaction.log_size <= before.log_size:
                return
            self._note = before._replace(
                log_size=transaction.log_size, log_root=transaction.log_root.hex(), paused_by=paused_by
            )
            try:
                store_note.write(self._home, self._note, sync=paused_by != before.paused_by)
            except Unavailable as error:  # The change is committed, so its caller must not hear of a failure.
                _log.error("%s", error)


def _reaches(snapshot: Snapshot, note: StoreNote) -> bool:
    if note.log_size == 0:
        return True
    try:
        peaks = merkle.peaks_of(0, note.log_size, checkpoints.subtrees(snapshot))
    except Unverified:
        return False
    return merkle.Frontier(note.log_size, peaks).root().hex() == note.log_root


def keep_policy(home: Home, policy: str | None) -> None:
    """On SQLite, a start with no file would lift every rule."""
    if policy and not home.policy.exists():
        home.write(home.policy, policy)


def _pause(transaction: Transaction, name: str) -> None:
    transaction.execute(head.update().values(paused_by=name, gate_revision=transaction.revision))
    transaction.log("writes.paused", roles.SAYSO)


def disarm(transaction: Transaction) -> str | None:
    """Whatever could allow a call when the backup was made may have been used, or ended, since.

    Returns the text of the backup's policy.
    """
    sqlite.mark_as_backup(transaction, False)
    transaction.log("store.restored", roles.SAYSO)
    is_open: sa.ColumnElement[bool] = requests.c.status.in_(lifecycle.OPEN)
    is_pending = requests.c.status == Status.PENDING
    transaction.execute(
        votes.delete().where(votes.c.request_id.in_(sa.select(requests.c.authority).where(is_pending)))
    )
    for request in transaction.all(sa.select(requests).where(is_open).order_by(requests.c.number)):
        records.log(transaction, request, "store.restored", roles.SAYSO)
        if request.status == Status.PENDING:
            records.update(transaction, request, needs_a_person=True)
        elif records.is_approval(request):
            records.move(transaction, request, Status.EXPIRED, roles.SAYSO, reason=_MAY_HAVE_RUN)
        else:
            if request.status == Status.APPROVED:
                request = records.move(transaction, request, Status.RUNNING, roles.SAYSO)
            records.move(transaction, request, Status.UNKNOWN, roles.SAYSO, reason=_MAY_HAVE_RUN)
    # The answer to a server's question would run under the approval of its first round.
    transaction.execute(requests.update().where(requests.c.question.is_not(None)).values(question=None))
    live = grants.update().where(grants.c.revoked_by.is_(None), grants.c.expires_at > transaction.now)
    for grant in transaction.all(live.values(revoked_by=roles.SAYSO).returning(grants.c.id)):
        transaction.log("grant.revoked", roles.SAYSO, grant=grant.id)
    transaction.execute(sign_ins.delete())
    _pause(transaction, roles.SAYSO)
    version = policies.controls(transaction).policy
    return version and policies.text_of(transaction, version)
