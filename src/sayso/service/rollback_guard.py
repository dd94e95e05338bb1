"""Tells whether a SQLite store is the one that its home had last, and makes it safe if it is not.

After each commit the home notes how far the log has come. A store whose log does not reach that point is an
older copy, and may hold approvals that have been used since.
"""

import logging
import os
import threading
from pathlib import Path

from sayso.audit import merkle
from sayso.config import store_note
from sayso.config.home import Home
from sayso.config.store_note import StoreNote
from sayso.core import roles, times
from sayso.core.errors import Unavailable, Unverified
from sayso.decision import claim
from sayso.service.context import Service
from sayso.service.requests import records
from sayso.store import (
    controls,
    grants,
    log,
    people,
    request_queries,
    requests,
    sequencer,
    sqlite,
    sqlite_damage,
)
from sayso.store.database import Locks
from sayso.store.transaction import Snapshot, Transaction

_RESTORED = (
    "The store is a backup or an older copy, or has lost its latest changes. "
    "So no approval in it will run, and writes are paused. "
    "Check what has happened since it was made, and then run `sayso unpause`."
)
_JOURNAL = "The journal sayso.db-wal was damaged, and is kept as {}. "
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
        self._kept_journal: Path | None = None
        if not home.uses_postgres:
            self._examine(is_snapshot=self._is_older_file and generation <= sqlite.SNAPSHOT_GENERATION)

    def _examine(self, is_snapshot: bool) -> None:
        file, reached = self._home.database, self._note.log_size
        sqlite_damage.examine(file, had_entries=reached > 0, with_journal=not is_snapshot)
        if is_snapshot:
            # A snapshot has no journal. SQLite would apply to it the one that a killed service has left.
            with self._home.writing():
                sqlite_damage.beside(file, "-wal").unlink(missing_ok=True)
        elif sqlite_damage.has_journal(file) and not self._is_older_file:
            # SQLite drops all of a journal from its first bad page on, and says nothing.
            size = sqlite_damage.log_size(file)
            if size is not None and size < reached:
                self._kept_journal = sqlite_damage.keep_journal(file)

    def is_older(self, snapshot: Snapshot) -> bool:
        return sqlite.is_backup(snapshot) or self._is_older_file or not _reaches(snapshot, self._note)

    def check(self, transaction: Transaction) -> str | None:
        """Make the store safe to use. Returns what people should be told."""
        note = self._note
        if sequencer.next_index(transaction) == 0:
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
        with service.change(Locks(controls=True)) as transaction:
            if self._before is None and sequencer.next_index(transaction) == 0:
                service.new_home = os.urandom(8).hex()
            if warning := self.check(transaction):
                cause = _JOURNAL.format(self._kept_journal.name) if self._kept_journal else ""
                service.store_warning = f"{times.iso(transaction.now)}: {cause}{warning}"
        self._note = _after(transaction, self._note)._replace(generation=service.database.generation)
        store_note.write(self._home, self._note, sync=True)
        service.after_commit.append(self._advance)
        if service.store_warning:
            _log.warning("%s", service.store_warning)

    def _advance(self, transaction: Transaction) -> None:
        with self._lock:
            before = self._note
            if transaction.tree is None or transaction.tree.size <= before.log_size:
                return
            self._note = _after(transaction, before)
            try:
                store_note.write(self._home, self._note, sync=self._note.paused_by != before.paused_by)
            except Unavailable as error:  # The change is committed, so its caller must not hear of a failure.
                _log.error("%s", error)


def _after(transaction: Transaction, note: StoreNote) -> StoreNote:
    tree = transaction.tree
    assert tree is not None
    return note._replace(
        log_size=tree.size, log_root=tree.root().hex(), paused_by=transaction.controls.paused_by
    )


def _reaches(snapshot: Snapshot, note: StoreNote) -> bool:
    if note.log_size == 0:
        return True
    try:
        peaks = merkle.peaks_of(0, note.log_size, log.subtrees(snapshot))
    except Unverified:
        return False
    return merkle.Frontier(note.log_size, peaks).root().hex() == note.log_root


def keep_policy(home: Home, policy: str | None) -> None:
    """On SQLite, a start with no file would lift every rule."""
    if policy and not home.policy.exists():
        home.write(home.policy, policy)


def _pause(transaction: Transaction, name: str) -> None:
    controls.update(transaction, paused_by=name, gate_revision=transaction.controls.version)
    transaction.log("writes.paused", roles.SAYSO)


def disarm(transaction: Transaction) -> str | None:
    """Whatever could allow a call when the backup was made may have been used, or ended, since.

    Returns the text of the backup's policy.
    """
    sqlite.mark_as_backup(transaction, False)
    transaction.log("store.restored", roles.SAYSO)
    for request in requests.lock(transaction, request_queries.open_or_asking(transaction)):
        records.save(transaction, request, claim.after_restore(request, transaction.now))
    for grant in grants.live(transaction, transaction.now):
        grants.revoke(transaction, grant, roles.SAYSO)
    people.end_sign_ins(transaction, None)
    _pause(transaction, roles.SAYSO)
    version = transaction.controls.policy
    return version and controls.policy_text(transaction, version)
