"""A private PostgreSQL cluster on loopback."""

import subprocess
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import psycopg
import pytest

from sayso.check.postgres import _account, _binaries, private_cluster, with_database


class Postgres:
    def __init__(self, url):
        self.url = url
        self._numbers = count(1)

    def new_database(self):
        """The DSN of an empty database."""
        name = f"test_{next(self._numbers)}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return with_database(self.url, name)

    @contextmanager
    def scratch_databases(self):
        """Gives a `new_database` whose databases are dropped afterwards. Each takes 8 MB."""
        made = []

        def new_database():
            made.append(self.new_database())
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
