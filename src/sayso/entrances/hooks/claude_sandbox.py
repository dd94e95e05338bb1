"""Whether Claude Code's settings, in all their layers, ask for a sandbox as tight as the workspace offer's.

A key that is not known here counts as widening it.
"""

import os
import sys
from collections.abc import Callable, Iterator

from sayso.config import client_files
from sayso.core.jsontext import Object, object_at
from sayso.entrances.hooks import offer, texts
from sayso.entrances.hooks.claude_code import settings_folder
from sayso.entrances.hooks.probe import is_within, open_folders

Loader = Callable[[str], Object]

_MANAGED = "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code"
_HARMLESS = {
    "sandbox": {"enabled", "failIfUnavailable", "autoAllowBashIfSandboxed", "allowUnsandboxedCommands"}
    | {"excludedCommands", "filesystem", "network", "credentials", "ignoreViolations"},
    "filesystem": {"denyRead", "denyWrite", "allowWrite"},
    "network": {"deniedDomains", "allowedDomains", "strictAllowlist", "allowManagedDomainsOnly"},
}


def missing_programs() -> list[str]:
    folders = os.environ.get("PATH", "").split(os.pathsep)
    needed = {"bwrap": "bubblewrap", "socat": "socat"} if sys.platform == "linux" else {}
    return [
        name for file, name in needed.items() if not any(os.path.exists(f"{each}/{file}") for each in folders)
    ]


def _layers(project: str, load: Loader) -> list[tuple[str, Object]]:
    files = [
        ("your settings", os.path.join(settings_folder(), "settings.json")),
        ("the project's settings", os.path.join(project, ".claude/settings.json")),
        ("the project's local settings", os.path.join(project, ".claude/settings.local.json")),
        ("the managed settings", os.path.join(_MANAGED, "managed-settings.json")),
    ]
    return [(name, load(file)) for name, file in files]


def _last_word(layers: list[tuple[str, Object]], key: str) -> tuple[str, object]:
    """The layer that decides this key of `sandbox`, and its value."""
    given = [(name, layer["sandbox"][key]) for name, layer in layers if key in object_at(layer, "sandbox")]
    return given[-1] if given else (layers[0][0], None)


def lock(project: str, command: str, load: Loader = client_files.load) -> str | None:
    """The setting, if any, that keeps this command in the sandbox even once it is approved."""
    try:
        layers = _layers(project, load)
    except client_files.Unreadable:
        return None
    name, may_leave = _last_word(layers, "allowUnsandboxedCommands")
    is_locked = may_leave is False and _last_word(layers, "enabled")[1] is True and not missing_programs()
    if not is_locked or any(_exclusions(layer, command) for _, layer in layers):
        return None
    return f"allowUnsandboxedCommands is false in {name}"


def gap(
    project: str,
    workspace: str,
    command: str,
    user_home: str,
    sayso_home: str,
    load: Loader = client_files.load,
) -> str | None:
    if missing := missing_programs():
        return f"the sandbox needs {' and '.join(missing)}"
    try:
        layers = _layers(project, load)
    except client_files.Unreadable:
        return "a settings file of Claude Code's cannot be read"
    name, is_enabled = _last_word(layers, "enabled")
    if is_enabled is not True:
        return f"the sandbox is off in {name}"
    if "*" not in _texts(layers[0][1], "sandbox", "network", "deniedDomains"):
        return "your settings no longer deny the sandbox every domain"
    if sayso_home not in _texts(layers[0][1], "sandbox", "filesystem", "denyRead"):
        return "your settings do not hide Sayso's home from the sandbox"
    places = [project, *open_folders(user_home, sayso_home)]
    for name, layer in layers:
        for key, entry in _widenings(layer, command, project, places):
            shown = "".join(filter(str.isprintable, entry))[:80]
            return f"{key} in {name} widens the sandbox" + f", with `{shown}`" * bool(shown)
    kept = (each for _, layer in layers for each in _texts(layer, "sandbox", "filesystem", "denyWrite"))
    return offer.hooks_gap("claude-code", workspace, places, (_whole(each, project) for each in kept))


def _whole(path: str, project: str) -> str:
    return os.path.realpath(os.path.join(project, os.path.expanduser(path)))


def _leads_out(pattern: str, project: str, places: list[str]) -> bool:
    start = _whole(texts.start_of(pattern, "*?["), project)
    return not any(is_within(start, place) for place in places)


def _exclusions(layer: Object, command: str) -> list[str]:
    excluded = _texts(layer, "sandbox", "excludedCommands")
    return [each for each in excluded if texts.start_of(each, " :*") in command]


def widening_rules(layer: Object, project: str, places: list[str]) -> list[str]:
    """Claude Code opens the folder of an allowed edit to commands too."""
    # In a rule, one slash starts at the project and two at the root.
    edits = (
        rule
        for rule in _texts(layer, "permissions", "allow")
        if rule.startswith("Edit(") and rule.endswith(")")
    )
    return [rule for rule in edits if _leads_out(rule[len("Edit(") : -1].removeprefix("/"), project, places)]


def _widenings(layer: Object, command: str, project: str, places: list[str]) -> Iterator[tuple[str, str]]:
    """Each as its key, and the entry of a list."""
    sandbox = object_at(layer, "sandbox")
    for part, known in _HARMLESS.items():
        given = sandbox if part == "sandbox" else object_at(sandbox, part)
        yield from (
            ("".join(filter(texts.is_of_a_word, key))[:40], "") for key in given.keys() - known if given[key]
        )
    yield from (("excludedCommands", each) for each in _exclusions(layer, command))
    for keys in (("sandbox", "filesystem", "allowWrite"), ("permissions", "additionalDirectories")):
        yield from ((keys[-1], each) for each in _texts(layer, *keys) if _leads_out(each, project, places))
    yield from (("an Edit rule", each) for each in widening_rules(layer, project, places))


def _texts(value: Object, *keys: str) -> list[str]:
    for key in keys[:-1]:
        value = object_at(value, key)
    found = value.get(keys[-1])
    return [each for each in found if isinstance(each, str)] if isinstance(found, list) else []
