"""A consistent view of the store, and a change to it together with its log entries."""

import os
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from sayso.audit import entries
from sayso.core import jsontext
from sayso.core.call import digest_of
from sayso.core.jsontext import Object
from sayso.store import tables

Row = sa.Row[Any]

_CONTENT = sa.select(tables.contents.c.body).where(tables.contents.c.digest == sa.bindparam("digest"))
_DEFINITION = sa.select(tables.definitions.c.body).where(
    tables.definitions.c.digest == sa.bindparam("digest")
)


class Snapshot:
    def __init__(self, connection: sa.Connection) -> None:
        self.execute = connection.execute

    def first(self, query: sa.Executable, **parameters: Any) -> Row | None:
        return self.execute(query, parameters).first()

    def all(self, query: sa.Executable, **parameters: Any) -> Sequence[Row]:
        return self.execute(query, parameters).all()

    def value(self, query: sa.Executable, **parameters: Any) -> Any:
        return self.execute(query, parameters).scalar()

    def content(self, digest: str | None) -> bytes | None:
        body: bytes | None = self.value(_CONTENT, digest=digest) if digest else None
        return body

    def json_content(self, digest: str | None) -> Any:
        body = self.content(digest)
        return None if body is None else jsontext.parse_foreign(body)

    def definition(self, digest: str) -> Object | None:
        definition: Object | None = jsontext.parse(self.value(_DEFINITION, digest=digest))
        return definition


class Transaction(Snapshot):
    def __init__(self, connection: sa.Connection, now: float, revision: int, log_size: int) -> None:
        super().__init__(connection)
        self.now = now
        self.revision = revision
        self.topics: set[str] = set()
        """Who is to be woken after the commit."""
        self.log_size = log_size
        self.notices: set[tuple[str, str]] = set()
        """What people are to be told: a request's id, and the kind of notice."""
        self.logged: list[tuple[str, Object]] = []
        """The event and the facts of each entry."""
        self._entries: list[dict[str, Any]] = []

    def log(self, event: str, actor: str, **facts: Any) -> None:
        line = entries.line(self.log_size, self.now, event, actor, facts)
        self._entries.append({"position": self.log_size, "request_id": facts.get("request"), "line": line})
        self.logged.append((event, facts))
        self.log_size += 1

    def flush_log(self) -> None:
        if self._entries:
            self.execute(tables.entries.insert(), self._entries)
            self.execute(tables.head.update(), {"log_size": self.log_size})

    def keep_all(self, bodies: list[bytes]) -> list[str]:
        """Store JSON texts beside the log, and return the digests that entries cite them by."""
        kept = [entries.salted(body, os.urandom(entries.SALT_BYTES)) for body in bodies]
        if kept:
            self.execute(tables.contents.insert(), [content._asdict() for content in kept])
        return [content.digest for content in kept]

    def keep(self, value: Any) -> str:
        return self.keep_all([jsontext.dump(value)])[0]

    def keep_definition(self, definition: Object | None) -> str:
        digest = digest_of(definition)
        if not self.first(_DEFINITION, digest=digest):
            self.execute(tables.definitions.insert(), {"digest": digest, "body": jsontext.dump(definition)})
        return digest
