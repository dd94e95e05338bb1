"""What `information_schema` says. It shows a user only what they have some privilege on."""

import re
from collections.abc import Sequence, Set
from itertools import groupby

from sayso.database.engine import Engine, marker
from sayso.database.mysql.grants import Grants
from sayso.database.tables import Column, ForeignKey, Hook, Path, Size, Table
from sayso.effects.database import spans
from sayso.effects.database.spans import Span
from sayso.policy.sql import analyse, vocabulary

SYSTEM_SCHEMAS = ("information_schema", "mysql", "performance_schema", "sys")
_OF_TABLE = f"table_schema = {marker(0)} AND table_name = {marker(1)}"
_TABLE = f"""
SELECT table_schema, table_name, table_type, table_schema = database(), table_rows, data_length + index_length,
    (SELECT transactions FROM information_schema.engines e WHERE e.engine = t.engine)
FROM information_schema.tables t WHERE {_OF_TABLE}
"""
_COLUMNS = f"""
SELECT column_name, column_type, is_nullable, column_default, extra, generation_expression
FROM information_schema.columns WHERE {_OF_TABLE} ORDER BY ordinal_position
"""
_INDEXES = f"""
SELECT index_name, non_unique, column_name FROM information_schema.statistics
WHERE {_OF_TABLE} ORDER BY index_name, seq_in_index
"""
_KEYS = f"""
SELECT table_schema, table_name, constraint_name, column_name, referenced_table_schema, referenced_table_name,
    referenced_column_name
FROM information_schema.key_column_usage
WHERE referenced_table_name IS NOT NULL
    AND ({_OF_TABLE} OR referenced_table_schema = {marker(0)} AND referenced_table_name = {marker(1)})
    AND table_schema NOT IN {SYSTEM_SCHEMAS} ORDER BY 1, 2, 3, ordinal_position
"""
_ACTIONS = f"""
SELECT delete_rule, update_rule FROM information_schema.referential_constraints
WHERE constraint_schema = {marker(0)} AND table_name = {marker(1)} AND constraint_name = {marker(2)}
"""
_TRIGGERS = f"""
SELECT trigger_name, event_manipulation, action_statement FROM information_schema.triggers
WHERE event_object_schema = {marker(0)} AND event_object_table = {marker(1)} ORDER BY 1
"""


def load(engine: Engine, path: Path, grants: Grants) -> Table | None:
    found = engine.fetch(_TABLE, *(path[-2:] if len(path) > 1 else (engine.address.database, path[0])))
    if not found:
        return None
    schema, name, kind, is_default, _, _, has_transactions = found[0]
    is_view = "VIEW" in kind
    columns = [_column(*each) for each in engine.fetch(_COLUMNS, schema, name)]
    unique = {
        index: [row[2] for row in rows]
        for (index, is_plain), rows in groupby(
            engine.fetch(_INDEXES, schema, name), lambda row: tuple(row[:2])
        )
        if is_plain == "0"
    }
    required = {column.name for column in columns if not column.is_nullable}
    keys = [] if schema in SYSTEM_SCHEMAS or is_view else _keys(engine, schema, name)
    view = f"SELECT view_definition FROM information_schema.views WHERE {_OF_TABLE}"
    return Table(
        path=(schema, name),
        label=name if is_default == "1" else f"{schema}.{name}",
        sql=engine.quoted(schema, name),
        kind="view" if is_view else "table",
        columns=columns,
        key=unique.get("PRIMARY") or next((names for names in unique.values() if set(names) <= required), ()),
        unique=[names for names in unique.values() if None not in names],
        # An index on an expression names no column.
        otherwise_unique=[[each.name for each in columns] for names in unique.values() if None in names],
        references=[key for key in keys if key.child == (schema, name)],
        referrers=[key for key in keys if key.parent == (schema, name)],
        hooks=[
            Hook(f"trigger {trigger}", [event.lower()], body)
            for trigger, event, body in engine.fetch(_TRIGGERS, schema, name)
        ],
        definition=next((text or None for (text,) in engine.fetch(view, schema, name)), None)
        if is_view
        else None,
        is_transactional=is_view or has_transactions == "YES",
        has_unseen_referrers="select" not in grants.on(schema),
        privileges=grants.on(schema, name),
        is_system=schema.lower() in SYSTEM_SCHEMAS,
    )


def _column(
    name: str, type_name: str, nullable: str, default: str | None, extra: str, expression: str
) -> Column:
    extra = (extra or "").lower()
    default = "auto_increment" if "auto_increment" in extra else expression or default
    return Column(name, type_name, nullable == "YES", default, bool(expression), "invisible" in extra)


def _keys(engine: Engine, schema: str, name: str) -> list[ForeignKey]:
    keys = []
    for constraint, group in groupby(engine.fetch(_KEYS, schema, name), lambda row: tuple(row[:3])):
        rows = list(group)
        # Without the rule in view, the worst is assumed.
        on_delete, on_update = next(iter(engine.fetch(_ACTIONS, *constraint)), ("CASCADE", "CASCADE"))
        columns, referenced = [row[3] for row in rows], [row[6] for row in rows]
        keys.append(
            ForeignKey(
                constraint[:2], columns, tuple(rows[0][4:6]), referenced, on_delete.lower(), on_update.lower()
            )
        )
    return keys


def listing(engine: Engine) -> list[tuple[str, str, str]]:
    sql = "SELECT table_schema, table_name, table_type FROM information_schema.tables"
    sql += f" WHERE table_schema NOT IN {SYSTEM_SCHEMAS}"
    return sorted(
        (schema, name, "view" if "VIEW" in kind else "table") for schema, name, kind in engine.fetch(sql)
    )


def routines(engine: Engine) -> dict[str, list[str | None]]:
    """The bodies of the routines of each name. One that this user may run and not read is None."""
    found: dict[str, list[str | None]] = {}
    sql = "SELECT routine_name, routine_definition FROM information_schema.routines"
    sql += f" WHERE routine_schema NOT IN {SYSTEM_SCHEMAS}"
    for name, body in engine.fetch(sql):
        found.setdefault(name.lower(), []).append(body)
    return found


def size(engine: Engine, table: Table) -> Size:
    return Size(*(None if each is None else int(each) for each in engine.fetch(_TABLE, *table.path)[0][4:6]))


def indexes(engine: Engine, table: Table) -> list[str]:
    return [
        f"{'UNIQUE ' * (is_plain == '0')}{name} ({', '.join(str(row[2]) for row in rows)})"
        for (name, is_plain), rows in groupby(engine.fetch(_INDEXES, *table.path), lambda row: tuple(row[:2]))
    ]


def opaque_functions(statements: Sequence[Span], harmless: Set[str]) -> set[str]:
    """The catalogue does not say what a built-in does, so Sayso's own list decides."""
    found = set()
    for span in filter(None, statements):
        text = re.sub(r"\0\d+\0", "1", spans.sql(span))
        if facts := analyse(text, "mysql", frozenset(harmless)).facts:
            found |= {name.rpartition(".")[2].strip('"').lower() for name in facts.functions}
        else:
            found |= {
                piece.name
                for at, piece in enumerate(span)
                if piece.name and spans.keyword(span, at + 1) == "(" and not _is_known(span, at, harmless)
            }
    return found


def _is_known(span: Span, at: int, harmless: Set[str]) -> bool:
    word, is_qualified = span[at].keyword, spans.keyword(span, at - 1) == "."
    if spans.keyword(span, at - (3 if is_qualified else 1)) == "into":
        return True
    if word in vocabulary.MYSQL_NEEDS_NO_GAP and span[at + 1].token.follows_gap:
        return False
    return word in harmless or word in vocabulary.FUNCTIONS["mysql"] or word in vocabulary.SYNTAX["mysql"]
