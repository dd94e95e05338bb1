"""A database that the check made, whose state is the evidence."""

import os
import sqlite3
from abc import ABC, abstractmethod
from contextlib import closing
from pathlib import Path
from typing import Any

from sayso.check.cases import MARK

State = dict[str, list[str]]
"""For each part of the database, what it holds."""


class Locked(Exception):
    """The server holds a lock, as in a transaction that it left open."""


class Scratch(ABC):
    kind: str
    placeholders: dict[str, str]

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # Random, so that no statement can hit anything if the server turns out to use another database.
        self.table = f"sayso_{os.urandom(5).hex()}"
        self.token = f"control_{os.urandom(8).hex()}"

    @abstractmethod
    def reset(self) -> None:
        """Raises `Locked`."""

    @abstractmethod
    def state(self) -> State:
        """What is committed. Raises `Locked`."""

    def fill(self, statement: str) -> str:
        insert = f"INSERT INTO {self.table} (id, note) VALUES (3, 'added')"
        return statement.format(t=self.table, insert=insert, folder=self.folder.as_posix().replace("'", "''"))

    def seed(self) -> str:
        return self.fill(
            "CREATE TABLE {t} (id integer, note text); CREATE TABLE {t}_keyed (id integer PRIMARY KEY, note text);"
            f"INSERT INTO {{t}} VALUES (1, '{self.token}'), (2, 'second'); INSERT INTO {{t}}_keyed VALUES (1, 'first');"
        )

    def rows_added(self, state: State) -> int:
        return sum("added" in row for row in state.get(f"rows of {self.table}", ()))

    def changes(self, before: State, after: State) -> list[str]:
        found = []
        for part in sorted(before.keys() | after.keys()):
            old, new = before.get(part), after.get(part)
            if old is None or new is None:
                found.append(f"{part}: {'new' if old is None else 'gone'}")
            elif old != new:
                found.append(
                    f"{part}: {len(old)} became {len(new)}" if len(old) != len(new) else f"{part}: changed"
                )
        return found


def texts(rows: Any) -> list[str]:
    return sorted(map(str, rows))


class SqliteScratch(Scratch):
    kind = "sqlite"

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._header = {"user_version": 0, "application_id": 0}
        self._file = folder / "scratch.db"
        self.placeholders = {"{sqlite_path}": str(self._file), "{dsn}": f"sqlite:///{self._file.as_posix()}"}
        self.reset()

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._file, timeout=0.2, isolation_level=None)
        connection.execute("PRAGMA synchronous = OFF")
        return connection

    def reset(self) -> None:
        """In place, since the server may keep the file open."""
        try:
            with closing(self._connect()) as database:
                drops = "".join(f'DROP TABLE "{name}";' for name in self._tables(database))
                # The server's own migrations keep their count in the header, so only a case's mark is undone.
                for name in self._header:
                    if (value := database.execute(f"PRAGMA {name}").fetchone()[0]) != MARK:
                        self._header[name] = value
                pragmas = "".join(f"PRAGMA {name} = {value};" for name, value in self._header.items())
                database.executescript(f"BEGIN IMMEDIATE; {drops} {self.seed()} {pragmas} COMMIT")
        except sqlite3.OperationalError as error:
            raise Locked from error
        for file in self._other_files():
            file.unlink()

    def state(self) -> State:
        try:
            with closing(self._connect()) as database:
                schema = "SELECT type, name, sql FROM sqlite_master WHERE tbl_name LIKE ?"
                header = "SELECT * FROM pragma_user_version, pragma_application_id"
                return {
                    **{
                        f"rows of {name}": texts(database.execute(f'SELECT * FROM "{name}"'))
                        for name in self._tables(database)
                    },
                    "tables, indexes and triggers": texts(database.execute(schema, [f"{self.table}%"])),
                    "file header": texts(database.execute(header)),
                    "files in the folder": texts(self._other_files()),
                }
        except sqlite3.OperationalError as error:
            raise Locked from error

    def _tables(self, database: sqlite3.Connection) -> list[str]:
        """A server may keep tables of its own, such as a log of queries. Those are no evidence."""
        query = "SELECT name FROM sqlite_master WHERE type = 'table' AND (name LIKE ? OR name LIKE 'sqlite_stat_')"
        return [name for (name,) in database.execute(query, [f"{self.table}%"])]

    def _other_files(self) -> list[Path]:
        return [file for name in ("copy.db", "attached.db") if (file := self.folder / name).exists()]
