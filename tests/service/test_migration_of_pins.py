"""The migration that began to record what each tool was accepted as."""

import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from sayso.audit import entries
from sayso.store import migrations


def test_the_upgrade_finds_what_each_stored_tool_was_accepted_as(tmp_path, database_url):
    url = database_url
    engine = sa.create_engine(url.replace("://", "+psycopg://") if url else f"sqlite:///{tmp_path}/sayso.db")
    # A tool's first definition, its present one, its baseline and its mark; then what it must become.
    stored = {
        "same": (("a", "a", "a", None), ("a", None)),
        "changed": (("a", "b", "a", "changed"), ("a", "changed")),
        "changed back": (("a", "a", "a", "changed"), ("a", None)),
        "no longer a read": (("a", "b", "b", "changed"), ("a", "changed")),
        "late and changed": (("a", "b", None, "new"), ("a", "new")),
    }
    with engine.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", migrations.__path__[0])
        command.upgrade(config, "0005")
        connection.execute(sa.text("INSERT INTO definitions (digest, body) VALUES ('a', ''), ('b', '')"))
        for index, (name, ((first, now, baseline, change), _)) in enumerate(stored.items()):
            facts = {"agent": "agent", "server": "shop", "tool": name, "definition": first}
            connection.execute(
                sa.text("INSERT INTO entries (position, line, event) VALUES (:at, :line, 'tool.registered')"),
                {"at": index, "line": entries.line(index, 1.8e9, "tool.registered", "agent", facts)},
            )
            connection.execute(
                sa.text(
                    "INSERT INTO tools (agent, server, name, definition, baseline, is_read, change, server_label) "
                    "VALUES ('agent', 'shop', :name, :now, :baseline, false, :change, '')"
                ),
                {"name": name, "now": now, "baseline": baseline, "change": change},
            )
        command.upgrade(config, "0006")
        rows = connection.execute(sa.text("SELECT name, accepted, change FROM tools")).all()
    engine.dispose()
    assert {name: tuple(pin) for name, *pin in rows} == {name: after for name, (_, after) in stored.items()}
