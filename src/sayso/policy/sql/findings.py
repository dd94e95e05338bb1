"""What a database's catalogue adds to the analysis of a text."""

from collections.abc import Iterator, Sequence, Set
from typing import NamedTuple

from sayso.core.jsontext import Object
from sayso.policy.sql import lexer
from sayso.policy.sql.results import Analysis, Dialect, Facts

Path = Sequence[str]


class TableNames(NamedTuple):
    """The names by which a rule can mean one table of a statement, in lower case."""

    name: str
    sure: frozenset[str]
    """With its schema, and those of the tables of which it is a partition."""
    partitions: frozenset[str] = frozenset()
    has_known_schema: bool = False

    def for_rule(self, literals: Set[str], restricts: bool) -> list[str]:
        """Those that the rule spells out, or else the plain one. A restriction also gets those that may be meant."""
        prefixes = tuple(each for each in literals if each.endswith("."))
        named = {each for each in self.sure if each in literals or each.startswith(prefixes)}
        if not restricts:
            return sorted(named) or [self.name]
        named |= self.partitions & literals
        if not self.has_known_schema:
            named |= {each for each in literals if each.endswith(f".{self.name}")}
            named |= {prefix + self.name for prefix in prefixes}
        plain = {each for each in self.sure if "." not in each} - {self.name}
        return sorted(named or {self.name} | plain)


def resolve(findings: Object | None, path: Path) -> list[Object]:
    """The catalogue's entries that this name can mean."""
    schema, name = (path[-2].lower() if len(path) > 1 else None), path[-1].lower()
    return [
        each
        for each in (findings or {}).get("relations", ())
        if each["name"].lower() == name
        and (each["schema"].lower() == schema if schema else each["is_default"])
    ]


def table_names(name: str, paths: Sequence[Path], findings: Object | None) -> list[TableNames]:
    """One for each table that the statement calls by this name."""
    found = []
    for path in [each for each in paths if each[-1].lower() == name] or [()]:
        entries = resolve(findings, path) if path else []
        found += [
            TableNames(
                name,
                _spellings([(each["schema"], each["name"]), *each.get("ancestors", ())]),
                _spellings(each.get("descendants", ())),
                True,
            )
            for each in entries
        ] or [TableNames(name, _spellings([path[-2:] or (name,)]), has_known_schema=len(path) > 1)]
    return found


def _spellings(paths: Sequence[Path]) -> frozenset[str]:
    return frozenset(each.lower() for path in paths for each in (path[-1], ".".join(path)))


def applied(
    analysis: Analysis, findings: Object, text: str, dialect: Dialect, harmless: Set[str]
) -> Analysis:
    objection = findings.get("objection") or (findings.get("error") and "The database refuses the SQL.")
    if findings.get("is_read") and not analysis.is_read:
        paths = [(each["schema"], each["name"]) for each in findings.get("relations", ())]
        tables = tuple(dict.fromkeys(name.lower() for _, name in paths))
        if analysis.facts is None:
            analysis = Analysis(
                True, "", Facts(("select",), tables, (), False, ()), ("Reads.",), tuple(paths)
            )
        elif "lock" not in analysis.facts.kinds:
            kinds = tuple(kind for kind in analysis.facts.kinds if kind != "function")
            analysis = analysis._replace(
                is_read=True, facts=analysis.facts._replace(kinds=kinds, functions=())
            )
        if analysis.is_read:
            analysis = analysis._replace(
                reason="The SQL only reads, by the database's catalogue.", summary=("Reads.",)
            )
    reached = list(dict.fromkeys(hidden_calls(analysis, findings, text, dialect, harmless)))
    if reached and analysis.is_read:
        objection = (
            f"The SQL reaches the function {reached[0]}, which the database does not know to only read."
        )
    if analysis.facts and (reached or (objection and analysis.is_read)):
        kinds, functions = analysis.facts.kinds, (*analysis.facts.functions, *reached)
        facts = analysis.facts._replace(kinds=tuple(dict.fromkeys((*kinds, "function"))), functions=functions)
        analysis = analysis._replace(facts=facts)
    reason = findings.get("reveals") or objection
    if reason and analysis.is_read:
        return analysis._replace(is_read=False, reason=reason, summary=(reason,))
    return analysis


def hidden_calls(
    analysis: Analysis, findings: Object, text: str, dialect: Dialect, harmless: Set[str]
) -> Iterator[str]:
    """The volatile functions behind a view, a policy, `row.function`, a cast or an operator."""
    for path in analysis.paths:
        # The search path can change, so a table of that name in any schema counts.
        for each in findings.get("relations", ()):
            if each.get("calls") and each["name"].lower() == path[-1].lower():
                is_meant = len(path) == 1 or each["schema"].lower() == path[-2].lower()
                yield from (name for name in each["calls"] if is_meant and not _is_harmless(name, harmless))
    callable_as = findings.get("functions")
    if callable_as and analysis.facts:
        tokens = [token for token, _ in lexer.scan(text, dialect)]
        for at, token in enumerate(tokens):
            ways = {"any"} | {
                way
                for way, key, step in (("call", "(", 1), ("field", ".", -1))
                if lexer.key_at(tokens, at + step) == key
            }
            for way, name in callable_as.get(token.text.lower(), ()) if token.kind != "string" else ():
                if way in ways and not _is_harmless(name, harmless):
                    yield name


def _is_harmless(name: str, harmless: Set[str]) -> bool:
    return any(each.rpartition(".")[2] == name.lower() for each in harmless)
