"""An entry of a client's list, in terms that are the same for every client."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from sayso.config.client_files import Unreadable
from sayso.core.verdict import Action
from sayso.installer.drafts import Draft


class Command(NamedTuple):
    text: str
    is_prefix: bool = False
    """More arguments may follow."""
    has_wildcards: bool = False
    """Each `*` stands for any text."""


class CommandRegex(NamedTuple):
    """It matches from the start of a command."""

    regex: str


class Files(NamedTuple):
    tools: tuple[str, ...]
    glob: str
    folder: Path | None = None
    """Where the glob starts. None for the session's project."""
    searches: tuple[str, ...] = ()
    """Tools that count only if their `path` names such a file."""


class Domain(NamedTuple):
    glob: str


class Tools(NamedTuple):
    globs: tuple[str, ...]


class McpTools(NamedTuple):
    server: str
    tool: str
    at_hook: str
    """The name under which the hook sees them, if the server is not wrapped."""
    but: tuple[str, ...] = ()


class Obstacle(NamedTuple):
    """Why there is no rule for an entry."""

    reason: str


Subject = Command | CommandRegex | Files | Domain | Tools | McpTools | Obstacle

UNKNOWN = Obstacle("Sayso has no rule of this form.")
READ = Obstacle("It needs no rule: Sayso lets reads pass.")
ANY_SITE = Obstacle("It names no one site, and an address can carry data out.")
ANY_COMMAND = Obstacle("It would let any command run unasked.")
WHOLE_SERVER = Obstacle("It would switch Sayso's gate off for a whole server.")


class Source(NamedTuple):
    file: Path
    project: Path | None = None
    is_trusted: bool = True


class Entry(NamedTuple):
    source: Source
    text: str
    then: Action | None
    """None where even that cannot be read."""
    subject: Subject
    message: object = None
    """What the client tells its agent."""
    priority: int = 0
    obstacle: Obstacle | None = None
    """Set if the entry is about only a part of its subject."""


def read(
    draft: Callable[[Path], Draft], source: Source, reader: Callable[[Source, Draft], Iterable[Entry]]
) -> list[Entry]:
    try:
        return list(reader(source, draft(source.file)))
    except Unreadable as error:
        return [Entry(source, "", None, Obstacle(str(error)))]


def listed(
    source: Source, value: object, then: Action, subjects: Callable[[str], list[Subject]]
) -> list[Entry]:
    """The entries of one list of texts."""
    if not isinstance(value, list):
        return [] if value is None else [Entry(source, str(value), then, Obstacle("It is not in a list."))]
    return [
        Entry(source, str(text), then, subject)
        for text in value
        for subject in (subjects(text.strip()) if isinstance(text, str) else [UNKNOWN])
    ]


def parts_of(text: str) -> tuple[str, str | None]:
    """The tool of `Tool(specifier)`, and the specifier if there is one."""
    tool, bracket, rest = text.partition("(")
    return (tool, rest[:-1]) if bracket and rest.endswith(")") else (text, None)
