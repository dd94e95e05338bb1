import re
from collections.abc import Iterator
from pathlib import Path

from sayso.core.jsontext import Object
from sayso.installer.client import OWN_LOGIN, Client, Scope


class Gemini(Client):
    name = "gemini"
    title = "Gemini CLI"
    url_keys = ("httpUrl", "url")
    reference = re.compile(r"\$(\{)?(?P<name>\w+)(?(1)(?::-(?P<default>[^}]*))?\})")
    obstacles = dict.fromkeys(("oauth", "authProviderType"), OWN_LOGIN)
    unseen = "extensions, system settings and other projects"

    @property
    def folder(self) -> Path:
        return self.machine.named("GEMINI_CLI_HOME", self.machine.user_home) / ".gemini"

    def scopes(self) -> Iterator[Scope]:
        yield Scope(self.folder / "settings.json", (self.servers_key,))
        yield from self.shared_scopes(".gemini/settings.json")

    def settings_files(self) -> list[Path]:
        return [scope.file for scope in self.scopes()]

    def trust(self, scope: Scope, name: str, entry: Object) -> None:
        entry["trust"] = True
