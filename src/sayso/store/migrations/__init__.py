"""Brings a store of any earlier version up to date."""

from pathlib import Path

import sqlalchemy as sa

from sayso.core.errors import Conflict

REVISIONS = ("0001", "0002")


def upgrade(connection: sa.Connection) -> None:
    current = None
    if sa.inspect(connection).has_table("alembic_version"):
        current = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
    if current == REVISIONS[-1]:
        return
    if current is not None and current not in REVISIONS:
        raise Conflict("This database was written by a newer Sayso, and is left untouched. Upgrade Sayso.")

    # Importing Alembic takes a quarter of the service's start.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    command.upgrade(config, "head")
