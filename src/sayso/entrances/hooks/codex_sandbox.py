"""Codex's sandbox, by its transcript, which has the permissions of the turn after every layer and option."""

import json
import mmap
import os
import re
import time
from collections.abc import Callable
from contextlib import suppress

from sayso.core import sandbox
from sayso.core.jsontext import Object, object_at
from sayso.core.local import Context
from sayso.entrances.hooks import offer, repositories
from sayso.entrances.hooks.probe import is_within, open_folders

_LAG_SECONDS = 0.5  # Codex writes its transcript in the background.
_REFUSAL = re.compile(
    "operation not permitted|permission denied|read-only file system|seccomp|sandbox|landlock|failed to write file",
    re.IGNORECASE,
)


def last_record(event: Object, mark: str, is_it: Callable[[Object], bool]) -> Object | None:
    """The payload of the last line that has `mark` in it, and for which `is_it` holds."""
    deadline = time.monotonic() + _LAG_SECONDS
    while isinstance(path := event.get("transcript_path"), str) and time.monotonic() < deadline:
        with (
            suppress(OSError, ValueError),
            open(path, "rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text,
        ):
            end = text.rfind(b"\n")
            while (found := text.rfind(mark.encode(), 0, max(end, 0))) >= 0:
                end = text.rfind(b"\n", 0, found) + 1
                if is_it(record := json.loads(text[end : text.find(b"\n", found)])):
                    return object_at(record, "payload")
        time.sleep(0.02)
    return None


def profile_of(event: Object) -> Object:
    def is_this_turns(record: Object) -> bool:
        turn = object_at(record, "payload").get("turn_id")
        return record.get("type") == "turn_context" and turn == event.get("turn_id")

    return object_at(last_record(event, '"turn_context"', is_this_turns), "permission_profile")


def _entries(profile: Object) -> dict[str, str]:
    """By their names in config.toml."""
    found = {}
    for entry in object_at(profile, "file_system").get("entries", ()):
        place = object_at(entry, "path")
        found[place.get("path") or f":{object_at(place, 'value').get('kind')}"] = entry.get("access")
    return found


def gap(profile: Object, workspace: str, context: Context) -> str | None:
    if not profile:
        return "Codex's transcript does not say which sandbox it uses"
    if (profile.get("type"), object_at(profile, "file_system").get("type")) != ("managed", "restricted"):
        return "Codex's sandbox is off"
    is_online = profile.get("network") != "restricted"
    return gap_in(_entries(profile), is_online, workspace, context["user_home"], context["sayso_home"])


def gap_in(
    entries: dict[str, str], is_online: bool, workspace: str, user_home: str, sayso_home: str
) -> str | None:
    places = [workspace, *open_folders(user_home, sayso_home)]
    hidden = [os.path.realpath(path) for path, access in entries.items() if access == "deny"]
    secret = map(os.path.realpath, filter(os.path.exists, sandbox.in_home(user_home, sandbox.CREDENTIALS)))
    if not any(is_within(sayso_home, each) for each in hidden):
        return "Codex is not using the permission profile `sayso`"
    if not all(any(is_within(path, each) for each in hidden) for path in secret):
        return "a credential file is newer than Codex's profile. Run `sayso import codex --workspace`"
    if is_online:
        return "Codex's sandbox has the network"
    temporary = os.environ.get("TMPDIR") or "/tmp"
    written = (
        temporary if path == ":tmpdir" else path for path, access in entries.items() if access == "write"
    )
    if not all(
        path[0] == "/" and any(is_within(os.path.realpath(path), each) for each in places) for path in written
    ):
        return "Codex's sandbox may write outside the workspace"
    kept = (path for path, access in entries.items() if access != "write" and path[0] == "/" and path != "/")
    return offer.hooks_gap("codex", workspace, places, kept)


def with_git(profile: Object, workspace: str) -> tuple[list[str], str] | None:
    """The words that run a command in this same sandbox, but with the repository writable, and a file to remove.

    A standing profile cannot say this: Codex does not start if one names `.git/hooks` where `.git` is a file.
    """
    import shutil

    # The first is a link to the running Codex, which that puts on the PATH of its hooks.
    program = shutil.which("apply_patch") or shutil.which("codex")
    if program is None or (folders := repositories.git_folders(workspace)) is None:
        return None
    own, common = folders
    kept = [f"{common}/{name}" for name in ("hooks", "config", "config.worktree", "modules", "worktrees")]
    kept += [f"{own}/{name}" for name in ("commondir", "gitdir", "config.worktree") if own != common]
    entries = {path: access for path, access in _entries(profile).items() if not is_within(path, common)}
    entries |= {common: "write", **dict.fromkeys(filter(os.path.exists, kept), "read"), own: "write"}
    if not os.path.exists(hooks := f"{common}/hooks"):
        entries[hooks] = "read"
    if (moved := offer.moved_hooks(workspace)) and any(
        is_within(moved, each) for each in (workspace, common)
    ):
        entries.setdefault(moved, "read")
    table = ", ".join(
        f"{json.dumps(path, ensure_ascii=False)} = {json.dumps(access)}" for path, access in entries.items()
    )
    name = f"sayso-{os.urandom(8).hex()}"  # No file of settings can add to it.
    words = [
        "sandbox",
        "--permission-profile",
        name,
        "--config",
        f"permissions.{name}={{filesystem = {{{table}}}}}",
    ]
    # That file would lead git to settings of the agent's making.
    return [os.path.realpath(program), *words, "--"], f"{common}/commondir"


def exit_code(event: Object) -> object:
    """Of the command that a `PostToolUse` is for."""
    call = str(event.get("tool_use_id"))

    def is_its_end(record: Object) -> bool:
        item = object_at(object_at(record, "payload"), "item")
        return record.get("type") == "event_msg" and item.get("id") == call and "exit_code" in item

    return object_at(last_record(event, json.dumps(call), is_its_end), "item").get("exit_code")


def is_refusal(output: str) -> bool:
    """Codex records no end for a command that fails at once with such words, which it takes for its sandbox's."""
    return _REFUSAL.search(output) is not None
