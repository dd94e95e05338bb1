"""Backing a store up, restoring it, and moving it to PostgreSQL. No service need run for these."""

import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import sqlalchemy as sa

from sayso.config.home import Home
from sayso.core import lifecycle, roles
from sayso.core.errors import Conflict, InvalidInput, NotFound, Unavailable
from sayso.core.lifecycle import Status
from sayso.service import policies, records
from sayso.store import copying
from sayso.store.database import Database
from sayso.store.tables import grants, head, requests, sign_ins, votes
from sayso.store.transaction import Transaction

_MAY_HAVE_RUN = "The store was restored from a backup, and this call may have run since that was made."


def back_up(home: Home, file: Path) -> int:
    """Each of these three returns the number of log entries."""
    if file.exists() or file.is_symlink():
        raise Conflict(f"{file} exists already. Choose another name.")
    with closing(Database.of(home)) as source:
        if not source.is_shared and not home.database.exists():
            raise NotFound(f"{home.path} has no store. Check SAYSO_HOME and SAYSO_DATABASE_URL.")
        with _draft_in(file.parent) as draft:
            with closing(Database(draft)) as target:
                entries = copying.copy(source, target)
            draft.replace(file)
    return entries


def restore(home: Home, file: Path) -> int:
    if _has_journal(file):
        raise InvalidInput(f"{file} is a store in use, not a backup. Make one with `sayso store backup`.")
    with closing(Database.of(home)) as target, _draft_in(home.path) as draft:
        # The draft is made safe first, so that the target never holds an approval that could run again.
        shutil.copyfile(file, draft)
        with closing(Database(draft)) as source:
            if not _is_a_store(source):
                raise InvalidInput(f"{file} is not a backup. Give a file that `sayso store backup` made.")
            source.migrate()
            with source.write(time.time) as transaction:
                _disarm(transaction)
                version = policies.controls(transaction).policy
                policy = version and policies.text_of(transaction, version)
            entries = copying.copy(source, target)
        if target.is_shared:
            home.note_postgres(target.name)
        elif policy and not home.policy.exists():
            home.write(home.policy, policy)  # On SQLite, a start with no file would lift every rule.
    return entries


def move(home: Home, url: str) -> tuple[int, Path]:
    """Also returns where the old file is now."""
    if not home.database.exists():
        raise NotFound(f"{home.path} has no SQLite store to move. Check SAYSO_HOME.")
    with closing(Database(url)) as target, closing(Database(home.database)) as source:
        source.migrate()
        entries = copying.copy(source, target)
    home.note_postgres(target.name)
    aside = home.database.with_name(f"sayso-moved-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}.db")
    with home.writing():
        for suffix in ("", "-wal", "-shm"):
            if (part := Path(f"{home.database}{suffix}")).exists():
                part.replace(f"{aside}{suffix}")
    return entries, aside


@contextmanager
def _draft_in(folder: Path) -> Iterator[Path]:
    try:
        with tempfile.TemporaryDirectory(prefix=".sayso-", dir=folder) as private:
            draft = Path(private, "draft.db")
            draft.touch(mode=0o600)
            yield draft
    except OSError as error:
        raise Unavailable(f"Cannot write to {folder}: {error.strerror or error}.") from None


def _has_journal(file: Path) -> bool:
    journal = Path(f"{file}-wal")
    return journal.exists() and journal.stat().st_size > 0


def _is_a_store(database: Database) -> bool:
    try:
        return database.version() is not None
    except Unavailable:
        return False


def _disarm(transaction: Transaction) -> None:
    """Whatever could allow a call when the backup was made may have been used, or ended, since."""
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
    transaction.execute(head.update().values(paused_by=roles.SAYSO, gate_revision=transaction.revision))
    transaction.log("writes.paused", roles.SAYSO)
