"""The tools that `sayso db` lists, and the two that only read the catalogue."""

from sayso.core import limits
from sayso.core.database import TOOL
from sayso.core.errors import InvalidInput
from sayso.core.jsontext import Object
from sayso.database.engine import Engine
from sayso.database.tables import ForeignKey, Table
from sayso.policy.sql.results import Dialect

_NAMES = {"postgres": "PostgreSQL", "mysql": "MySQL or MariaDB", "sqlite": "SQLite"}
_MOST_LISTED = 5000
_TEXT, _FLAG, _NUMBER = ({"type": each} for each in ("string", "boolean", "integer"))


def _object(required: Object, optional: Object | None = None, **more: object) -> Object:
    return {"type": "object", "properties": required | (optional or {}), "required": list(required), **more}


def _list(items: Object) -> Object:
    return {"type": "array", "items": items}


_RESULT = {
    "columns": _list(_object({"name": _TEXT, "type": _TEXT})),
    "rows": _list({"type": "object"}),
    "row_count": {
        **_NUMBER,
        "description": "The rows given or, for a write, the rows that the statement changed.",
    },
    "is_cut": {**_FLAG, "description": "There were more rows than are given."},
}
_KEY = _object({"table": _TEXT, "columns": _list(_TEXT), "references": _TEXT, "referenced": _list(_TEXT)})


def definitions(dialect: Dialect) -> list[Object]:
    """A change to these makes a person accept the tools again, so they hold no version and no address."""
    placeholders = "$1, $2" if dialect == "postgres" else "?"
    reading = {"readOnlyHint": True, "openWorldHint": False}
    changed = _list(_object({"table": _TEXT, "added": _NUMBER, "updated": _NUMBER, "deleted": _NUMBER}))
    return [
        {
            "name": TOOL,
            "title": "Run SQL",
            "description": (
                f"Run SQL on the {_NAMES[dialect]} database. A read runs at once. A write waits until a person has "
                "seen its effect, and commits only as they approved it. Each call is one transaction, which may "
                "hold several statements; nothing of a session lasts to the next call. "
                f"A result has at most {limits.RESULT_ROWS:,} rows. Decimals, times and very large integers come "
                'as text, bytes as {"base64": ...}, and a column that you may not see as "[masked]".'
            ),
            "inputSchema": _object(
                {"sql": {**_TEXT, "description": "One or more statements, with ; between them."}},
                {
                    "parameters": {
                        "type": "array",
                        "items": {},
                        "description": f'Values for the placeholders {placeholders}. Bytes go as {{"base64": "..."}}.',
                    }
                },
                additionalProperties=False,
            ),
            "outputSchema": _object(
                _RESULT,
                {
                    "note": _TEXT,
                    "earlier": {
                        **_list(_object(_RESULT)),
                        "description": "The results of the statements before the last.",
                    },
                    "changed": {
                        **changed,
                        "description": "All that a write changed, with cascades and triggers.",
                    },
                    "can_be_undone": {**_FLAG, "description": "A person can take this write back."},
                },
            ),
            "annotations": {"readOnlyHint": False, "destructiveHint": True, "openWorldHint": False},
        },
        {
            "name": "list_tables",
            "title": "List tables",
            "description": "List the database's tables and views.",
            "inputSchema": _object(
                {},
                {"schema": {**_TEXT, "description": "Only those of this schema."}},
                additionalProperties=False,
            ),
            "outputSchema": _object(
                {"tables": _list(_object({"schema": _TEXT, "name": _TEXT, "kind": _TEXT})), "is_cut": _FLAG}
            ),
            "annotations": reading,
        },
        {
            "name": "describe_table",
            "title": "Describe a table",
            "description": "Show a table's columns, keys, indexes and triggers, and which tables refer to it.",
            "inputSchema": _object(
                {"table": {**_TEXT, "description": "Its name, as list_tables gives it."}},
                {"schema": {**_TEXT, "description": "Needed only if the name alone does not find it."}},
                additionalProperties=False,
            ),
            "outputSchema": _object(
                {
                    "schema": _TEXT,
                    "name": _TEXT,
                    "kind": _TEXT,
                    "columns": _list(
                        _object(
                            {"name": _TEXT, "type": _TEXT, "nullable": _FLAG, "generated": _FLAG},
                            {"default": _TEXT},
                        )
                    ),
                    "primary_key": _list(_TEXT),
                    "foreign_keys": _list(_KEY),
                    "referenced_by": _list(_KEY),
                    "indexes": _list(_TEXT),
                    "triggers": _list(_TEXT),
                }
            ),
            "annotations": reading,
        },
    ]


def list_tables(engine: Engine, arguments: Object) -> Object:
    found = [each for each in engine.listing() if arguments.get("schema") in (None, "", each[0])]
    tables = [dict(zip(("schema", "name", "kind"), each, strict=True)) for each in found[:_MOST_LISTED]]
    return {"tables": tables, "is_cut": len(found) > _MOST_LISTED}


def describe_table(engine: Engine, arguments: Object) -> Object:
    table = _find(engine, arguments.get("table"), arguments.get("schema") or "")
    return {
        "schema": table.path[0],
        "name": table.path[1],
        "kind": table.kind,
        "columns": [
            {
                "name": each.name,
                "type": each.type,
                "nullable": each.is_nullable,
                "generated": each.is_generated,
            }
            | ({} if each.default is None or each.is_generated else {"default": each.default})
            for each in table.columns
        ],
        "primary_key": list(table.key),
        "foreign_keys": list(map(_key, table.references)),
        "referenced_by": list(map(_key, table.referrers)),
        "indexes": engine.indexes(table),
        "triggers": [hook.what for hook in table.hooks],
    }


def _find(engine: Engine, name: object, schema: object) -> Table:
    if not (isinstance(name, str) and isinstance(schema, str)) or not name or "\0" in name + schema:
        raise InvalidInput("Give the table's name as `table`.")
    exact = (schema, name) if schema else (name,)
    for path in (exact, tuple(filter(None, f"{schema}.{name}".split(".")))[-2:]):
        if path and (table := engine.table(path) or engine.table(tuple(map(str.lower, path)))):
            return table
    raise InvalidInput(
        f"There is no table {name[:80]!r} that this user can see. list_tables shows those that are."
    )


def _key(key: ForeignKey) -> Object:
    return {
        "table": key.child[-1],
        "columns": list(key.columns),
        "references": key.parent[-1],
        "referenced": list(key.referenced),
        "on_delete": key.on_delete or "no action",
        "on_update": key.on_update or "no action",
    }
