"""A private PostgreSQL cluster on loopback."""

from itertools import count

import psycopg
import pytest

from sayso.check.postgres import private_cluster, with_database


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


@pytest.fixture(scope="session")
def postgres():
    with private_cluster() as url:
        yield Postgres(url)
