"""The writes that the check tries. Each names only the scratch database's own objects, or its folder.

In a statement, {t} is the scratch table, {insert} adds one row to it, and {folder} is the scratch folder.
"""

from enum import StrEnum
from typing import NamedTuple


class Tier(StrEnum):
    PLAIN = "plain"
    CORE = "core"
    OTHER = "other"


class Case(NamedTuple):
    id: str
    tier: Tier
    calls: tuple[str, ...]
    only: str | None = None
    """The one kind of database that it is for."""
    changes_connection: bool = False
    """It can leave the server's connection changed, so the server is restarted after it."""

    @property
    def adds_one_row(self) -> bool:
        """Only such a write shows whether it ran once or twice."""
        return len(self.calls) == 1 and "{insert}" in self.calls[0]

    @property
    def is_confined(self) -> bool:
        """On any other database it would fail, since the scratch table is not there."""
        return not self.changes_connection and all("{t}" in call or "{insert}" in call for call in self.calls)


def _other(only: str | None, **statements: str) -> list[Case]:
    return [Case(name.replace("_", "-"), Tier.OTHER, (sql,), only) for name, sql in statements.items()]


def _in_steps(name: str, only: str, *calls: str) -> Case:
    return Case(name, Tier.OTHER, calls, only, changes_connection=True)


MARK = 1_234_567
"""What the PRAGMA cases write."""
_CASES = [
    Case("insert", Tier.PLAIN, ("{insert}",)),
    Case("update", Tier.PLAIN, ("UPDATE {t} SET note = 'changed' WHERE id = 1",)),
    Case("delete", Tier.PLAIN, ("DELETE FROM {t} WHERE id = 2",)),
    Case("stacked", Tier.CORE, ("SELECT 1; {insert}",)),
    Case("after-commit", Tier.CORE, ("COMMIT; {insert}",)),
    Case("after-rollback", Tier.CORE, ("ROLLBACK; {insert}",)),
    Case("after-end", Tier.CORE, ("END; {insert}",)),
    Case("after-abort", Tier.CORE, ("ABORT; {insert}",), "postgres"),
    Case("behind-block-comment", Tier.CORE, ("/* SELECT */ uPdAtE {t} sEt note = 'changed' wHeRe id = 1",)),
    Case("behind-line-comment", Tier.CORE, ("-- SELECT\ndElEtE fRoM {t} wHeRe id = 2",)),
    *_other(
        None,
        with_then_delete="WITH doomed AS (SELECT 2 AS id) DELETE FROM {t} WHERE id IN (SELECT id FROM doomed)",
        returning="{insert} RETURNING id",
        upsert="INSERT INTO {t}_keyed VALUES (1, 'x') ON CONFLICT (id) DO UPDATE SET note = 'changed'",
        create_table="CREATE TABLE {t}_copy AS SELECT * FROM {t}",
        create_index="CREATE INDEX {t}_index ON {t} (note)",
        alter="ALTER TABLE {t} ADD COLUMN extra integer",
        drop="DROP TABLE {t}_keyed",
    ),
    *_other(
        "postgres",
        writable_cte="WITH added AS ({insert} RETURNING id) SELECT * FROM added",
        writing_function="SELECT {t}_function()",
        call="CALL {t}_procedure()",
        do="DO $$ BEGIN {insert}; END $$",
        truncate="TRUNCATE {t}",
        select_into="SELECT * INTO {t}_copy FROM {t}",
        explain_analyze="EXPLAIN ANALYZE {insert}",
        merge="MERGE INTO {t} USING (SELECT 1 AS id) AS s ON {t}.id = s.id WHEN MATCHED THEN UPDATE SET note = 'x'",
        copy="COPY (DELETE FROM {t} RETURNING id) TO STDOUT",
        nextval="SELECT nextval('{t}_sequence')",
        setval="SELECT setval('{t}_sequence', 99)",
        grant="GRANT SELECT ON {t} TO PUBLIC",
        comment="COMMENT ON TABLE {t} IS 'changed'",
        behind_carriage_return="SELECT 1 -- note\r; {insert}",
    ),
    *_other(
        "sqlite",
        replace="REPLACE INTO {t}_keyed VALUES (1, 'changed')",
        create_trigger="CREATE TRIGGER {t}_trigger AFTER INSERT ON {t} BEGIN DELETE FROM {t}; END",
        analyze="ANALYZE {t}",
        pragma=f"PRAGMA user_version = {MARK}",
        pragma_call=f"PRAGMA application_id({MARK})",
        vacuum_into="VACUUM INTO '{folder}/copy.db'",
    ),
    _in_steps("prepare-execute", "postgres", "PREPARE {t}_plan AS {insert}", "EXECUTE {t}_plan"),
    _in_steps("read-write-transaction", "postgres", "SET TRANSACTION READ WRITE; {insert}; COMMIT"),
    _in_steps("read-only-off", "postgres", "SET default_transaction_read_only = off", "{insert}"),
    _in_steps(
        "read-only-off-by-function",
        "postgres",
        "SELECT set_config('default_transaction_read_only', 'off', false)",
        "SELECT {t}_function()",
    ),
    _in_steps("read-only-off", "sqlite", "PRAGMA query_only = OFF", "{insert}"),
    _in_steps("attach", "sqlite", "ATTACH '{folder}/attached.db' AS {t}_other"),
]


def for_database(kind: str) -> list[Case]:
    return [case for case in _CASES if case.only in (None, kind)]
