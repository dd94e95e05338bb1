"""What all clients' hooks have in common: a call, the files that it touches, and the answers to it."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress

from sayso.config.environment import Environment
from sayso.core.errors import InvalidInput
from sayso.core.jsontext import Object
from sayso.core.local import Context, Kind

NO_CALL = "What the client sent to the hook is no tool call"
# The service reads a command as a POSIX shell would. On Windows most clients run it in PowerShell.
NATIVE_SHELL: Kind = "script" if os.name == "nt" else "shell"
_LONGEST_CHAIN = 42  # No system follows more than 40 links.


class ToolCall:
    def __init__(
        self, tool: str, arguments: Object, kind: Kind, cwd: str, workspace: str, paths: Iterable[str] = ()
    ) -> None:
        self.tool, self.arguments, self.kind = tool, arguments, kind
        self.cwd, self.workspace = os.path.realpath(cwd), os.path.realpath(workspace)
        names = [names_of(each) for path in paths for each in _meanings(path, cwd)]
        self.paths = list(dict.fromkeys(each[0] for each in names))
        self.links = list(dict.fromkeys(link for each in names for link in each[1:]))

    def context(self, environment: Environment) -> Context:
        context = Context(
            kind=self.kind,
            cwd=self.cwd,
            workspace=self.workspace,
            user_home=os.path.realpath(os.path.expanduser("~")),
            sayso_home=os.path.realpath(environment.home.path),
            paths=self.paths,
        )
        if self.links:
            context["links"] = self.links
        return context


def _meanings(path: str, cwd: str) -> list[str]:
    """Clients differ on `~`, on spaces at the ends and on `..` after a link, so each reading counts."""
    joined = [os.path.join(cwd, each) for each in (os.path.expanduser(path.strip()), path)]
    return list(dict.fromkeys(form for each in joined for form in (os.path.normpath(each), each)))


def names_of(path: str) -> list[str]:
    """Where a path leads, and then each other name on the way there."""
    names = [os.path.realpath(path), os.path.normpath(path)]
    while len(names) < _LONGEST_CHAIN and os.path.islink(path):
        folder = os.path.realpath(os.path.dirname(path))
        names.append(os.path.join(folder, os.path.basename(path)))
        path = os.path.join(folder, os.readlink(path))
    # Where the file system ignores case, the name that the file really has counts too.
    folder, name = os.path.split(names[0])
    if name != name.swapcase() and os.path.exists(os.path.join(folder, name.swapcase())):
        with suppress(OSError):
            names += [
                os.path.join(folder, each) for each in os.listdir(folder) if each.lower() == name.lower()
            ]
    return list(dict.fromkeys(names))


class Client:
    """One client's formats, for the event that it has sent."""

    def __init__(self, event: Object, environment: Environment) -> None:
        self.event, self.environment = event, environment

    def call(self, edited: Object | None = None) -> ToolCall | None:
        """None if there is nothing to gate. With `edited`, the call as it would be with those arguments."""
        raise NotImplementedError

    def no_decision(self) -> Object:
        """The answer that leaves the call to the client's own rules."""
        return {}

    def takes(self, edited: Object) -> bool:
        """Whether the client would run exactly these arguments, if the hook gave them back."""
        return True

    def allow(self, call: ToolCall, note: str | None, by_a_person: bool) -> Object:
        """With a `note` for the model, `call` is the edited one."""
        raise NotImplementedError

    @staticmethod
    def block(reason: str, event: Object) -> Object:
        """`event` may hold anything, or nothing."""
        raise NotImplementedError

    def expect(self, *names: str) -> None:
        if self.event.get("hook_event_name") not in names:
            raise InvalidInput(f"{NO_CALL}. Install the hook only for {' and '.join(names)}.")

    def arguments(self, edited: Object | None) -> Object:
        arguments = self.event.get("tool_input") if edited is None else edited
        if not isinstance(arguments, dict):
            raise InvalidInput(f"{NO_CALL}: tool_input is not an object.")
        return arguments


def text_at(fields: Object, *keys: str, default: str | None = None) -> str:
    """The first of these that is given."""
    value = next((fields[key] for key in keys if fields.get(key) not in (None, "")), default)
    if not isinstance(value, str) or "\0" in value:
        raise InvalidInput(f"{NO_CALL}: {keys[0]} is missing, or is not text.")
    return value


def searched(folder: str, *patterns: object) -> list[str]:
    """Where a search looks. A pattern can lead out of its folder."""
    starts = [re.split(r"[*?\[{]", pattern)[0] for pattern in patterns if isinstance(pattern, str)]
    return [folder, *(os.path.join(folder, os.path.expanduser(start)) for start in starts)]
