"""What each node that writes does."""

from collections.abc import Iterator

from sqlglot import exp

from sayso.policy.sql.results import Dialect, Effect, NotUnderstood
from sayso.policy.sql.tables import targets
from sayso.policy.sql.wording import names

_UNKNOWN_REACH = "The SQL changes the database in a way that Sayso does not look into."


def of_rows(node: exp.Expr, dialect: Dialect) -> Iterator[Effect]:
    if isinstance(node.parent, exp.When):
        return  # an action of MERGE
    if isinstance(node, exp.Insert):
        yield from _insert(node)
    elif isinstance(node, exp.Update):
        yield _change(node, "update", targets(node.this))
        if str(node.args.get("alternative")).lower() == "replace":
            yield Effect("delete", "deletes the rows that they conflict with", targets(node.this))
    elif isinstance(node, exp.Delete):
        # MySQL deletes from several tables at once, and may name them by their aliases.
        using = (node.args.get("using") or []) if dialect == "mysql" else []
        yield _change(node, "delete", targets(node.this, *using))
    elif isinstance(node, exp.Merge):
        yield from _merge(node)
    elif isinstance(node, exp.Into):
        if dialect != "postgres":
            raise NotUnderstood("The SQL has INTO, which writes to a file or a variable.")
        written = targets(node.this)
        yield Effect("create", f"creates the table {names(written)}", written)
    elif isinstance(node, exp.Lock):
        yield Effect("lock", "locks the rows that it reads")


def _insert(node: exp.Insert) -> Iterator[Effect]:
    written = targets(node.this)
    yield Effect("insert", f"inserts rows into {names(written)}", written)
    if str(node.args.get("alternative")).lower() == "replace":
        yield Effect("delete", "deletes the rows that they conflict with", written)
    if any(isinstance(part, exp.OnConflict) and part.expressions for part in node.iter_expressions()):
        yield Effect("update", "updates the rows that they conflict with", written)


def _change(node: exp.Expr, kind: str, written: tuple[str, ...]) -> Effect:
    lacks_where = not ((where := node.args.get("where")) and _can_leave_out_rows(where.this))
    # A LIMIT or a join may narrow it, and the card should not claim more than is so.
    is_narrowed = any(node.args.get(part) for part in ("limit", "using", "from_")) or node.this.args.get(
        "joins"
    )
    extent = "every row" if not (where or is_narrowed) else "rows"
    return Effect(
        kind,
        f"{kind}s {extent} of {names(written)}",
        written,
        lacks_where,
        has_empty_where=lacks_where and bool(where),
    )


def _can_leave_out_rows(condition: exp.Expr) -> bool:
    """False for `1 = 1`, `id = id` and `a = 2 OR true`, which say nothing of a row."""
    condition = condition.unnest()
    if isinstance(condition, exp.And | exp.Or):
        return (any if isinstance(condition, exp.And) else all)(map(_can_leave_out_rows, condition.flatten()))
    is_same = (
        isinstance(condition, exp.EQ)
        and isinstance(condition.this, exp.Column)
        and condition.this == condition.expression
    )
    return not is_same and condition.find(exp.Column) is not None


def _merge(node: exp.Merge) -> Iterator[Effect]:
    written = targets(node.this)
    yield Effect("merge", f"merges rows into {names(written)}", written)
    for when in node.args["whens"].expressions:
        action = when.args["then"]
        kind = action.name.lower() if isinstance(action, exp.Var) else action.key
        if kind in ("insert", "update", "delete"):
            yield Effect(kind, f"may {kind} rows there", written)
        elif kind != "do nothing":
            raise NotUnderstood(_UNKNOWN_REACH)


def of_definitions(root: exp.Expr, keywords: set[str], drops: int) -> Iterator[Effect]:
    """Only tables, views and indexes: the text does not show what a schema holds or a trigger will do."""
    what = str(root.args.get("kind") or "").lower()
    if isinstance(root, exp.TruncateTable) and "cascade" not in keywords and not root.args.get("is_database"):
        written = targets(root)
        yield Effect("truncate", f"removes every row of {names(written)}", written)
    elif isinstance(root, exp.Grant | exp.Revoke) and what in ("", "table"):
        written = targets(root.args["securable"])
        yield Effect(root.key, f"{root.key}s privileges on {names(written)}", written)
    elif isinstance(root, exp.Create) and what in ("table", "view", "index"):
        written = targets(root.this)
        thing = "an index on" if what == "index" else f"the {what}"
        yield Effect("create", f"creates {thing} {names(written)}", written)
        if root.args.get("replace"):
            yield Effect("drop", f"replaces any {what} of that name", written)
    elif isinstance(root, exp.Drop) and what in ("table", "view", "index"):
        written = targets(root)
        dependents = ", with all that depends on it" if "cascade" in keywords else ""
        yield Effect("drop", f"drops the {what} {names(written)}{dependents}", written)
    elif isinstance(root, exp.Alter) and what in ("table", "view", "index") and "truncate" not in keywords:
        parts = [part for part in root.find_all(exp.Table) if not part.find_ancestor(exp.Drop, exp.Reference)]
        written = targets(*parts)
        yield Effect("alter", f"alters the {what} {names(targets(root.this))}", written)
        # DROP NOT NULL and DROP DEFAULT lose nothing.
        eased = sum(bool(each.args.get("drop")) for each in root.find_all(exp.AlterColumn))
        if drops > eased:
            yield Effect("drop", "drops a part of it", written)
    else:
        raise NotUnderstood(_UNKNOWN_REACH)
