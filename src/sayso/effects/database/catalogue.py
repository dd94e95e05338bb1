"""One query for all that Sayso must know of another party's database, and the findings from its answer.

Each row of the answer is a list that starts with its kind. All come in one cell, so that no limit on rows cuts them.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from sayso.core import jsontext
from sayso.core.errors import InvalidInput
from sayso.core.jsontext import Object
from sayso.effects.database import replies
from sayso.effects.plans import NoPreview, Reply
from sayso.policy.sql import vocabulary
from sayso.policy.sql.results import Dialect

POSTGRES_ACTIONS = {"c": "cascade", "n": "set null", "d": "set default"}
# Of the function `p`. A user's own can call anything, whatever it is marked as, and a few others run SQL from a text.
POSTGRES_IS_OPAQUE = """p.provolatile = 'v' OR p.proname ~ '^(crosstab|connectby|ts_rewrite|xpath_table)|_to_xml'
    OR p.oid >= 16384 AND NOT EXISTS (
        SELECT 1 FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e')"""

_POSTGRES = """
SELECT json_agg(item)::text AS catalogue FROM (
WITH r AS (
    SELECT c.oid, nspname, relname, relkind, relrowsecurity FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'f') AND c.oid >= 16384 AND nspname <> 'information_schema'
), trees AS (
    SELECT ev_class AS oid, ev_action::text AS tree FROM pg_rewrite
    WHERE ev_type = '1' AND ev_class IN (SELECT oid FROM r)
    UNION ALL SELECT polrelid, polqual::text FROM pg_policy
), cited AS (
    SELECT DISTINCT oid, found[1] = 'relid' AS is_table, found[2]::oid AS other
    FROM trees, regexp_matches(tree, ':(relid|funcid|opfuncid|aggfnoid) ([0-9]+)', 'g') AS found
), own AS (
    SELECT oid, proname, pronargs > 0 AND pronargs - pronargdefaults <= 1 AS takes_a_row FROM pg_proc
    WHERE provolatile = 'v' AND oid >= 16384 AND prorettype <> 'trigger'::regtype
), filled AS (
    SELECT coalesce(adrelid, conrelid) AS oid, proname FROM pg_depend JOIN own ON own.oid = refobjid
    LEFT JOIN pg_attrdef a ON a.oid = objid AND classid = 'pg_attrdef'::regclass
    LEFT JOIN pg_constraint c ON c.oid = objid AND classid = 'pg_constraint'::regclass
    WHERE refclassid = 'pg_proc'::regclass AND own.oid NOT IN (SELECT objid FROM pg_depend WHERE deptype = 'e')
)
SELECT json_build_array('relation', nspname, relname, pg_table_is_visible(oid), relkind IN ('v', 'f')) AS item FROM r
    WHERE relkind <> 'r' OR relrowsecurity OR oid IN (
        SELECT inhrelid FROM pg_inherits UNION SELECT inhparent FROM pg_inherits UNION SELECT tgrelid FROM pg_trigger
        UNION SELECT ev_class FROM pg_rewrite UNION SELECT oid FROM filled)
UNION ALL SELECT json_build_array('parent', r.nspname, r.relname, p.nspname, p.relname)
    FROM pg_inherits JOIN r ON r.oid = inhrelid JOIN r p ON p.oid = inhparent
UNION ALL SELECT json_build_array('uses', r.nspname, r.relname, u.nspname, u.relname)
    FROM cited JOIN r USING (oid) JOIN r u ON is_table AND u.oid = other
UNION ALL SELECT json_build_array('calls', nspname, relname, proname, p.oid < 16384)
    FROM cited JOIN r USING (oid) JOIN pg_proc p ON NOT is_table AND p.oid = other AND provolatile = 'v'
UNION ALL SELECT json_build_array('hook', nspname, relname, 'trigger ' || tgname,
        concat_ws(' ', CASE WHEN tgtype & 4 > 0 THEN 'insert' END, CASE WHEN tgtype & 8 > 0 THEN 'delete' END,
            CASE WHEN tgtype & 16 > 0 THEN 'update' END, CASE WHEN tgtype & 32 > 0 THEN 'truncate' END))
    FROM pg_trigger JOIN r ON r.oid = tgrelid WHERE NOT tgisinternal AND tgenabled IN ('O', 'A')
UNION ALL SELECT json_build_array('hook', nspname, relname, 'rule ' || rulename, 'insert update delete')
    FROM pg_rewrite JOIN r ON r.oid = ev_class WHERE ev_type <> '1'
UNION ALL SELECT json_build_array('hook', nspname, relname, 'row policy', 'update delete truncate drop')
    FROM r WHERE relrowsecurity
UNION ALL SELECT json_build_array('hook', nspname, relname, 'default or check ' || proname, 'insert update')
    FROM filled JOIN r USING (oid)
UNION ALL SELECT json_build_array('key', r.nspname, r.relname, conname, a.attname, p.nspname, p.relname, b.attname,
        confdeltype, confupdtype)
    FROM pg_constraint JOIN r ON r.oid = conrelid JOIN r p ON p.oid = confrelid
    CROSS JOIN generate_subscripts(conkey, 1) AS place
    JOIN pg_attribute a ON a.attrelid = conrelid AND a.attnum = conkey[place]
    JOIN pg_attribute b ON b.attrelid = confrelid AND b.attnum = confkey[place]
    WHERE contype = 'f' AND conparentid = 0
UNION ALL SELECT json_build_array('function', proname, 'call', proname) FROM own
UNION ALL SELECT json_build_array('function', proname, 'field', proname) FROM own WHERE takes_a_row
UNION ALL SELECT json_build_array('function', oprname, 'any', proname) FROM pg_operator JOIN own ON own.oid = oprcode
UNION ALL SELECT json_build_array('function', typname, 'any', proname)
    FROM pg_cast JOIN own ON own.oid = castfunc JOIN pg_type t ON t.oid = casttarget
UNION ALL SELECT json_build_array('end')
) AS items
"""
_NOT_MYSQLS_OWN = "NOT IN ('information_schema', 'mysql', 'performance_schema', 'sys')"
_MYSQL = f"""
SELECT json_arrayagg(item) AS catalogue FROM (
SELECT json_array('relation', table_schema, table_name, table_schema = database(), table_type = 'VIEW') AS item
    FROM information_schema.tables WHERE table_schema {_NOT_MYSQLS_OWN}
UNION ALL SELECT json_array('uses', v.table_schema, v.table_name, u.table_schema, u.table_name)
    FROM information_schema.views v JOIN information_schema.views u ON locate(u.table_name, v.view_definition) > 0
    WHERE v.table_schema {_NOT_MYSQLS_OWN} AND u.table_schema {_NOT_MYSQLS_OWN}
UNION ALL SELECT json_array('calls', table_schema, table_name, routine_name, 0)
    FROM information_schema.views JOIN information_schema.routines
        ON view_definition = '' OR locate(concat('`', routine_name, '`('), view_definition) > 0
    WHERE table_schema {_NOT_MYSQLS_OWN} AND routine_schema {_NOT_MYSQLS_OWN} AND routine_type = 'FUNCTION'
        AND sql_data_access NOT IN ('NO SQL', 'READS SQL DATA')
UNION ALL SELECT json_array('hook', event_object_schema, event_object_table, concat('trigger ', trigger_name),
        lower(event_manipulation))
    FROM information_schema.triggers WHERE event_object_schema {_NOT_MYSQLS_OWN}
UNION ALL SELECT json_array('key', k.table_schema, k.table_name, k.constraint_name, k.column_name,
        k.referenced_table_schema, k.referenced_table_name, k.referenced_column_name,
        coalesce(c.delete_rule, 'CASCADE'), coalesce(c.update_rule, 'CASCADE'))
    FROM information_schema.key_column_usage k LEFT JOIN information_schema.referential_constraints c
        ON c.constraint_schema = k.table_schema AND c.table_name = k.table_name
        AND c.constraint_name = k.constraint_name
    WHERE k.referenced_table_name IS NOT NULL
UNION ALL SELECT json_array('unseen', schema_name) FROM information_schema.schemata
    WHERE NOT EXISTS (SELECT 1 FROM information_schema.user_privileges WHERE privilege_type = 'SELECT')
        AND NOT EXISTS (SELECT 1 FROM information_schema.schema_privileges
            WHERE privilege_type = 'SELECT' AND schema_name LIKE table_schema)
UNION ALL SELECT json_array('end')
) AS items
"""
_SQLITE = """
SELECT json_group_array(json(item)) AS catalogue FROM (
SELECT json_array('relation', 'main', name, 1, type = 'view' OR rootpage = 0) AS item
    FROM sqlite_master WHERE type IN ('table', 'view')
UNION ALL SELECT json_array('hook', 'main', tbl_name, 'trigger ' || name, 'insert update delete')
    FROM sqlite_master WHERE type = 'trigger'
UNION ALL SELECT json_array('hook', 'main', name, 'clause ON CONFLICT REPLACE', 'insert update')
    FROM sqlite_master WHERE type = 'table' AND sql LIKE '%conflict%replace%'
UNION ALL SELECT json_array('key', 'main', m.name, k.id, k."from", 'main', k."table",
        coalesce(k."to", (SELECT name FROM pragma_table_info(k."table") WHERE pk = k.seq + 1)),
        k.on_delete, k.on_update)
    FROM sqlite_master m, pragma_foreign_key_list(m.name) k
    WHERE m.type = 'table' AND (SELECT * FROM pragma_foreign_keys)
UNION ALL SELECT json_array('end')
)
"""
QUERIES: dict[Dialect, str] = {
    "postgres": " ".join(_POSTGRES.split()),
    "mysql": " ".join(_MYSQL.split()),
    "sqlite": " ".join(_SQLITE.split()),
}

_Name = tuple[str, str]


def findings_in(reply: Reply) -> Object:
    """Raises `NoPreview` if the server has not answered with a whole catalogue."""
    try:
        (row,) = replies.rows_in(reply)
        items = [_parsed(item) for item in _parsed(*row.values())]
        if ["end"] not in items:
            raise ValueError
        return _findings(sorted(items, key=str))
    except (ValueError, TypeError, LookupError, AttributeError, InvalidInput):
        raise NoPreview("The server's answer holds no catalogue that Sayso can read.") from None


def _parsed(value: Any) -> Any:
    return jsontext.parse(value.encode()) if isinstance(value, str) else value


def _findings(items: list[list[Any]]) -> Object:
    of_kind: defaultdict[str, list[list[Any]]] = defaultdict(list)
    for kind, *rest in items:
        of_kind[kind].append([each if isinstance(each, bool | int) else str(each) for each in rest])
    parents, children, uses = (defaultdict[_Name, list[_Name]](list) for _ in range(3))
    for schema, name, *other in of_kind["parent"]:
        parents[schema, name].append(tuple(other))
        children[tuple(other)].append((schema, name))
    for schema, name, *other in of_kind["uses"]:
        uses[schema, name].append(tuple(other))
    calls, hooks = defaultdict[_Name, list[str]](list), defaultdict[_Name, list[list[str]]](list)
    for schema, name, function, is_built_in in of_kind["calls"]:
        calls[schema, name] += (
            [] if is_built_in and vocabulary.only_reads_in_postgres(function) else [function]
        )
    for schema, name, *hook in of_kind["hook"]:
        hooks[schema, name.lower()].append(hook)
    relations = []
    for schema, name, is_default, is_view in of_kind["relation"]:
        own, below = (schema, name), _closure((schema, name), children)
        relations.append(
            {
                "schema": schema,
                "name": name,
                "is_default": bool(is_default),
                "is_view": bool(is_view),
                "has_unseen_referrers": [schema] in of_kind["unseen"],
                "ancestors": _closure(own, parents),
                "descendants": below,
                "calls": sorted(
                    {each for used in (own, *_closure(own, uses)) for each in calls.get(used, ())}
                ),
                "hooks": [
                    hook for each in (own, *below) for hook in hooks.get((each[0], each[1].lower()), ())
                ],
            }
        )
    functions: defaultdict[str, list[list[str]]] = defaultdict(list)
    for spelling, *how in of_kind["function"]:
        functions[spelling.lower()].append(how)
    return {
        "is_catalogue": True,
        "relations": relations,
        "keys": _keys(of_kind["key"]),
        "functions": dict(functions),
    }


def _closure(start: _Name, edges: dict[_Name, list[_Name]]) -> list[_Name]:
    found, waiting = {start: None}, [start]
    while waiting:
        fresh = [each for each in edges.get(waiting.pop(), ()) if each not in found]
        found |= dict.fromkeys(fresh)
        waiting += fresh
    return list(found)[1:]


def _keys(rows: Iterable[list[Any]]) -> list[Object]:
    keys: dict[tuple[Any, ...], Object] = {}
    for schema, name, constraint, column, parent_schema, parent, referenced, *actions in rows:
        on_delete, on_update = (POSTGRES_ACTIONS.get(action, action.lower()) for action in actions)
        new = {
            "child": [schema, name],
            "parent": [parent_schema, parent],
            "on_delete": on_delete,
            "on_update": on_update,
        }
        key = keys.setdefault((schema, name, constraint), {**new, "columns": [], "referenced": []})
        key["columns"].append(column)
        key["referenced"].append(referenced)
    return list(keys.values())
