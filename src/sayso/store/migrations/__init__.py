"""Brings a store of any earlier version up to date."""

from pathlib import Path

import sqlalchemy as sa

from sayso.core.errors import Conflict

REVISIONS = tuple(f"{number:04}" for number in range(1, 14))


def version_of(connection: sa.Connection) -> str | None:
    """None for a database with no store in it. A newer store is refused."""
    current: str | None = None
    if sa.inspect(connection).has_table("alembic_version"):
        current = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
    if current is not None and current not in REVISIONS:
        raise Conflict("This database was written by a newer Sayso, and is left untouched. Upgrade Sayso.")
    return current


def upgrade(connection: sa.Connection) -> None:
    if version_of(connection) == REVISIONS[-1]:
        return

    # Importing Alembic takes a quarter of the service's start.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    command.upgrade(config, "head")
