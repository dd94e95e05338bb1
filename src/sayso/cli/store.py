import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from sayso.cli import card, common
from sayso.client import local
from sayso.config.environment import Environment, checked_database_url
from sayso.config.home import Home
from sayso.core.errors import InvalidInput


@click.group()
@click.pass_obj
def command(environment: Environment) -> None:
    """Back up, restore or move the store.

    These work on the database itself: that of SAYSO_DATABASE_URL, or else the home's.
    """
    if environment.url:
        raise InvalidInput("Run this where the service runs, with its SAYSO_HOME and without SAYSO_URL.")


@command.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.pass_obj
def backup(environment: Environment, file: Path) -> None:
    """Write all of the store to a new SQLite file, also while the service runs."""
    from sayso.service import backups

    entries = backups.back_up(environment.home, file)
    common.tell(f"Backed up to {card.safe(str(file))}. The log there has a length of {entries:,}.")


@command.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.pass_obj
def restore(environment: Environment, file: Path) -> None:
    """Fill an empty store from a backup. No approval in it will run."""
    from sayso.service import backups

    with _without_service(environment.home):
        entries = backups.restore(environment.home, file)
    common.tell(
        f"Restored. The log has a length of {entries:,}. Writes are paused: revoke again any token that was "
        "revoked since the backup, check whether pending calls have run since, and then run `sayso unpause`."
    )


@command.command()
@click.argument("url", required=False, callback=common.parsed_by(checked_database_url))
@click.pass_obj
def move(environment: Environment, url: str | None) -> None:
    """Move the home's SQLite store to an empty PostgreSQL database: URL, or else SAYSO_DATABASE_URL."""
    from sayso.service import backups

    url = url or environment.home.database_url
    if url is None:
        raise click.UsageError("Give the PostgreSQL URL, or set SAYSO_DATABASE_URL.")
    with _without_service(environment.home):
        entries, aside = backups.move(environment.home, url)
    common.tell(
        f"Moved. The log has a length of {entries:,}, and the old file is now {aside}. "
        "Start `sayso serve` with that URL in SAYSO_DATABASE_URL."
    )


@contextmanager
def _without_service(home: Home) -> Iterator[None]:
    common.refuse_agents()
    os.umask(0o077)
    with local.starting(home):
        local.stop_if_on_demand(home)
        lock = local.ServiceLock(home, is_service=False)
        lock.take()
        try:
            yield
        finally:
            lock.release()
