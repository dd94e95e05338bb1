"""A private PostgreSQL cluster on loopback."""

import subprocess
from contextlib import contextmanager
from functools import cached_property
from itertools import count
from pathlib import Path

import psycopg
import pytest

from sayso.check.postgres import _account, _binaries, private_cluster, with_database
from tests.support.templates import migrate


class Postgres:
    def __init__(self, url):
        self.url = url
        self._numbers = count(1)

    def new_database(self, migrated=False):
        """The URL of an empty database, or of one with Sayso's empty tables."""
        name, template = f"test_{next(self._numbers)}", self._migrated if migrated else "template1"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return with_database(self.url, name)

    @cached_property
    def _migrated(self):
        migrate(url := self.new_database())
        return url.rpartition("/")[2]

    @contextmanager
    def scratch_databases(self):
        """Gives a `new_database` whose databases are dropped afterwards. Each takes 8 MB."""
        made = []

        def new_database(migrated=False):
            made.append(self.new_database(migrated))
            return made[-1]

        yield new_database
        with psycopg.connect(self.url, autocommit=True) as connection:
            for url in made:
                connection.execute(f"DROP DATABASE IF EXISTS {url.rpartition('/')[2]} WITH (FORCE)")

    @contextmanager
    def crashed(self):
        """The server ends with no checkpoint, and recovers once the block is left."""
        with psycopg.connect(self.url) as connection:
            data = Path(connection.execute("SHOW data_directory").fetchone()[0])

        def control(*arguments):
            command = [_binaries() / "pg_ctl", "-D", data, "-w", "-l", "log", *arguments]
            subprocess.run(command, cwd=data.parent, capture_output=True, check=True, **_account())

        control("stop", "-m", "immediate")
        try:
            yield
        finally:
            control("restart")  # Unlike `start`, this remembers the options.


@pytest.fixture(scope="session")
def postgres():
    with private_cluster() as url:
        yield Postgres(url)
