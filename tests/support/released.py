"""A release's store, as that release would have left it on either database."""

import shutil

import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from sayso.config.home import Home
from sayso.store import migrations


def as_released(file, folder, database_url):
    """On PostgreSQL, the release's own migrations make the tables, and the file's rows fill them."""
    copy = shutil.copy(file, folder / ("released.db" if database_url else "sayso.db"))
    if database_url:
        source, target = (
            sa.create_engine(f"sqlite:///{copy}"),
            sa.create_engine(database_url.replace("://", "+psycopg://")),
        )
        with source.connect() as reader, target.begin() as writer:
            config = Config(attributes={"connection": writer})
            config.set_main_option("script_location", migrations.__path__[0])
            command.upgrade(config, migrations.version_of(reader))
            schema = sa.MetaData()
            schema.reflect(writer)
            writer.exec_driver_sql(
                "SET LOCAL session_replication_role = replica"
            )  # no checks of foreign keys
            for table in schema.sorted_tables:
                writer.execute(table.delete())
                if rows := reader.execute(table.select()).mappings().all():
                    writer.execute(table.insert(), rows)
        source.dispose()
        target.dispose()
    return Home(folder, database_url)
