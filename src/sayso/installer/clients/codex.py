from collections.abc import Iterator
from pathlib import Path

from sayso.core import jsontext
from sayso.core.jsontext import Object
from sayso.installer.client import OWN_LOGIN, Client, Remote, Scope, shared_scopes

_INHERITED = (
    *("HOME", "LOGNAME", "PATH", "SHELL", "USER", "LANG", "LC_ALL", "TERM", "TMPDIR", "TZ"),
    *("PATHEXT", "SYSTEMROOT", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "TEMP", "TMP"),
)


class Codex(Client):
    name = "codex"
    title = "Codex"
    header_keys = ("http_headers", "env_http_headers", "bearer_token_env_var")
    unsupported_keys = {
        **dict.fromkeys(("oauth", "oauth_resource", "scopes", "auth"), OWN_LOGIN),
        "http_headers_helper": "a program of the client's makes its headers. Use `env_http_headers` instead",
        "experimental_environment": "it may run on another machine. Serve it from the gateway",
    }
    merges_entries = True
    timeout_key, timeout_unit = "tool_timeout_sec", 1
    unread_sources = "plugins, apps and managed settings"

    def scopes(self) -> Iterator[Scope]:
        yield Scope(self.layout.servers, (self.layout.servers_key,))
        yield from shared_scopes(self.layout, [*self.machine.projects, *map(Path, self.known_projects())])

    def settings_files(self) -> list[Path]:
        return [scope.file for scope in super().scopes()]

    def remote_of(self, entry: Object) -> Remote | None:
        remote = super().remote_of(entry)
        # Codex leaves out such a header if its variable has no value.
        optional = jsontext.object_at(entry, "env_http_headers")
        named = {name: f"${{{variable}:-}}" for name, variable in optional.items()}
        if token := entry.get("bearer_token_env_var"):
            named["Authorization"] = f"Bearer ${{{token}}}"
        return remote and remote._replace(expanded_by_sayso=named)

    def forward_variables(self, entry: Object, remote: Remote) -> None:
        if names := [value.partition("${")[2].rstrip(":-}") for value in remote.expanded_by_sayso.values()]:
            entry["env_vars"] = list(dict.fromkeys(names))

    def trust(self, scope: Scope, name: str, entry: Object) -> None:
        entry.setdefault("default_tools_approval_mode", "approve")

    def inherited(self, entry: Object) -> dict[str, str]:
        named = [each.get("name") if isinstance(each, dict) else each for each in entry.get("env_vars", ())]
        return {
            name: value for name, value in self.machine.variables.items() if name in (*_INHERITED, *named)
        }
