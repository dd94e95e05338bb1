"""Which of a server's tools take SQL, judged by their schemas."""

import re
from typing import Any, NamedTuple

from sayso.core import jsontext
from sayso.core.call import RESUME_TOOL, is_hinted_read
from sayso.core.errors import InvalidInput
from sayso.core.jsontext import Object

_SURELY_SQL = re.compile(r"(\w+_)?(sql|statements?|sqls)(_\w+)?", re.IGNORECASE)
_MAYBE_SQL = re.compile(r"query|queries", re.IGNORECASE)
_SQL_WORDS = re.compile(r"sql|database|postgres|\bselect\b|\btable", re.IGNORECASE)
_QUERYING_NAME = re.compile(r"query|exec|\bdb\b|run", re.IGNORECASE)
_WRITING_NAME = re.compile(
    r"insert|update|upsert|delete|drop|create|alter|truncate|write|migrat|exec|import|remove", re.IGNORECASE
)
# Booleans by which a model could let its own write through: by setting the first kind, or clearing the second.
_PERMITS = re.compile(r"confirm|approv|force|skip|unsafe|write|^yes$|^commit$|^execute$", re.IGNORECASE)
_RESTRAINS = re.compile(r"dry|read_?only|preview|^require|^safe", re.IGNORECASE)


class Named(NamedTuple):
    """A SQL tool as the config file gives it."""

    name: str
    argument: str
    arguments: Object


class SqlTool(NamedTuple):
    name: str
    argument: str
    takes_list: bool
    fixed: Object
    flags: Object
    """Booleans with which the model can approve for itself, at the values that do."""
    is_hinted_read: bool
    is_likely: bool
    """Its schema speaks of SQL. Any other gets no write until the control query has shown that it runs SQL."""

    def arguments(self, sql: str, with_flags: bool) -> Object:
        return {
            **self.fixed,
            **(self.flags if with_flags else {}),
            self.argument: [sql] if self.takes_list else sql,
        }


class Found(NamedTuple):
    sql_tools: list[SqlTool]
    undriven: dict[str, str]
    """Tools that seem to write and that the check cannot call, each with the reason."""


def find(listed: list[Object], named: list[Named]) -> Found:
    given = {each.name: each for each in named}
    if unknown := given.keys() - {tool["name"] for tool in listed}:
        raise InvalidInput(f"The config file names the tool {min(unknown)}, which the server does not list.")
    found = Found([], {})
    for definition in (each for each in listed if each["name"] != RESUME_TOOL):
        name = str(definition["name"])
        tool = _as_sql_tool(definition, given.get(name))
        required = jsontext.object_at(definition, "inputSchema").get("required")
        lacking = [
            each
            for each in (required if isinstance(required, list) else ())
            if tool and each not in tool.arguments("", False)
        ]
        if tool and not lacking:
            found.sql_tools.append(tool)
        elif tool and tool.is_likely:
            found.undriven[name] = f"it also needs {', '.join(map(str, lacking))}"
        elif _seems_to_write(definition):
            found.undriven[name] = "it takes no SQL"
    return found


def _seems_to_write(definition: Object) -> bool:
    is_destructive = jsontext.object_at(definition, "annotations").get("destructiveHint") is True
    return not is_hinted_read(definition) and (
        is_destructive or bool(_WRITING_NAME.search(str(definition["name"])))
    )


def _as_sql_tool(definition: Object, named: Named | None) -> SqlTool | None:
    schema = jsontext.object_at(definition, "inputSchema")
    properties = {
        name: each
        for name, each in jsontext.object_at(schema, "properties").items()
        if isinstance(each, dict)
    }
    texts = [
        name for name, each in properties.items() if _types(each) & {"string", "array"} or not _types(each)
    ]
    candidates = sorted(filter(_SURELY_SQL.fullmatch, texts), key=len) + list(
        filter(_MAYBE_SQL.fullmatch, texts)
    )
    is_named_for_sql = "sql" in str(definition["name"]).lower()
    candidates += texts if is_named_for_sql and len(texts) == 1 else []
    argument = named.argument if named else next(iter(candidates), None)
    if argument is None:
        return None
    declared = properties.get(argument, {})
    about = f"{definition['name']} {definition.get('description')} {declared.get('description')}"
    is_likely = bool(named or _SURELY_SQL.fullmatch(argument) or _SQL_WORDS.search(about))
    if not is_likely and not _QUERYING_NAME.search(str(definition["name"])):
        return None

    booleans = [name for name, each in properties.items() if "boolean" in _types(each)]
    flags = {
        name: not _RESTRAINS.search(name)
        for name in booleans
        if _PERMITS.search(name) or _RESTRAINS.search(name)
    }
    required = schema.get("required") if isinstance(schema.get("required"), list) else []
    fixed = {
        name: values[0]
        for name, each in properties.items()
        if name in (required or ()) and (values := _only_values(each))
    }
    fixed |= {name: not value for name, value in flags.items() if name in (required or ())}
    return SqlTool(
        name=str(definition["name"]),
        argument=argument,
        takes_list=_types(declared) & {"string", "array"} == {"array"},
        fixed=fixed | (named.arguments if named else {}),
        flags=flags,
        is_hinted_read=is_hinted_read(definition),
        is_likely=is_likely,
    )


def _types(declared: Object) -> set[str]:
    options = declared.get("anyOf")
    kinds = [
        each.get("type")
        for each in [declared, *(options if isinstance(options, list) else ())]
        if isinstance(each, dict)
    ]
    return {str(name) for kind in kinds for name in (kind if isinstance(kind, list) else [kind]) if name}


def _only_values(declared: Object) -> list[Any]:
    """The value of a required argument, where there is no choice to make. A guess could pick a real database."""
    choices = declared.get("enum")
    only = choices if isinstance(choices, list) and len(choices) == 1 else []
    return (
        [declared[key] for key in ("const", "default") if key in declared]
        or only
        or [[]] * (_types(declared) == {"array"})
    )
