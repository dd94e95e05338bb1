import os
import re
from collections.abc import Iterator
from pathlib import Path

from sayso.config import client_files
from sayso.core.jsontext import Object
from sayso.installer.client import OWN_LOGIN, Client, Gap, Scope

_TRUST_LEVELS = ("TRUST_FOLDER", "TRUST_PARENT", "DO_NOT_TRUST")
_WRITING = ("run_shell_command", "write_file", "replace")
_NARROWING = ("commandPrefix", "commandRegex", "argsPattern", "mcpName", "toolAnnotations")


class Gemini(Client):
    name = "gemini"
    title = "Gemini CLI"
    url_keys = ("httpUrl", "url")
    reference = re.compile(r"\$(\{)?(?P<name>\w+)(?(1)(?::-(?P<default>[^}]*))?\})")
    unsupported_keys = dict.fromkeys(("oauth", "authProviderType"), OWN_LOGIN)
    unread_sources = "extensions, system settings and other projects"

    def settings_files(self) -> list[Path]:
        return [scope.file for scope in self.scopes()]

    def trust(self, scope: Scope, name: str, entry: Object) -> None:
        entry["trust"] = True

    def untrusted_folder(self) -> Gap | None:
        """Its order: the environment, the switch in the person's settings, then the longest rule that fits."""
        variables, untrusted = self.machine.variables, f"Gemini CLI does not trust {self.machine.folder}"
        for name, value in (("GEMINI_RESTRICTED_MODE", "true"), ("GEMINI_CLI_TRUST_WORKSPACE", "false")):
            if variables.get(name) == value:
                return Gap(f"{untrusted}, since {name} is {value}, and so runs no hook.", "Unset that.")
        switch = self.draft(self.layout.servers).at("security", "folderTrust", "enabled")
        if variables.get("GEMINI_CLI_TRUST_WORKSPACE") == "true" or switch is False:
            return None
        file = self.machine.path_from(
            "GEMINI_CLI_TRUSTED_FOLDERS_PATH", self.layout.folder / "trustedFolders.json"
        )
        here, fitting = self._compared(self.machine.folder), {}
        for path, level in client_files.load(file).items():
            if level not in _TRUST_LEVELS:
                raise client_files.Unreadable(
                    file, f"the trust of {path} is none of {', '.join(_TRUST_LEVELS)}"
                )
            if here.is_relative_to(
                self._compared(Path(path).parent if level == "TRUST_PARENT" else Path(path))
            ):
                fitting[path] = level
        if fitting and fitting[max(fitting, key=len)] != "DO_NOT_TRUST":
            return None
        return Gap(
            f"{untrusted}, and runs no hook in such a folder.",
            "Trust it with /permissions, or rely on Gemini CLI's own prompts there.",
        )

    def _compared(self, path: Path) -> Path:
        real = os.path.realpath(path)
        return Path(real.lower() if self.machine.platform in ("darwin", "win32") else real)

    def disabled_prompts(self) -> Iterator[Gap]:
        places = [self.layout.folder / "policies"]
        for file in self.settings_files():
            at = self.draft(file).at
            places += [self._path(each) for each in texts(at("policyPaths"))]
            for key in ("allowed", "core"):
                if tools := _writing([_allowed_by(each) for each in texts(at("tools", key))]):
                    yield Gap(_unasked(f"tools.{key} in {file}", tools), "Take them out, or name commands.")
        for file in _policies_in(places):
            rules = self.draft(file).at("rule")
            blanket = filter(_is_blanket, rules if isinstance(rules, list) else ())
            if tools := _writing([name for rule in blanket for name in texts(rule.get("toolName", "*"))]):
                yield Gap(_unasked(str(file), tools), "Delete the rule, or the file.")

    def policy_files(self) -> list[Path]:
        """The person's own. `policyPaths` replaces the usual folder, and a relative one holds only here."""
        named = texts(self.draft(self.layout.servers).at("policyPaths"))
        places = [self._path(each) for each in named if each.startswith("~/") or Path(each).is_absolute()]
        return _policies_in(places if named else [self.layout.folder / "policies"])

    def _path(self, text: str) -> Path:
        return self.machine.user_home / text[2:] if text.startswith("~/") else self.machine.folder / text


def _policies_in(places: list[Path]) -> list[Path]:
    found = (sorted(place.glob("*.toml")) if place.is_dir() else [place] for place in dict.fromkeys(places))
    return [file for files in found for file in files]


def texts(value: object) -> list[str]:
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str)]


def _allowed_by(entry: str) -> str:
    """The shell tool also goes by its class's name. Only for that tool does what is in brackets narrow."""
    name, bracket, _ = entry.partition("(")
    if name in ("run_shell_command", "ShellTool"):
        return "" if bracket else "run_shell_command"
    return name


def _writing(names: object) -> list[str]:
    return [tool for tool in _WRITING if not {tool, "*"}.isdisjoint(texts(names))]


def _is_blanket(rule: object) -> bool:
    if not isinstance(rule, dict) or rule.get("decision") != "allow" or rule.get("modes") == ["yolo"]:
        return False
    return all(rule.get(key) in (None, "", ".*") for key in _NARROWING)


def _unasked(source: str, tools: list[str]) -> str:
    return (
        f"{source} allows every call of {', '.join(tools)}. Wherever Gemini CLI skips its hooks, as in a "
        "folder that it does not trust, those run and nobody is asked."
    )
