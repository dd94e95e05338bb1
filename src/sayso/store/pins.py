"""What Sayso remembers of each tool. A change needs the controls lock."""

from typing import NamedTuple

from sayso.store.sql import Row, insert
from sayso.store.transaction import Snapshot, Transaction


class Tool(NamedTuple):
    agent: str
    server: str
    name: str
    definition: str
    baseline: str | None
    """The definition that a change is shown against."""
    is_read: bool
    change: str | None
    accepted: str | None
    """The definition that was first listed or last accepted."""
    known_as: str | None
    """The known servers that its server has said it is, parted by spaces."""
    server_label: str


_SELECT = f"SELECT {', '.join(Tool._fields)} FROM tools"
_PUT = f"{insert('tools', Tool._fields)} ON CONFLICT (agent, server, name) DO UPDATE SET " + ", ".join(
    f"{name} = excluded.{name}" for name in Tool._fields[3:]
)


def _tool(row: Row) -> Tool:
    return (tool := Tool._make(row))._replace(is_read=bool(tool.is_read))


def of_server(snapshot: Snapshot, agent: str, server: str) -> dict[str, Tool]:
    def load() -> dict[str, Tool]:
        rows = snapshot.all(
            f"{_SELECT} WHERE agent = :agent AND server = :server", agent=agent, server=server
        )
        return {tool.name: tool for tool in map(_tool, rows)}

    return snapshot.cached(("tools", agent, server), load)


def get(snapshot: Snapshot, agent: str, server: str, name: str) -> Tool | None:
    return of_server(snapshot, agent, server).get(name)


def every(snapshot: Snapshot, only_changed: bool = False) -> list[Tool]:
    condition = "WHERE change IS NOT NULL" if only_changed else ""
    return list(map(_tool, snapshot.all(f"{_SELECT} {condition} ORDER BY server, agent, name")))


def put(transaction: Transaction, *tools: Tool) -> None:
    assert transaction.is_exclusive
    transaction.write_many(_PUT, [tool._asdict() for tool in tools])
