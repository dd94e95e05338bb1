"""Any sequence of changes can be undone, and so can the undo."""

import os
import random
import shutil
import time
from contextlib import suppress

import pytest

from sayso.workspace import stamps
from tests.support.workspaces import LINES, Workspace

NAMES = [
    *("a.txt", "src", "b.txt", ".env", "x.log", "ignored", "A.TXT", ".gitattributes", ".GIT", "git~1"),
    *("new\nline", "-rf", "--help", ":(glob)*", ":!a.txt", "*", "a b", '"q"', "back\\slash", "é", "n" * 255),
    os.fsdecode(b"\xff\xfe"),
]
CONTENTS = [b"", b"one\n", b"crlf\r\n", b"$Id$", b"\0\xff\1", b"* text=auto ident\n", LINES.encode(), b"{}"]
GIT_COMMANDS = [
    ("reset", "--hard", "HEAD~"),
    ("reset", "--soft", "HEAD~"),
    ("checkout", "-B", "topic"),
    ("checkout", "--force", "main"),
    ("checkout", "--force", "other"),
    ("checkout", "--detach"),
    ("branch", "--move", "other", "other/nested"),
    ("branch", "--move", "other/nested", "other"),
    ("branch", "--delete", "--force", "other"),
    ("tag", "--force", "--annotate", "--message", "Tag", "v1"),
    ("tag", "--delete", "v1"),
    ("pack-refs", "--all"),
    ("clean", "-fdx"),
]


def remove(path):
    shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)


def change_something(workspace, chance, with_git=True):
    paths = [workspace.root / name for name in sorted(workspace.tree())]
    plain = [path for path in paths if not path.is_symlink()]
    new = chance.choice([workspace.root, *(path for path in plain if path.is_dir())]) / chance.choice(NAMES)
    target = chance.choice([new, new, *paths[:1], *chance.sample(paths, min(len(paths), 1))])
    match chance.randrange(10 if with_git else 7):
        case 0 | 1:
            remove(target)
            target.write_bytes(chance.choice(CONTENTS))
        case 2:
            remove(target)
            target.mkdir()
        case 3:
            remove(target)
            target.symlink_to(chance.choice([*NAMES, "..", "/nowhere"]))
        case 4:
            remove(target)
        case 5 if paths:
            with suppress(OSError):
                chance.choice(paths).rename(new)
        case 6 if plain:
            path = chance.choice(plain)
            path.chmod(chance.choice([0o700, 0o750, 0o1777] if path.is_dir() else [0o600, 0o444, 0o755]))
        case 7:
            workspace.git("add", "--all", check=False)
            workspace.git("commit", "--allow-empty", "--message", "More")
        case 8 | 9:
            workspace.git(*chance.choice(GIT_COMMANDS), check=False)


def index_and_stash(workspace):
    files = [workspace.root / ".git" / name for name in ("index", "logs/refs/stash")]
    return [file.read_bytes() for file in files], workspace.git("rev-parse", "refs/stash")


def state(workspace):
    return workspace.tree(), workspace.refs(), workspace.git("rev-parse", "HEAD")


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "16"))))
def test_any_changes_are_undone_and_so_is_the_undo(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(stamps, "is_recent", lambda *_: False)  # so that the cache is used
    chance = random.Random(seed)
    workspace = Workspace.with_git(tmp_path)
    workspace.git("branch", "other")
    workspace.edit("line 1", "stashed")
    workspace.git("stash")
    workspace.edit("line 2", "committed")
    workspace.commit()
    for _ in range(12):
        change_something(workspace, chance, with_git=False)
    earlier = state(workspace)

    for _ in range(chance.randint(1, 4)):
        with workspace.call(is_reported=chance.random() < 0.8):
            time.sleep(0.011)  # past a tick of the file system's clock
            for _ in range(chance.randint(1, 10)):
                change_something(workspace, chance)
    later, untouched = state(workspace), index_and_stash(workspace)

    assert workspace.plan().conflicts == []
    assert state(workspace) == later
    spans = workspace.undo()
    assert state(workspace) == earlier
    if spans:
        workspace.undo(spans)
    assert state(workspace) == later
    assert index_and_stash(workspace) == untouched
