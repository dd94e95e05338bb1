"""The servers that a client has, and which of them already go through Sayso."""

import os
import re
from typing import NamedTuple

from sayso.config.client_files import Unreadable
from sayso.config.environment import Environment
from sayso.core.jsontext import Object
from sayso.installer.client import CannotWrap, Client, Scope

# Not by a relative path, since any repository can have a file of that name.
_SAYSO = re.compile(
    r"(([/\\~]|\w:|\$\{(userHome|(env:)?HOME)\}).*(?<=[/\\]))?sayso(\.exe|(\[\w+\])?((==|@)[\w.]+)?)",
    re.IGNORECASE,
)
_LAUNCHER = re.compile(r"(.*[/\\])?(uvx?|pipx|py(thon[\d.]*)?)(\.exe)?", re.IGNORECASE)
_GATEWAY = re.compile(r"(?P<base>.+)/mcp/[^/?#]+/?")


class Server(NamedTuple):
    scope: Scope
    name: str
    entry: Object
    """Part of its file's draft."""


class Survey(NamedTuple):
    servers: list[Server]
    problems: list[str]


def survey(client: Client) -> Survey:
    """Leaves out a shared server that another of its name hides."""
    found, seen = Survey([], []), set()
    for scope in client.scopes():
        higher_scopes = client.higher_scopes(scope) if scope.is_shared else ()
        if (place := (os.path.realpath(scope.file), scope.keys, higher_scopes[:1])) in seen:
            continue
        seen.add(place)
        try:
            table = client.draft(scope.file).at(*scope.keys) or {}
            if not isinstance(table, dict):
                raise Unreadable(scope.file, f"{scope.keys[-1]} is not an object")
            hiding = [client.draft(each.file).at(*each.keys) for each in higher_scopes if table]
        except Unreadable as error:
            found.problems.extend({str(error)} - set(found.problems))
            continue
        found.servers.extend(
            Server(scope, name, entry)
            for name, entry in table.items()
            if isinstance(entry, dict)
            and not any(isinstance(other, dict) and name in other for other in hiding)
            and not (
                client.merges_entries and scope.is_shared and not {"command", "args", "url"} & entry.keys()
            )
        )
    return found


def check_shape(client: Client, entry: Object) -> None:
    def is_text(values: object) -> bool:
        return isinstance(values, list) and all(isinstance(value, str) for value in values)

    headers = entry.get(client.header_keys[0]) or {}
    if not (
        is_text([entry.get(key) or "" for key in ("command", "cwd", *client.url_keys)])
        and is_text(entry.get("args") or [])
        and isinstance(entry.get("env") or {}, dict)
        and isinstance(entry.get("env_vars", []), list)
        and isinstance(headers, dict)
        and is_text(list(headers.values()))
    ):
        raise CannotWrap("its command, arguments, URL or headers are not all text. Correct the entry")
    if bool(entry.get("command")) == any(entry.get(key) for key in client.url_keys):
        raise CannotWrap("it needs either a command or a URL. Correct the entry")


def subcommand_at(entry: object) -> int | None:
    """If the entry's program is Sayso, the place of `run`, `db`, `mcp` or `composio` among its arguments."""
    if not (isinstance(entry, dict) and isinstance(entry.get("args"), list)) or entry.get("url"):
        return None
    words = [str(word) for word in (entry.get("command"), *entry["args"])]
    for place, word in enumerate(words[:-1]):
        if _SAYSO.fullmatch(word) and words[place + 1] in ("run", "db", "mcp", "composio"):
            return place
        is_on_the_way = _LAUNCHER.fullmatch(word) if place == 0 else not word.endswith((".py", "server"))
        if not is_on_the_way:
            break
    return None


def is_relayed(entry: object) -> bool:
    place = subcommand_at(entry)
    return place is not None and isinstance(entry, dict) and entry["args"][place] == "run"


def entrance_of(client: Client, entry: Object, environment: Environment) -> str | None:
    """`run`, `db`, `composio`, `mcp` or `gateway`. Raises `CannotWrap` for an entry that makes no sense."""
    check_shape(client, entry)
    if (remote := client.remote_of(entry)) is None:
        command, *arguments = client.command_of(entry)
        place = subcommand_at({"command": command, "args": arguments})
        return None if place is None else arguments[place]
    found = _GATEWAY.fullmatch(remote.url)
    address = environment.home.address()
    bases = (environment.url, address and address.url, "${SAYSO_URL}", "${env:SAYSO_URL}")
    credentials = " ".join([*remote.headers.values(), *remote.expanded_by_sayso.values()])
    is_ours = found and (
        found["base"].replace("//localhost:", "//127.0.0.1:") in bases
        or re.search(r"Bearer (sayso_agent_|\$\{?(env:)?SAYSO_AGENT_KEY\b)", credentials)
    )
    return "gateway" if is_ours else None


class Relayed(NamedTuple):
    """The arguments of an entry whose command is `sayso run`."""

    head: list[str]
    options: list[tuple[str, str]]
    command: list[str]

    @classmethod
    def of(cls, entry: Object) -> "Relayed":
        place = subcommand_at(entry)
        assert place is not None
        head, words = entry["args"][: place + 1], [str(word) for word in entry["args"][place + 1 :]]
        options = []
        while words and words[0].startswith("--") and words[0] != "--":
            flag, has_value, value = words.pop(0).partition("=")
            options.append((flag, value if has_value or not words else words.pop(0)))
        return cls(head, options, words[1:] if words[:1] == ["--"] else words)

    def option(self, flag: str) -> str | None:
        return dict(self.options).get(flag)

    @property
    def arguments(self) -> list[str]:
        command = ["--", *self.command] if self.command else []
        return [*self.head, *(word for option in self.options for word in option), *command]
