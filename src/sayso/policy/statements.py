"""Finds and analyses the SQL in a call's arguments, and suggests a `sql` entry for a tool that lacks one."""

import json
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from sayso.core.call import Call, is_hinted_read
from sayso.core.database import UNDO
from sayso.core.jsontext import Object
from sayso.core.verdict import Action, Verdict
from sayso.policy import schema
from sayso.policy.rules import SqlEntry

if TYPE_CHECKING:
    from sayso.policy.sql import Dialect

_DIALECT_WORDS: "dict[Dialect, str]" = {
    "postgres": "postgres|supabase|neon",
    "mysql": "mysql|mariadb",
    "sqlite": "sqlite",
}
_COMMIT = re.compile(r"\bcommit\b", re.IGNORECASE)
_OPEN_TRANSACTION = Verdict(
    Action.DENY,
    "The SQL leaves a transaction open, and the next call may run on another connection. "
    "Send the whole transaction in one call, from BEGIN to COMMIT with `;` between statements, or leave out BEGIN.",
)


class Statement(NamedTuple):
    is_read: bool
    reason: str
    summary: tuple[str, ...] = ()
    facts: Object | None = None
    paths: tuple[tuple[str, ...], ...] = ()
    findings: Object | None = None

    def for_rule(self, literals: frozenset[str], restricts: bool) -> Object:
        """`sql` for a condition that spells out these strings. A table goes by the name that the condition uses."""
        from sayso.policy.sql.findings import table_names

        variable = self.variable
        for key in ("tables", "written_tables") if self.facts else ():
            tables = (each for name in variable[key] for each in table_names(name, self.paths, self.findings))
            variable[key] = list(
                dict.fromkeys(name for each in tables for name in each.for_rule(literals, restricts))
            )
        return variable

    @property
    def shown(self) -> Object:
        return {"summary": self.summary or [self.reason], **self.variable}

    @property
    def variable(self) -> Object:
        """`sql` in a condition. Where the text is not understood its facts are missing, so using one is an error."""
        return {"is_read": self.is_read, **(self.facts or {})}


def of_call(entries: tuple[SqlEntry, ...], call: Call) -> Statement:
    if call.tool == UNDO and call.server.engine:
        return _of_undo(call.findings or {})
    if len({(entry.argument, entry.dialect) for entry in entries}) > 1:
        return Statement(False, "The policy has `sql` entries for this tool that disagree.")
    entry = entries[0]
    text = call.arguments.get(entry.argument)
    if not isinstance(text, str):
        return Statement(False, f"The argument {entry.argument} holds no SQL text.")

    from sayso.policy import sql
    from sayso.policy.sql import findings

    harmless = frozenset[str]().union(*(each.harmless for each in entries))
    analysis = sql.analyse(text, entry.dialect, harmless)
    if call.findings:
        analysis = findings.applied(analysis, call.findings, text, entry.dialect, harmless)
    facts = analysis.facts and {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in analysis.facts._asdict().items()
    }
    return Statement(
        analysis.is_read, analysis.reason, analysis.summary, facts, analysis.paths, call.findings
    )


def _of_undo(findings: Object) -> Statement:
    paths = tuple((each["schema"], each["name"]) for each in findings.get("relations", ()))
    tables = list(dict.fromkeys(name.lower() for _, name in paths))
    facts = {
        "kinds": findings.get("kinds", []),
        "tables": tables,
        "written_tables": tables,
        "lacks_where": False,
    }
    reason = "It takes back an earlier write."
    return Statement(False, reason, (reason,), {**facts, "functions": []}, paths, findings)


def changes_only_rows(entries: tuple[SqlEntry, ...], call: Call) -> bool:
    """Whether a rollback takes back all that its text does. Its triggers may still reach further."""
    facts = of_call(entries, call).facts
    is_plain = facts and set(facts["kinds"]) <= {
        "insert",
        "update",
        "delete",
        "merge",
        "select",
        "transaction",
    }
    return bool(is_plain) and not (call.findings or {}).get("objection")


def likely_entries(entries: tuple[SqlEntry, ...], call: Call) -> tuple[SqlEntry, ...]:
    """The tool's `sql` entries, or else a guessed one. Use a guess only to warn or refuse, never to allow."""
    return _entries_or_guess(entries, call)[0]


def _entries_or_guess(entries: tuple[SqlEntry, ...], call: Call) -> tuple[tuple[SqlEntry, ...], bool]:
    """The likely entries, and whether anything names their dialect."""
    if entries or not (guess := _guess(call.server.name, call.server.label, call.definition)):
        return entries, True
    argument, dialect = guess
    return (SqlEntry((call.tool,), argument, dialect or "postgres", frozenset()),), dialect is not None


def refusal(entries: tuple[SqlEntry, ...], call: Call) -> Verdict | None:
    """Deny SQL that leaves a transaction open: on a connection pool, every call succeeds and nothing is stored."""
    if (
        call.server.engine
    ):  # Each call is one transaction, and the server tells an agent that sends only a BEGIN.
        return None
    if not entries and is_hinted_read(call.definition):  # Its "query" may be a search of a manual.
        return None
    entries, knows_dialect = _entries_or_guess(entries, call)
    for entry in entries:
        if isinstance(text := call.arguments.get(entry.argument), str):
            # Other engines, such as SQL Server, need no semicolon before COMMIT.
            if not knows_dialect and _COMMIT.search(text):
                continue
            from sayso.policy.sql import transactions

            if transactions.leaves_open(text, entry.dialect):
                return _OPEN_TRANSACTION
    return None


def lacks_where(entries: tuple[SqlEntry, ...], call: Call) -> bool:
    entries = likely_entries(entries, call)
    return bool(entries and of_call(entries, call).variable.get("lacks_where"))


def _guess(server: str, command: str, definition: Object | None) -> "tuple[str, Dialect | None] | None":
    """The argument of a tool that looks as if it takes SQL, and its dialect if anything names one."""
    for name, declared in schema.properties(definition).items():
        if not (definition and name.lower() in ("sql", "query", "statement") and isinstance(declared, dict)):
            continue
        about = f"{definition.get('name')} {definition.get('description')}"
        mentions_sql = "sql" in f"{name} {about} {declared.get('description')}".lower()
        if mentions_sql and declared.get("type", "string") == "string":
            clues = f"{server} {command} {about}".lower()
            return name, next(
                (each for each, words in _DIALECT_WORDS.items() if re.search(words, clues)), None
            )
    return None


def suggested_entry(server: str, command: str, definition: Object | None) -> str | None:
    """YAML for policy.yaml, if the tool looks as if it takes SQL."""
    if definition is None or (guess := _guess(server, command, definition)) is None:
        return None
    argument, dialect = guess
    entry = f"tool: {_scalar(definition['name'])}, argument: {argument}, dialect: {dialect or 'postgres'}"
    return (
        f"servers:\n  {_scalar(server)}:\n    sql: {{{entry}}}{'' if dialect else '  # or mysql, or sqlite'}"
    )


def merged(suggestions: Iterable[str | None]) -> str:
    """Several suggested entries as one piece of YAML, in which each key occurs once."""
    by_server: dict[str, dict[str, None]] = {}
    for _, server, entry in (each.split("\n") for each in suggestions if each):
        by_server.setdefault(server, {})[entry.removeprefix("    sql: ")] = None
    blocks = [
        f"{server}\n    sql:"
        + ("".join(f"\n      - {entry}" for entry in entries) if len(entries) > 1 else f" {min(entries)}")
        for server, entries in by_server.items()
    ]
    return "\n".join(["servers:", *blocks]) if blocks else ""


def _scalar(name: str) -> str:
    """A name from a server, as YAML that matches that name alone."""
    is_plain = re.fullmatch(r"[a-z][\w.-]*", name, re.ASCII) and name not in ("true", "false", "null")
    return name if is_plain else json.dumps(re.sub(r"([*?\[])", r"[\1]", name))
