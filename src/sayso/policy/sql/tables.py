"""Finds the tables that a statement names."""

from collections.abc import Iterable
from typing import NamedTuple

from sqlglot import exp

from sayso.policy.sql.parser import UNPARSED, Tree
from sayso.policy.sql.results import Dialect, NotUnderstood


class _Scope(NamedTuple):
    """The CTEs of one WITH."""

    positions: dict[str, int]
    visible: int  # how many of them, from the first
    outer: "_Scope | None"


def named(tree: Tree, dialect: Dialect) -> tuple[str, ...]:
    scopes = _scopes(tree, dialect)
    found = []
    for node in tree.nodes:
        if isinstance(node, exp.Table) and not isinstance(node.this, exp.Func):
            if not _is_cte(node, scopes[id(node)], dialect):
                found.append(node.name)
        elif isinstance(node, exp.In) and (field := node.args.get("field")):
            found.append(field.name)  # SQLite's `x IN some_table`
    return _names(found)


def paths(tree: Tree, dialect: Dialect) -> tuple[tuple[str, ...], ...]:
    """As the catalogue would have them. A name that is also a CTE's is among them, since a write can mean the table."""
    found = (
        [part for key in ("db", "this") if isinstance(part := node.args.get(key), exp.Expr)]
        for node in tree.nodes
        if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier | exp.Literal)
    )
    return tuple(dict.fromkeys(tuple(_resolved(part, dialect) for part in parts) for parts in found))


def targets(*places: exp.Expr | None) -> tuple[str, ...]:
    """The tables in the places where a write names what it changes. A CTE never shadows those."""
    found = _names(
        node.name
        for place in places
        if place is not None
        for node in place.dfs(prune=lambda node: isinstance(node, exp.Select | exp.Reference))
        if isinstance(node, exp.Table)
    )
    if not found:
        raise NotUnderstood(UNPARSED)
    return found


def _names(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name.lower() for name in names if name))


def _scopes(tree: Tree, dialect: Dialect) -> dict[int, _Scope | None]:
    """The CTEs that each node can see, by the node's id. Parents come before their children."""
    scopes: dict[int, _Scope | None] = {}
    for node in tree.nodes:
        scope = scopes.get(id(node.parent))
        if isinstance(node.parent, exp.With) and scope:
            # In `WITH t AS (SELECT * FROM t)` the inner t is the real table.
            scope = scope._replace(visible=(node.index or 0) + bool(node.parent.recursive))
        if clause := node.args.get("with_"):
            names = [_resolved(cte.args["alias"].this, dialect) for cte in clause.expressions]
            scope = _Scope({name: position for position, name in enumerate(names)}, len(names), scope)
        scopes[id(node)] = scope
    return scopes


def _is_cte(table: exp.Table, scope: _Scope | None, dialect: Dialect) -> bool:
    if table.db or not isinstance(table.this, exp.Identifier):
        return False
    name = _resolved(table.this, dialect)
    while scope and scope.positions.get(name, scope.visible) >= scope.visible:
        scope = scope.outer
    return scope is not None


def _resolved(name: exp.Expr, dialect: Dialect) -> str:
    is_exact = dialect == "mysql" or (dialect == "postgres" and name.args.get("quoted"))
    return name.name if is_exact or not name.name.isascii() else name.name.lower()
