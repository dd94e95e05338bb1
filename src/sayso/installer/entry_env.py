"""The `env` of an entry in a client's file: adding the prefix, and reading it as that client would."""

import re
from contextlib import suppress

from sayso.config import relay_exposure, server_variables
from sayso.config.client_files import Unreadable
from sayso.config.server_variables import PREFIX
from sayso.core.jsontext import Object, object_at
from sayso.installer.client import Client
from sayso.installer.survey import Server, subcommand_at

ELSEWHERE = f"It is set outside the entry. Put {PREFIX} before its name there"

# Gemini CLI refuses these in an entry, and a new name would take them past that check.
_REFUSED_BY_GEMINI = re.compile(
    r"PYTHON(PATH|STARTUP)|BASH_ENV|LD_(PRELOAD|AUDIT|DEBUG|PROFILE|LIBRARY_PATH)"
    r"|DYLD_(INSERT_LIBRARIES|FORCE_FLAT_NAMESPACE|(FALLBACK_)?(LIBRARY|FRAMEWORK)_PATH)",
    re.IGNORECASE,
)


def _is_refused(client: Client, name: str) -> bool:
    return client.name == "gemini" and bool(_REFUSED_BY_GEMINI.fullmatch(name))


def prefixed(client: Client, variables: Object, spared: tuple[str, ...] = ()) -> Object:
    """In their order. A null unsets a variable, and stays as it is."""
    moved = {
        name
        for name, value in variables.items()
        if value is not None
        and name not in spared
        and server_variables.is_read_by_sayso(name)
        and not _is_refused(client, name)
    }
    return {
        PREFIX * (name in moved) + name: value
        for name, value in variables.items()
        if not (name.startswith(PREFIX) and name.removeprefix(PREFIX) in moved)
    }


def needs_isolation(client: Client, entry: Object) -> bool:
    """Some of its variables cannot be renamed, so Python must be told to ignore them."""
    names = [name for name in entry.get("env") or () if name.upper().startswith("PYTHON")]
    return bool(entry.get("envFile")) or any(_is_refused(client, name) for name in names)


def launch_of(client: Client, entry: Object) -> list[str]:
    """The words of one of Sayso's entries before `run`."""
    command, *arguments = client.command_of(entry)
    place = subcommand_at({"command": command, "args": arguments})
    return [command, *arguments[:place]]


def why_exposed(client: Client, server: Server) -> str | None:
    """Why this wrapped entry's relay might run other code or another policy than the person's."""
    given = _in_file(client, server) | object_at(server.entry, "env") | _in_projects(client, server)
    passed = {name: value for name, value in given.items() if not _is_refused(client, name)}
    return relay_exposure.reason(launch_of(client, server.entry), passed, client.machine.variables)


def expanded(client: Client, server: Server, text: str) -> str:
    """Raises `KeyError` for a variable that has no value here."""

    def value_of(found: re.Match[str]) -> str:
        value = client.variable(found["name"], server.scope) or found.groupdict().get("default")
        if value is None:
            raise KeyError(found["name"])
        return value

    return client.reference.sub(value_of, text) if client.reference else text


def _in_file(client: Client, server: Server) -> Object:
    name, folder = server.entry.get("envFile"), server.scope.project or client.machine.folder
    with suppress(KeyError, OSError, ValueError):
        if isinstance(name, str) and (file := folder / expanded(client, server, name)).is_file():
            text = file.read_text(encoding="utf-8-sig", errors="replace")
            return dict(re.findall(r"""(?m)^[ \t]*(?:export +)?(\w+)[ \t]*=[ \t]*["']?([^"'\r\n]*)""", text))
    return {}


def _in_projects(client: Client, server: Server) -> Object:
    """A project's file can add variables to the person's own entry."""
    added: Object = {}
    for scope in client.scopes() if client.merges_entries and not server.scope.is_shared else ():
        with suppress(Unreadable):
            entry = object_at(client.draft(scope.file).at(*scope.keys), server.name)
            if (
                scope.is_shared
                and scope.file != server.scope.file
                and not {"command", "args", "url"} & set(entry)
            ):
                added |= object_at(entry, "env")
    return added
