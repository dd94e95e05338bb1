"""Stores that are migrated once and then copied. Migrating is most of the start of a new service."""

import tempfile
from contextlib import closing
from functools import cache
from pathlib import Path

from sayso.store.database import Database


def migrate(place):
    with closing(Database(place)) as database:
        database.migrate()


@cache
def migrated_sqlite_file():
    with tempfile.TemporaryDirectory() as folder:
        migrate(file := Path(folder, "sayso.db"))
        return file.read_bytes()
