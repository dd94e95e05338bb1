"""What every use case works with: the store, the clock, and the means to wake those who wait."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sayso.config.home import Home
from sayso.core.errors import Forbidden
from sayso.core.roles import Actor, Permission
from sayso.identity import tokens
from sayso.service.wakeups import PEOPLE, Wakeups
from sayso.store.database import Database
from sayso.store.tables import head
from sayso.store.transaction import Transaction

_MOVE_INBOX = head.update().values(inbox_revision=head.c.revision)


class Service:
    def __init__(self, home: Home, url: str, clock: Callable[[], float] = time.time) -> None:
        self.home = home
        self.url = url
        self.clock = clock
        self.wakeups = Wakeups()
        self._database = Database(home.database)
        self._database.migrate()
        self.read = self._database.read
        self.started_at = clock()
        self.follow_policy: Callable[[], None] = lambda: None
        """Brings the policy in force up to date with its file."""

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def change(self) -> Iterator[Transaction]:
        with self._database.write(self.clock) as transaction:
            yield transaction
            if PEOPLE in transaction.topics:
                transaction.execute(_MOVE_INBOX)
        self.wakeups.wake(transaction.topics)

    def authenticate(self, secret: str) -> Actor:
        with self.read() as snapshot:
            return tokens.authenticate(snapshot, self.home, secret)

    def require(self, actor: Actor, permission: Permission) -> None:
        if permission not in actor.permissions:
            with self.change() as transaction:
                transaction.log("attempt.refused", actor.name, attempt=permission.name.lower())
            raise Forbidden(f"{actor.name} may not {permission.value}. Use a token whose role allows it.")
