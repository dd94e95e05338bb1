"""What every use case works with: the store, the clock, and the means to wake those who wait."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

import sqlalchemy as sa

from sayso.config import settings
from sayso.config.home import Home
from sayso.core.errors import Conflict, Forbidden
from sayso.core.roles import Actor, Permission
from sayso.service import outgoing
from sayso.service.controls import policies
from sayso.service.log import reads
from sayso.service.people import credentials
from sayso.service.wakeups import PEOPLE, Wakeups
from sayso.store.database import Database
from sayso.store.tables import head
from sayso.store.transaction import Row, Transaction

_MOVE_INBOX = head.update().values(inbox_revision=head.c.revision)


class Service:
    def __init__(self, home: Home, url: str, clock: Callable[[], float] = time.time) -> None:
        self.home = home
        self.url = url
        self.clock = clock
        self.wakeups = Wakeups()
        follower = settings.Follower(home)
        self.settings, self.settings_problem = follower.last_good, follower.problem
        self.database = Database.of(home)
        if self.database.is_shared and home.database.exists() and self.database.version() is None:
            self.database.close()
            raise Conflict(
                f"This home has a store in {home.database}. Run `sayso store move` first, or move that file away."
            )
        self.database.migrate()
        self.read = self.database.read
        if self.database.is_shared:
            home.note_postgres(self.database.name)
        self.started_at = clock()
        """Or when the database last failed: until then, no relay could renew a lease."""
        self.database.follow(self.wakeups.wake, self._note_outage)
        # A person who reads the log on another node could not get at reads that wait on this one.
        self.unlogged = reads.Unlogged(self._write, may_wait=not self.database.is_shared)
        self.after_commit: Callable[[Transaction], None] = lambda _: None
        self.note_commit: Callable[[Transaction, str | None], None] = lambda *_: None
        """Hears of each commit that adds to the log, and who has paused writes, before anyone acts on it."""
        self.store_warning: str | None = None
        """Set if this start did not find the store that the home had before."""
        self.new_home: str | None = None
        """A random id, if this start found a home with no past."""
        self.follow_policy: Callable[[], None] = lambda: None
        """Brings the policy in force up to date with its file."""

    def _note_outage(self) -> None:
        self.started_at = self.clock()

    def close(self) -> None:
        self.unlogged.flush_if_possible()
        self.database.close()

    def change(self) -> AbstractContextManager[Transaction]:
        self.unlogged.flush()  # so that a read is in the log before whatever followed it
        return self._write()

    @contextmanager
    def _write(self) -> Iterator[Transaction]:
        with self.database.write(self.clock) as transaction:
            yield transaction
            if transaction.notices and (self.settings().notify or self.settings_problem()):
                outgoing.queue_notices(transaction)
            if PEOPLE in transaction.topics:
                transaction.execute(_MOVE_INBOX)
            paused_by = policies.controls(transaction).paused_by if transaction.logged else None
        if transaction.logged:
            self.note_commit(transaction, paused_by)
        self.wakeups.wake(transaction.topics)
        self.after_commit(transaction)

    def lease(
        self, table: sa.Table, *conditions: sa.ColumnElement[bool], seconds: float, limit: int = 1
    ) -> Sequence[Row]:
        return self.database.lease(table, *conditions, now=self.clock(), seconds=seconds, limit=limit)

    def authenticate(self, secret: str) -> Actor:
        with self.read() as snapshot:
            return credentials.authenticate(snapshot, self.home, secret, self.clock())

    def require(self, actor: Actor, permission: Permission) -> None:
        if permission not in actor.permissions:
            with self.change() as transaction:
                transaction.log("attempt.refused", actor.name, attempt=permission.name.lower())
            raise Forbidden(f"{actor.name} may not {permission.value}. Use a token whose role allows it.")
