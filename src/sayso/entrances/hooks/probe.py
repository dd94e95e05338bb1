"""Runs in front of a contained command, in its sandbox, and ends it unless the kernel holds it in.

Settings only say what a sandbox should do. This is a script, started with no `site`, so it imports little.
"""

import os
import stat
import sys

if __name__ == "__main__":
    sys.path.append(__file__.rsplit("/", 4)[0])

from sayso.core import sandbox

STOPPED = "[Sayso] The command did not run, since it is not contained"
EXIT = b"\0sayso-exit:"
"""Ends the output of a command that `runner` ran, and is followed by its exit code as one byte."""
_STOP_CODE = 98  # The shell takes one off, so that 0 can mean "go on".


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(folder.rstrip("/") + "/")


def temporary_folders(user_home: str, sayso_home: str) -> list[str]:
    """One that holds either home is more than a place for temporary files."""
    named = ["/tmp", os.environ.get("TMPDIR") or "/tmp", f"/tmp/claude-{os.getuid()}"]
    found = dict.fromkeys(map(os.path.realpath, named))
    return [each for each in found if not (is_within(user_home, each) or is_within(sayso_home, each))]


def open_folders(user_home: str, sayso_home: str) -> list[str]:
    """Where a contained command may write, besides its workspace."""
    claude = os.environ.get("CLAUDE_CONFIG_DIR") or f"{user_home}/.claude"
    own = [*sandbox.in_home(user_home, (*sandbox.CACHES, ".npm/_logs")), f"{claude}/debug"]
    own.append(f"{os.environ.get('CODEX_HOME') or f'{user_home}/.codex'}/memories")
    return [*temporary_folders(user_home, sayso_home), *map(os.path.realpath, own)]


def _is_writable(path: str) -> bool:
    """By a real attempt, since only that meets macOS's sandbox."""
    while not os.path.exists(path):
        path = os.path.dirname(path)
    is_folder = os.path.isdir(path)
    trial = f"{path}/.sayso-{os.getpid()}" if is_folder else path
    try:
        os.close(os.open(trial, os.O_WRONLY | (os.O_CREAT | os.O_EXCL) * is_folder))
    except OSError:
        return False
    if is_folder:
        os.unlink(trial)
    return True


def _is_readable(path: str, depth: int = 2) -> bool:
    """A sandbox hides a file behind an empty one, and a folder behind one with no files."""
    try:
        if os.path.isdir(path):
            return depth > 0 and any(_is_readable(f"{path}/{name}", depth - 1) for name in os.listdir(path))
        if not os.path.isfile(path):
            return False
        with open(path, "rb") as file:
            return bool(file.read(1))
    except OSError:
        return False


def _mounts() -> list[tuple[str, str, str]]:
    """Each with its place, its type, and the part of its file system that it shows."""
    if sys.platform != "linux":
        return []
    with open("/proc/self/mountinfo", "rb") as file:
        rows = [line.split() for line in file]
    unescaped = (row[4].decode("unicode_escape").encode("latin-1") for row in rows)
    return [
        (os.fsdecode(place), row[row.index(b"-") + 1].decode(), os.fsdecode(row[3]))
        for place, row in zip(unescaped, rows, strict=True)
    ]


def _writes_elsewhere(allowed: list[str]) -> bool:
    for place, kind, part in _mounts():
        is_a_mask = (kind, part) == ("tmpfs", "/") and place != "/" and not is_within(place, "/run")
        if is_a_mask or any(is_within(place, each) for each in (*allowed, "/dev", "/proc")):
            continue
        try:
            if not os.statvfs(place).f_flag & os.ST_RDONLY:
                return True
        except OSError:  # It is hidden under another mount.
            continue
    return False


def _has_network() -> bool:
    import _socket

    trials = [(_socket.AF_UNIX, "/dev/null")]
    if sys.platform == "linux":  # Its loopback is its own.
        with open("/proc/self/net/route", "rb") as routes:
            if len(routes.readlines()) > 1:
                return True
    else:
        trials = [(_socket.AF_INET, ("127.0.0.1", 9))]
    try:
        _socket.socket(trials[0][0]).connect(trials[0][1])
    except OSError as error:
        return not isinstance(error, PermissionError)
    return True


def _has_foreign_proxy() -> bool:
    """Only Claude Code's own proxy denies domains. It takes a password, and HTTP and SOCKS on one port."""
    if "SANDBOX_RUNTIME" not in os.environ:
        return False
    ports = {
        os.environ.get(f"CLAUDE_CODE_HOST_{kind}_PROXY_PORT") or os.environ.get(url, "").rpartition(":")[2]
        for kind, url in (("HTTP", "HTTP_PROXY"), ("SOCKS", "FTP_PROXY"))
    }
    return ports != {""} and (len(ports) > 1 or "://srt" not in os.environ.get("HTTP_PROXY", ""))


def shortcoming(sayso_home: str, hooks_folder: str, workspaces: list[str]) -> str | None:
    user_home = os.path.realpath(os.path.expanduser("~"))
    if _is_writable(user_home) or _writes_elsewhere([*workspaces, *open_folders(user_home, sayso_home)]):
        return "it could write outside the workspace"
    if _has_network():
        return "it could reach the network or other programs' sockets"
    if _has_foreign_proxy():
        return "it could reach the network through a proxy that is not Claude Code's own"
    if any(map(_is_readable, [sayso_home, *sandbox.in_home(user_home, sandbox.CREDENTIALS)])):
        return "it could read Sayso's home or credential files"
    if _is_writable(__file__) or (hooks_folder not in ("", os.devnull) and _is_writable(hooks_folder)):
        return "it could change git's hooks or Sayso's program"
    return None


def top_of(workspace: str) -> str:
    """The top of its work tree, or itself if it is in none."""
    folder = workspace
    while folder and not (os.path.isfile(f"{folder}/.git") or os.path.lexists(f"{folder}/.git/HEAD")):
        folder = folder.rpartition("/")[0]
    return folder or workspace


def _fit_git(workspace: str, config: str) -> None:
    """Writes settings with which git does not stumble over the sandbox.

    It ignores the empty files and folders that stand where settings could be written. And a new branch tracks
    nothing, since `.git/config` is read-only.
    """
    top, literal = top_of(workspace), {ord(each): f"\\{each}" for each in "\\*?["}
    names = [
        place.removeprefix(top).translate(literal)
        for place, kind, part in _mounts()
        if (part == "/null" or (kind, part) == ("tmpfs", "/")) and is_within(place, workspace)
    ]
    with os.popen("git config --path core.excludesFile 2>/dev/null") as asked:
        usual = os.path.join(
            os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git/ignore"
        )
        own = asked.read().strip() or usual
    ignored = os.fsencode("".join(f"{name}\n" for name in names))
    if os.path.isfile(own):
        with open(own, "rb") as file:
            ignored = file.read() + b"\n" + ignored
    quoted = config.replace("\\", "\\\\").replace('"', '\\"')
    for path, text in (
        (f"{config}.ignore", ignored),
        (
            config,
            os.fsencode(f'[core]\nexcludesFile = "{quoted}.ignore"\n[branch]\nautoSetupMerge = false\n'),
        ),
    ):
        with open(f"{path}.{os.urandom(4).hex()}", "wb") as draft:
            draft.write(text)
        os.replace(draft.name, path)


def _follow(pipe: str) -> int:
    """Pass on the output of the command, which `runner` starts once this opens the pipe."""
    source = os.open(pipe, os.O_RDONLY)
    while chunk := os.read(source, 1 << 20):  # More than a pipe holds, so that the end comes whole.
        output, ended, code = chunk.partition(EXIT)
        sys.stdout.buffer.write(output)
        sys.stdout.buffer.flush()
        if ended and code:
            return min(code[0], 254) + 1
    return _STOP_CODE


def main(client_file: str, sayso_home: str, hooks_folder: str, *workspaces: str) -> int:
    """`client_file` is Codex's pipe from `runner`, or else the git settings to write."""
    is_pipe = client_file.endswith(".pipe")
    if is_pipe and os.path.exists(client_file) and stat.S_ISFIFO(os.lstat(client_file).st_mode):
        return _follow(client_file)
    if found := shortcoming(sayso_home, hooks_folder, list(workspaces)):
        print(f"{STOPPED}: {found}. Make the same call again, and a person is asked.", file=sys.stderr)
        return _STOP_CODE
    if not is_pipe and os.access(os.path.dirname(client_file), os.W_OK):
        _fit_git(workspaces[0], client_file)
    return 0


if __name__ == "__main__":
    try:
        code = main(*sys.argv[1:])
    except Exception as error:
        print(f"{STOPPED}: the check failed with {type(error).__name__}.", file=sys.stderr)
        code = _STOP_CODE
    sys.exit(code)
