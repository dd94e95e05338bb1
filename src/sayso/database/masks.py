"""Which outputs of a statement derive from a masked column, and whether it could reveal one in another way.

It follows names through subqueries, CTEs and the catalogue's views. Where a name could mean two things, it takes
the masked one. A masked value may be selected, or go through a function that cannot fail on it. Any other use,
such as a filter, an order or a cast, would let an agent work the value out from what it does get.
"""

import re
from collections.abc import Iterable, Iterator, Sequence, Set
from typing import NamedTuple

from sqlglot import exp

from sayso.core.lazy import cached_property
from sayso.database.engine import Engine
from sayso.database.script import Statement
from sayso.database.tables import Column, Table
from sayso.effects.database import spans
from sayso.policy.rules import matches
from sayso.policy.sql import analyse, commands, lexer, parser
from sayso.policy.sql.results import NotUnderstood
from sayso.policy.sql.vocabulary import words

PLACEHOLDER = "[masked]"

# The engines' own tables that hold other tables' values, or other sessions' SQL.
_HOLD_VALUES = {
    r"pg_stats.*": r"most_common_(vals|elems|val_nulls)|histogram_bounds|range_.*_histogram",
    r"pg_statistic.*": r"stavalues\d|stxdmcv|stxdexpr",
    r"pg_stat_(activity|statements)|pg_toast_\d+|pg_largeobject": r"query|chunk_data|data",
    r"column_stat.*": r"m(in|ax)_value|histogram",
    r"processlist|threads|innodb_(trx|locks|ft_.*)|data_locks|events_statements.*|(general|slow)_log": (
        r".*(info|query|lock_data|sql_text|sample_text|argument|word|message_text).*"
    ),
    r"sqlite_(stat[234]|dbpage)": r"sample|data",
}
# Not trim, min or max: the size of their result, and so the time that a query takes, would tell of the value.
_TOTAL_FUNCTIONS = words("""
    array_agg char_length coalesce concat concat_ws count group_concat hex ifnull json_agg json_array
    json_build_array json_group_array jsonb_agg left length lower md5 quote reverse right row
    row_to_json string_agg substr substring to_json to_jsonb upper
""")
_TOTAL_AFTER_A_CONSTANT = words("json_build_object json_object jsonb_build_object")
_TOTAL_NODES = (
    exp.Alias,
    exp.Paren,
    exp.DPipe,
    exp.Concat,
    exp.Tuple,
    exp.Is,
    exp.Not,
    exp.GroupConcat,
)
_TEXT_TYPES = (exp.DataType.Type.TEXT, exp.DataType.Type.VARCHAR, exp.DataType.Type.CHAR)
_ROW_IDS = ("rowid", "oid", "_rowid_")
_SYSTEM_COLUMNS = ("ctid", "xmin", "xmax", "cmin", "cmax", "tableoid", *_ROW_IDS)
_NOT_UNDERSTOOD = "Sayso cannot tell whether it reveals a masked column."
_MOST_VIEWS = 30
_STEPS_A_TOKEN = 16


class Output(NamedTuple):
    name: str
    """In lower case. It is empty where the engine makes one up."""
    is_masked: bool


class _Source(NamedTuple):
    alias: str
    outputs: Sequence[Output]
    is_complete: bool = True
    """These are all that `*` gives, in their order."""
    hidden: Sequence[Output] = ()
    unique: Set[str] = frozenset()
    """The masked columns in which a write could find out whether a value is taken."""

    @property
    def is_masked(self) -> bool:
        return any(each.is_masked for each in (*self.outputs, *self.hidden))


class Finding(NamedTuple):
    outputs: _Source | None = None
    """None if the statement could not be followed."""
    reveals: str | None = None
    """Why a person must decide."""
    uses_masked: bool = False


class Masks:
    def __init__(self, engine: Engine, patterns: Sequence[str]) -> None:
        self.engine = engine
        self._patterns = [tuple(each.split(".")) for each in patterns]
        self._views: dict[tuple[str, ...], Finding | None] = {}
        self._shapes: dict[str, Finding] = {}

    def __bool__(self) -> bool:
        return bool(self._patterns)

    def forget_views(self) -> None:
        self._views, self._shapes = {}, {}

    def mistake_about(self, table: Table) -> str | None:
        """A mask that seems meant for this table and misses, as after a typo or a renaming."""
        names = {name.lower() for name in table.names}
        for pattern in self._patterns if table.kind == "table" and not table.is_system else ():
            *place, column = (part.lower() for part in pattern)
            if any(sign in part for part in pattern for sign in "*?["):
                continue
            if place == [part.lower() for part in table.path[-len(place) :]]:
                is_amiss = column not in names
            else:
                is_amiss = column in names and not (
                    self.engine.table(pattern[:-1]) or place[-1] in self._names
                )
            if is_amiss:
                return (
                    f"The policy masks {'.'.join(pattern)}, and there is no such column. Correct the policy."
                )
        return None

    @cached_property
    def _names(self) -> set[str]:
        return {name.lower() for _, name, _ in self.engine.listing()}

    def columns(self, table: Table) -> set[str]:
        """The names of those that are masked, or that are computed from one that is."""
        if not self:
            return set()
        masked = {column.name for column in table.columns if self._is_masked(table, column)}
        if table.kind == "view" and not table.is_system:
            found = self.of_view(table).outputs
            flags = [each.is_masked for each in found.outputs] if found else []
            if found and len(flags) != len(table.columns):
                flags = [any(flags)] * len(table.columns)
            masked |= {name for name, is_masked in zip(table.names, flags, strict=False) if is_masked}
        words_of = {each.name: (each.default or "").lower() for each in table.columns if each.is_generated}
        return masked | {
            name for name, text in words_of.items() if any(each.lower() in text for each in masked)
        }

    def _is_masked(self, table: Table, column: Column) -> bool:
        name = table.path[-1].lower()
        if any(
            re.fullmatch(own, name) and re.fullmatch(theirs, column.name.lower())
            for own, theirs in _HOLD_VALUES.items()
        ):
            return True
        if table.is_system and table.path[0].lower() == "sys":  # MySQL's views of what other sessions run
            return True
        if table.kind == "virtual" and table.ancestors:
            owner = self.engine.table(table.ancestors[0])
            return owner is None or bool(self.columns(owner))
        return not table.is_system and any(
            all(
                matches((glob,), part)
                for glob, part in zip(reversed(pattern), reversed((*path, column.name)), strict=False)
            )
            for pattern in self._patterns
            for path in (table.path, *table.ancestors, *table.descendants)
        )

    def of_view(self, view: Table) -> Finding:
        if view.path not in self._views:
            self._views[view.path] = None
            query = view.definition or ""
            if self.engine.dialect == "sqlite":
                query = re.sub(r"(?is)^.*?\bas\s*(?=\(|(select|with|values)\b)", "", query, count=1)
            self._views[view.path] = self._follow(query) if len(self._views) <= _MOST_VIEWS else None
        return self._views[view.path] or Finding()

    def of_statement(self, statement: Statement) -> Finding:
        if not self:
            return Finding(_Source("", ()))
        if (found := self._shapes.get(statement.shape)) is None:
            found = self._shapes[statement.shape] = self._follow(statement.text)
        return found if found.outputs else Finding(None, found.reveals or _NOT_UNDERSTOOD, True)

    def _follow(self, text: str) -> Finding:
        dialect = self.engine.dialect
        analysis = analyse(text, dialect)
        if (facts := analysis.facts) is None:
            return Finding()
        if facts.functions and not self._are_blind(facts.functions, text):
            return Finding(None, f"It calls {facts.functions[0]}, which could read a masked column.")
        try:
            (tokens,) = lexer.statements(text, dialect)
            explained = commands.explained(tokens)
            if not {"select", "insert", "update", "delete"} & set(facts.kinds) or tokens[0].key == "create":
                spelled = [each.text for each in tokens if each.text.lower() in facts.tables]
                paths = [*analysis.paths, *((each,) for name in spelled for each in (name, name.lower()))]
                named = filter(None, map(self.engine.table, paths))
                is_safe = "processlist" not in text.lower() and (
                    {"show", "pragma"} & set(facts.kinds) or not self._any_masked(named, facts.tables)
                )
                return Finding(_Source("", ())) if is_safe else Finding()
            tokens = explained[0] if explained else tokens
            if tokens[0].key == "replace":
                tokens = [lexer.Token("word", word, word) for word in ("insert", "or")] + tokens
            reader = _Reader(self, tokens)
        except (NotUnderstood, ValueError, RecursionError):
            return Finding()
        return Finding(_Source("", ()) if explained else reader.outputs, reader.reveals, reader.uses_masked)

    def _are_blind(self, functions: Sequence[str], text: str) -> bool:
        """By PostgreSQL's catalogue, they see only their arguments. Some of its own tell of other sessions."""
        if self.engine.dialect != "postgres" or any("pg_" in name.lower() for name in functions):
            return False
        return not self.engine.opaque_functions([list(spans.pieces(lexer.scan(text, "postgres")))], set())

    def _any_masked(self, found: Iterable[Table], names: Sequence[str]) -> bool:
        """A name with a schema before it was not looked up, so the patterns are tried on it as well."""
        return any(map(self.columns, found)) or any(
            matches((pattern[-2],), name)
            for pattern in self._patterns
            for name in names
            if pattern[-2] != "*"
        )

    def hides(self, finding: Finding, names: Sequence[str]) -> list[bool]:
        """For each column of the statement's result."""
        source = finding.outputs
        if source is None:  # A person has approved it. The name is all that there is to go by.
            return [any(matches(pattern[-1:], name) for pattern in self._patterns) for name in names]
        if not source.is_masked:
            return [False] * len(names)
        if source.is_complete and len(source.outputs) == len(names):
            return [each.is_masked for each in source.outputs]
        masked = {each.name for each in source.outputs if each.is_masked}
        clear = {each.name for each in source.outputs} - masked
        return ["" in masked or name.lower() not in clear for name in names]


_Ctes = dict[str, _Source | None]
"""None for one that is not worked out yet."""


class _Reader:
    def __init__(self, masks: Masks, tokens: list[lexer.Token]) -> None:
        self._masks, self._dialect, self._tokens = masks, masks.engine.dialect, tokens
        self._tree = parser.parse(tokens, self._dialect)
        self.reveals: str | None = None
        self.uses_masked = False
        self._used_early: set[str] = set()
        self._has_set_difference = any(each.key in ("except", "intersect") for each in tokens)
        self._steps_left = _STEPS_A_TOKEN * len(tokens)
        self.outputs = self._query(self._tree.root, [], {})

    def _reveal(self, how: str) -> None:
        self.reveals = self.reveals or f"It could reveal a masked column {how}."

    def _spelled(self, name: exp.Expr) -> str:
        is_folded = self._dialect == "sqlite" or (self._dialect == "postgres" and not name.args.get("quoted"))
        return name.name.encode().lower().decode() if is_folded else name.name

    def _query(self, node: exp.Expr, outer: list[_Source], ctes: _Ctes) -> _Source:
        ctes = self._with(node, outer, ctes)
        if isinstance(node, exp.Select | exp.Update | exp.Delete | exp.Insert):
            return self._select(node, outer, ctes)
        if isinstance(node, exp.Values):
            self._forbid(node.expressions, outer, ctes)
            return _Source("", [Output("", False)] * len(node.expressions[0].expressions))
        if isinstance(node, exp.Subquery | exp.Paren):
            found = self._query(node.this, outer, ctes)
        elif isinstance(node, exp.SetOperation):
            left, right = (self._query(each, outer, ctes) for each in (node.this, node.expression))
            # The parser is told that UNION is EXCEPT, so the tokens have to say.
            is_union_all = not node.args.get("distinct") and not self._has_set_difference
            is_aligned = left.is_complete and right.is_complete and len(left.outputs) == len(right.outputs)
            if (left.is_masked or right.is_masked) and not (is_union_all and is_aligned):
                self._reveal("by comparing rows")
            flags = (
                [each.is_masked for each in right.outputs]
                if is_aligned
                else [right.is_masked] * len(left.outputs)
            )
            outputs = [
                Output(own.name, own.is_masked or flag) for own, flag in zip(left.outputs, flags, strict=True)
            ]
            found = left._replace(outputs=outputs)
        else:
            raise NotUnderstood
        rest = [each for key in ("order", "limit", "offset") if (each := node.args.get(key))]
        if rest and found.is_masked and node.args.get("order"):
            self._reveal("by an order")
        self._forbid(rest, outer, ctes)
        return found

    def _with(self, node: exp.Expr, outer: list[_Source], ctes: _Ctes) -> _Ctes:
        clause = node.args.get("with_")
        if not clause:
            return ctes
        named = [(self._spelled(cte.args["alias"].this), cte) for cte in clause.expressions]
        ctes = dict(ctes)
        if clause.recursive or self._dialect == "sqlite":  # Each sees them all.
            ctes |= dict.fromkeys(name for name, _ in named)
        for name, cte in named:
            ctes[name] = found = self._renamed(self._query(cte.this, outer, ctes), cte.args["alias"])
            if found.is_masked and name in self._used_early:
                self._reveal("through a recursive query")
        return ctes

    def _renamed(self, source: _Source, alias: exp.Expr | None) -> _Source:
        if alias is None:
            return source
        names = [column.name.lower() for column in alias.args.get("columns") or ()]
        if names and source.is_masked and not source.is_complete:
            self._reveal("under another name")
        outputs = [each._replace(name=name) for each, name in zip(source.outputs, names, strict=False)]
        return source._replace(alias=alias.name.lower(), outputs=[*outputs, *source.outputs[len(outputs) :]])

    def _select(self, node: exp.Expr, outer: list[_Source], ctes: _Ctes) -> _Source:
        sources: list[_Source] = []
        conditions: list[exp.Expr] = []
        is_write = not isinstance(node, exp.Select)
        target = node.this.this if isinstance(node.this, exp.Schema) else node.this
        starts = [target, *(node.args.get("using") or ())] if is_write else []
        starts += [clause.this] if (clause := node.args.get("from_")) else []
        is_merged = False
        for each in [*starts, *(node.args.get("joins") or ()), *(node.args.get("laterals") or ())]:
            is_merged |= self._add(each, sources, conditions, outer, {} if each is target else ctes)
        if isinstance(node, exp.Insert | exp.Update) and _sets_any(
            node, {n for each in sources for n in each.unique}
        ):
            self._reveal("by a value that is taken")
        scope = [*outer, *sources]
        returning = node.args.get("returning")
        items = returning.expressions if returning else [] if is_write else node.expressions
        found = self._projection(items, sources, scope, ctes, is_merged)
        if found.is_masked and self._dialect != "postgres":  # where an alias can be used in another output
            aliases = _Source("", [each for each in found.outputs if each.is_masked and each.name])
            found = self._projection(items, sources, [*scope, aliases], ctes, is_merged)
        scope.append(_Source("", [each for each in found.outputs if each.is_masked and each.name]))

        known = ("this", "with_", "from_", "using", "joins", "laterals", "returning", "expressions", "tables")
        conditions += [each for each in node.iter_expressions() if each.arg_key not in known]
        conditions += node.expressions if isinstance(node, exp.Update) else []
        self._forbid(conditions, scope, ctes)
        if found.is_masked and (self._compares_outputs(node, found) or node.args.get("into")):
            self._reveal("by comparing or ordering rows")
        return found

    def _compares_outputs(self, node: exp.Expr, found: _Source) -> bool:
        distinct = node.args.get("distinct")
        if distinct and not distinct.args.get("on"):
            return True
        clauses = [each for key in ("order", "group", "distinct") if (each := node.args.get(key))]
        if self._dialect == "postgres" and any(each.is_masked and not each.name for each in found.outputs):
            # It names such an output after a function, a type or a column inside it.
            made_up = _TOTAL_FUNCTIONS | _TOTAL_AFTER_A_CONSTANT | {"?column?", "text", "varchar", "bpchar"}
            inner = (
                each
                for item in node.expressions
                if not isinstance(item, exp.Alias | exp.Column)
                for each in item.walk()
            )
            made_up |= {each.name.lower() for each in inner if isinstance(each, exp.Identifier)}
            if any(
                each.name.lower() in made_up for clause in clauses for each in clause.find_all(exp.Column)
            ):
                return True
        for literal in (each for clause in clauses for each in clause.find_all(exp.Literal)):
            at = self._tree.token_index(literal)
            number = self._tokens[at].text if at is not None else "0"
            is_clear = number.isdigit() and 0 < int(number) <= len(found.outputs) and found.is_complete
            is_operand = isinstance(literal.parent, exp.Func | exp.Binary) and not isinstance(
                literal.parent, exp.Collate
            )
            if not (literal.is_string or is_operand) and not (
                is_clear and not found.outputs[int(number) - 1].is_masked
            ):
                return True
        return False

    def _add(
        self,
        node: exp.Expr,
        sources: list[_Source],
        conditions: list[exp.Expr],
        outer: list[_Source],
        ctes: _Ctes,
    ) -> bool:
        """Adds what a FROM names to `sources`. Returns whether it merges columns, as USING does."""
        if isinstance(node, exp.Join):
            is_merged = self._add(node.this, sources, conditions, outer, ctes)
            conditions += filter(None, [node.args.get("on")])
            shared = {each.name.lower() for each in node.args.get("using") or ()}
            is_natural = node.method.upper() == "NATURAL"
            outputs = [each for source in sources for each in (*source.outputs, *source.hidden)]
            if any(
                each.is_masked and (is_natural or each.name in shared or (shared and not each.name))
                for each in outputs
            ):
                self._reveal("by a join")
            return is_merged or is_natural or bool(shared)
        alias, inner, is_merged = node.args.get("alias"), node.this, False
        if isinstance(node, exp.Table) and isinstance(inner, exp.Identifier | exp.Literal):
            sources.append(self._renamed(self._table(node, ctes), alias))
            conditions += filter(None, [node.args.get("sample")])
        elif isinstance(node, exp.Subquery) and not isinstance(node.unnest(), exp.Query | exp.Values):
            before = len(sources)  # A join in brackets.
            is_merged = self._add(inner, sources, conditions, outer, ctes)
            if alias and any(each.is_masked for each in sources[before:]):
                self._reveal("under another name")
        elif isinstance(node, exp.Subquery | exp.Values):
            sources.append(self._renamed(self._query(node, outer, ctes), alias))
        elif isinstance(node, exp.Lateral) and isinstance(inner, exp.Subquery):
            found = self._query(inner, [*outer, *sources], ctes)
            sources.append(self._renamed(found, alias or inner.args.get("alias")))
        else:  # A function, whose columns are not known.
            conditions += [each for each in node.iter_expressions() if each.arg_key not in ("alias", "joins")]
            if (
                isinstance(inner, exp.Func)
                and (table := self._masks.engine.table((inner.name.lower(),)))
                and self._masks.columns(table)
            ):
                self._reveal("through a table that is called as a function")
            sources.append(_Source(alias.name.lower() if alias else "", (), is_complete=False))
        for join in node.args.get("joins") or ():
            is_merged |= self._add(join, sources, conditions, outer, ctes)
        return is_merged

    def _table(self, node: exp.Expr, ctes: _Ctes) -> _Source:
        parts = [part for key in ("db", "table", "this") if isinstance(part := node.args.get(key), exp.Expr)]
        path = tuple(map(self._spelled, parts))
        if len(path) == 1 and path[0] in ctes:
            found = ctes[path[0]]
            self._used_early |= set() if found else {path[0]}
            return found or _Source(path[0].lower(), (), is_complete=False)
        if self._dialect == "mysql" and len(path) == 1 and path[0].lower() in map(str.lower, ctes):
            raise NotUnderstood  # Whether that is the CTE depends on the server.
        table = self._masks.engine.table(path)
        if table is None and path != ("dual",):
            raise NotUnderstood
        if table is None:
            return _Source("", ())
        if table.kind == "view" and not table.is_system and self._masks.of_view(table).outputs is None:
            self.reveals = (
                self.reveals or f"Sayso cannot tell whether the view {table.label} reveals a masked column."
            )
        self.reveals = self.reveals or self._masks.mistake_about(table)
        masked = self._masks.columns(table)
        shown, hidden = (
            [
                Output(each.name.lower(), each.name in masked)
                for each in table.columns
                if each.is_hidden is is_hidden
            ]
            for is_hidden in (False, True)
        )
        if masked and table.kind == "virtual":  # Its hidden columns search all the others.
            hidden = [each._replace(is_masked=True) for each in hidden]
        if self._dialect != "postgres" and masked & set(table.key):
            hidden += [Output(name, True) for name in (*_ROW_IDS, "_rowid")]
        unique = {name.lower() for name in table.unique_columns & masked}
        return _Source(path[-1].lower(), shown, hidden=hidden, unique=unique)

    def _projection(
        self,
        items: list[exp.Expr],
        sources: list[_Source],
        scope: list[_Source],
        ctes: _Ctes,
        is_merged: bool,
    ) -> _Source:
        outputs: list[Output] = []
        is_complete = True
        for item in items:
            if isinstance(item, exp.Star) or (
                isinstance(item, exp.Column) and isinstance(item.this, exp.Star)
            ):
                qualifier = item.table.lower() if isinstance(item, exp.Column) else ""
                starred = [each for each in scope if each.alias == qualifier] if qualifier else sources
                starred = starred or scope  # RETURNING old.*
                is_complete &= all(each.is_complete for each in starred) and (
                    len(starred) == 1 or not (is_merged or qualifier)
                )
                outputs += [output for each in starred for output in each.outputs]
            else:
                is_named = isinstance(item, exp.Alias | exp.Column)
                is_complete &= not (isinstance(item, exp.Dot) and item.expression.is_star)
                outputs.append(
                    Output(item.alias_or_name.lower() if is_named else "", self._derives(item, scope, ctes))
                )
        self.uses_masked |= any(each.is_masked for each in outputs)
        return _Source("", outputs, is_complete)

    def _derives(self, node: exp.Expr, scope: list[_Source], ctes: _Ctes) -> bool:
        """Whether the expression's value depends on a masked column."""
        self._steps_left -= 1
        if self._steps_left < 0:  # Masked outputs are gone through twice, which doubles with each subquery.
            raise NotUnderstood
        if isinstance(node, exp.Query | exp.Values):
            return self._query(node, scope, ctes).is_masked
        if isinstance(node, exp.Column):
            return self._names_masked(node.name.lower(), node.table.lower(), scope)
        if isinstance(node, exp.Star):
            return not _is_call(node.parent, "count") and any(each.is_masked for each in scope)
        if isinstance(node, exp.Identifier | exp.Var) and node.arg_key != "alias":
            return self._names_masked(node.name.lower(), "", scope)
        query = node.this.unnest() if isinstance(node, exp.Exists) else None
        if isinstance(query, exp.Select) and all(each.is_star for each in query.expressions):
            self._query(query, scope, ctes)
            return False
        if (
            isinstance(node, exp.In)
            and (field := node.args.get("field"))
            and self._table(field, ctes).is_masked
        ):
            self._reveal("by a filter")  # SQLite's `x IN some_table`
        children = list(self._operands(node))
        derived = [self._derives(each, scope, ctes) for each in children]
        if any(derived) and not _is_total(node, children, derived):
            self._reveal("by a filter, or an expression that can fail")
        self.uses_masked |= any(derived)
        return any(derived)

    def _operands(self, node: exp.Expr) -> Iterator[exp.Expr]:
        is_assignment = (
            isinstance(node, exp.EQ)
            and node.arg_key == "expressions"
            and isinstance(node.parent, exp.Update | exp.OnConflict)
        )
        skipped = (
            "alias",
            "conflict_keys",
            "this" if is_assignment or isinstance(node, exp.Anonymous) else "",
        )
        return (each for each in node.iter_expressions() if each.arg_key not in skipped)

    def _names_masked(self, name: str, qualifier: str, scope: list[_Source]) -> bool:
        candidates = [each for each in scope if each.alias == qualifier] if qualifier else scope
        if qualifier in ("old", "new") and not candidates:
            candidates = scope
        for source in candidates:
            outputs = (*source.outputs, *source.hidden)
            if any(each.is_masked and each.name in (name, "") for each in outputs):
                return True
            # The whole row, or PostgreSQL's `row.function`.
            is_unknown = all(each.name != name for each in outputs) and name not in _SYSTEM_COLUMNS
            if source.is_masked and (name == "*" or (not qualifier and name == source.alias)):
                return True
            if source.is_masked and qualifier and is_unknown:
                self._reveal("through a function of its row")
                return True
        return False

    def _forbid(self, nodes: Sequence[exp.Expr], scope: list[_Source], ctes: _Ctes) -> None:
        if any([self._derives(node, scope, ctes) for node in nodes]):  # noqa: C419 - each may have its own to say
            self.uses_masked = True
            self._reveal("by a filter, an order or a copy")


def _sets_any(write: exp.Expr, columns: Set[str]) -> bool:
    conflict = write.args.get("conflict")
    assignments = [*write.expressions, *(conflict.expressions if conflict else ())]
    targets = [
        each.this if isinstance(each, exp.EQ) else each
        for each in assignments
        if not isinstance(each.expression, exp.Null)
    ]
    if isinstance(write, exp.Insert):
        if not isinstance(write.this, exp.Schema):
            return bool(columns)
        targets += write.this.expressions
    return any(name.name.lower() in columns for each in targets for name in each.find_all(exp.Identifier))


def _is_call(node: exp.Expr | None, *names: str) -> bool:
    return isinstance(node, exp.Anonymous) and isinstance(node.this, str) and node.this.lower() in names


def _is_total(node: exp.Expr, children: list[exp.Expr], derived: list[bool]) -> bool:
    """Whether it gives a result for any value. An operand that is only sometimes evaluated must not fail either."""
    others = [child for child, is_derived in zip(children, derived, strict=True) if not is_derived]
    if isinstance(node, exp.Cast):
        return node.to.this in _TEXT_TYPES
    if not all(
        isinstance(each.unnest(), exp.Column | exp.Literal | exp.Null | exp.Boolean)
        or (isinstance(each, exp.Cast) and isinstance(each.this, exp.Literal))
        for each in others
    ):
        return False
    if isinstance(node, exp.Substring) or _is_call(node, "substr", "substring", "left", "right"):
        return derived[0] and all(
            isinstance(each, exp.Literal) and not each.is_string for each in children[1:]
        )
    if _is_call(node, *_TOTAL_AFTER_A_CONSTANT):
        return not any(derived[::2])
    return isinstance(node, _TOTAL_NODES) or _is_call(node, *_TOTAL_FUNCTIONS)
