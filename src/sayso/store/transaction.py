"""A consistent view of the store, and a change to it together with its events."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, Protocol, TypeVar, Unpack, cast

from sayso.audit import merkle
from sayso.core.errors import Unavailable
from sayso.core.events import Details, Event, Name
from sayso.core.records import Controls
from sayso.store import migrations
from sayso.store.sql import Parameters, Row, Write

T = TypeVar("T")

_MOST_CACHED = 20_000
_CONTROLS = (
    "(SELECT version_num FROM alembic_version), "
    "c.version, c.policy, c.policy_problem, c.paused_by, c.gate_revision"
)


class Connection(Protocol):
    def rows(self, sql: str, parameters: Parameters) -> list[Row]: ...

    def write(self, writes: Sequence[Write]) -> None: ...

    def write_many(self, sql: str, rows: Sequence[Parameters]) -> None: ...

    def send(self) -> None: ...


class Cache:
    """What a node has read under the newest version of the controls that it has seen."""

    def __init__(self) -> None:
        self.latest: tuple[Controls | None, dict[Hashable, Any]] = None, {}

    def forget(self) -> None:
        self.latest = None, {}

    def under(self, controls: Controls) -> dict[Hashable, Any]:
        known, values = self.latest
        if known != controls or len(values) > _MOST_CACHED:
            # A slow reader may put an older version back. That costs a few queries, and nothing else.
            self.latest = controls, (values := {})
        return values


class Restart(Unavailable):
    """The transaction must be rolled back and begun again. `Service.transact` does that."""

    def __init__(self, prepare: "Callable[[Snapshot], object] | None" = None) -> None:
        super().__init__("Sayso's database is busy. Try again.")
        self.prepare = prepare


class Snapshot:
    _prefix = _CONTROLS

    def __init__(
        self, connection: Connection, cache: Cache, now: float | None, assumes_controls: bool = False
    ) -> None:
        self._connection, self._cache, self._now = connection, cache, now
        self._controls, self._cached = cache.latest if assumes_controls else (None, {})
        self.computed: dict[Hashable, Any] = {}
        """The results of `compute`, which a later transaction can be given."""
        self.rows: dict[Hashable, Any] = {}
        """What it has at hand already. In a transaction, that includes the rows that it has locked or saved."""

    @property
    def now(self) -> float:
        return cast(float, self._now)

    def all(self, sql: str, /, **parameters: Any) -> list[Row]:
        return self._connection.rows(sql, parameters)

    def first(self, sql: str, /, **parameters: Any) -> Row | None:
        return next(iter(self.all(sql, **parameters)), None)

    def column(self, sql: str, /, **parameters: Any) -> list[Any]:
        return [row[0] for row in self.all(sql, **parameters)]

    def value(self, sql: str, /, **parameters: Any) -> Any:
        return (self.first(sql, **parameters) or (None,))[0]

    def select(self, columns: str, joins: str = "", /, **parameters: Any) -> Row:
        """One row. The controls come along the first time, which saves most transactions a statement."""
        if self._controls is not None:
            return self.all(f"SELECT {columns} FROM controls c {joins} WHERE c.id = 1", **parameters)[0]
        source = f"head h, controls c {joins} WHERE h.id = 1 AND c.id = 1"
        (row,) = self.all(f"SELECT {self._prefix}, {columns} FROM {source}", **parameters)
        return self._take_prefix(row)

    def _take_prefix(self, row: Row) -> Row:
        if row[0] != migrations.REVISIONS[-1]:
            raise Unavailable("A newer Sayso has upgraded the database. Upgrade this node too.")
        self._controls = Controls(*row[1:6])
        self._cached = self._cache.under(self._controls)
        return row[6:]

    @property
    def controls(self) -> Controls:
        if self._controls is None:
            self.select("1")
        return cast(Controls, self._controls)

    def cached(self, key: Hashable, load: Callable[[], T]) -> T:
        """For what changes only with the version of the controls. Callers share the value, and must not change it."""
        if self.controls and key not in self._cached:
            self._cached[key] = load()
        return cast(T, self._cached[key])

    def compute(self, key: Hashable, function: "Callable[[Snapshot], T]") -> T:
        """For work that can be slow. Within one use case, `key` and the controls must fix its result."""
        if (key, self.controls.version) not in self.computed:
            self.computed[key, self.controls.version] = function(self)
        return cast(T, self.computed[key, self.controls.version])


class Transaction(Snapshot):
    _prefix = f"{_CONTROLS}, @serial, h.log_size, h.peaks"

    def __init__(
        self, connection: Connection, cache: Cache, clock: Callable[[], float], is_exclusive: bool
    ) -> None:
        super().__init__(connection, cache, None)
        self._clock = clock
        self.began_at = clock()
        """Before it had its locks. Unlike `now`, it costs no round trip before the first query."""
        self.is_exclusive = is_exclusive
        self.events: list[Event] = []
        self.topics: set[str] = set()
        """Who is to be woken after the commit."""
        self.notices: set[tuple[str, str]] = set()
        """What people are to be told: a request's id, and the kind of notice."""
        self.salt_for: Callable[[bytes], bytes] | None = None
        """In place of a random salt, for content that is to be signed."""
        self.may_restart = False
        self.has_written = False
        self._writes: list[Write] = []
        self._serial, self._has_numbered = 0, False
        self.head: tuple[int, bytes | None] = 0, None
        """The log's size and peaks at the start. Only on SQLite can nobody else have moved them since."""
        self.tree: merkle.Frontier | None = None
        """Set once this transaction is the sequencer."""
        self.sequenced = 0
        """How many of `events` are entries already."""

    def _take_prefix(self, row: Row) -> Row:
        self._serial, size, peaks, *rest = super()._take_prefix(row)
        self.head = size, peaks
        return tuple(rest)

    @property
    def now(self) -> float:
        """It is read once the locks are held, which go to the database with the first query."""
        self.await_locks()
        return cast(float, self._now)

    def await_locks(self) -> None:
        if self._now is None:
            self._connection.send()
            self._now = self._clock()

    @property
    def serial(self) -> int:
        """Larger than that of every transaction that was committed before this one began."""
        self.controls  # noqa: B018 - it is read together with these
        return self._serial

    def new_number(self) -> int:
        """For a new request. The first is `serial`, which costs no statement."""
        if self._has_numbered:
            self._serial = self.value(
                "SELECT @serial FROM (SELECT :last AS revision) AS h", last=self._serial
            )
        self._has_numbered = True
        return self.serial

    def set_controls(self, controls: Controls) -> None:
        assert self.is_exclusive
        self._controls = controls

    def cached(self, key: Hashable, load: Callable[[], T]) -> T:
        return load() if self.is_exclusive else super().cached(key, load)

    def compute(self, key: Hashable, function: Callable[[Snapshot], T]) -> T:
        """Others would wait for this transaction's locks meanwhile, so it starts again with the result at hand."""
        if self.may_restart and (key, self.controls.version) not in self.computed:
            raise Restart(lambda snapshot: snapshot.compute(key, function))
        return super().compute(key, function)

    def all(self, sql: str, /, **parameters: Any) -> list[Row]:
        self.flush()
        rows = self._connection.rows(sql, parameters)
        if self._now is None:
            self._now = self._clock()
        return rows

    def write(self, sql: str, /, **parameters: Any) -> None:
        """Sent with the other writes, before the next query or the commit. It must not read what those write."""
        self.has_written = True
        self._writes.append((sql, parameters))

    def write_many(self, sql: str, rows: Sequence[Parameters]) -> None:
        if len(rows) == 1:
            self.write(sql, **rows[0])
        elif rows:
            self.flush()
            self.has_written = True
            self._connection.write_many(sql, rows)

    def flush(self) -> None:
        if self._writes:
            writes, self._writes = self._writes, []
            self._connection.write(writes)

    def log(self, name: Name, actor: str, /, **details: Unpack[Details]) -> None:
        self.events.append(Event(name, actor, details))
