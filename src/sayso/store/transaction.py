"""A consistent view of the store, and a change to it together with its log entries."""

import os
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from sayso.audit import entries, merkle
from sayso.core import jsontext
from sayso.core.call import digest_of
from sayso.core.jsontext import Object
from sayso.store import tables

Row = sa.Row[*tuple[Any, ...]]

_CONTENT = sa.select(tables.contents.c.body).where(
    tables.contents.c.digest == sa.bindparam("digest"), tables.contents.c.erased_by.is_(None)
)
_DEFINITION = sa.select(tables.definitions.c.body).where(
    tables.definitions.c.digest == sa.bindparam("digest")
)
_APPEND, _MOVE_HEAD = tables.entries.insert(), tables.head.update()


class Snapshot:
    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection
        self._of_head: dict[sa.Executable, Row] = {}

    def execute(self, statement: sa.Executable, parameters: Any = None) -> sa.CursorResult[*tuple[Any, ...]]:
        if isinstance(statement, sa.Update) and statement.table is tables.head:
            self._of_head.clear()
        return self._connection.execute(statement, parameters)

    def of_head(self, query: sa.Executable) -> Row:
        """Asked only once, since no other transaction can change what this one sees of that row."""
        if query not in self._of_head:
            self._of_head[query] = self.execute(query).one()
        return self._of_head[query]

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
    def __init__(self, connection: sa.Connection, now: float, revision: int, tree: merkle.Frontier) -> None:
        super().__init__(connection)
        self.now = now
        self.revision = revision
        self.topics: set[str] = set()
        """Who is to be woken after the commit."""
        self._tree = tree
        self.notices: set[tuple[str, str]] = set()
        """What people are to be told: a request's id, and the kind of notice."""
        self.logged: list[tuple[str, Object]] = []
        """The event and the facts of each entry."""
        self._entries: list[dict[str, Any]] = []

    @property
    def log_size(self) -> int:
        return self._tree.size

    @property
    def log_root(self) -> bytes:
        return self._tree.root()

    def log(self, event: str, actor: str, **facts: Any) -> None:
        position = self._tree.size
        line = entries.line(position, self.now, event, actor, facts)
        self._entries.append(
            {
                "position": position,
                "line": line,
                "hashes": self._tree.append(merkle.leaf(line)),
                "time": self.now,
                "event": event,
                "actor": actor,
                "request_id": facts.get("request"),
                "agent": facts.get("agent"),
                "tool": facts.get("tool"),
                "principal": facts.get("principal"),
            }
        )
        self.logged.append((event, facts))

    def flush_log(self) -> None:
        if self._entries:
            self.execute(_APPEND, self._entries)
            self.execute(_MOVE_HEAD, {"log_size": self.log_size, "peaks": b"".join(self._tree.peaks)})
            self._entries = []

    def keep_all(self, bodies: list[bytes]) -> list[str]:
        """Store JSON texts beside the log, and return the digests that entries cite them by."""
        kept = [entries.salted(body, os.urandom(entries.SALT_BYTES)) for body in bodies]
        if kept:
            self.execute(tables.contents.insert(), [content._asdict() for content in kept])
        return [content.digest for content in kept]

    def keep(self, value: Any) -> str:
        return self.keep_all([jsontext.dump(value)])[0]

    def discard(self, *digests: str | None) -> None:
        """For content that no entry cites, and that an erasure would therefore not find."""
        self.execute(
            tables.contents.delete().where(tables.contents.c.digest.in_([each for each in digests if each]))
        )

    def keep_definition(self, definition: Object | None) -> str:
        digest = digest_of(definition)
        if not self.first(_DEFINITION, digest=digest):
            self.execute(tables.definitions.insert(), {"digest": digest, "body": jsontext.dump(definition)})
        return digest
