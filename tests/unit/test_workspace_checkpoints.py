"""What a checkpoint covers, what it leaves out, and its limits."""

import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from sayso.core.errors import InvalidInput, LimitReached
from sayso.workspace import checkpoints, disk, limits, stamps, undo
from tests.support.workspaces import Workspace, tree

LARGE = b"x" * (limits.SMALL_FILE_BYTES + 1)


@pytest.fixture
def workspace(tmp_path):
    return Workspace.with_git(tmp_path)


@pytest.fixture
def settled(monkeypatch):
    """Files are trusted by their stamps at once, as they are after a moment."""
    monkeypatch.setattr(stamps, "is_recent", lambda *_: False)
    monkeypatch.setattr(stamps, "is_coarse", lambda *_: False)


def test_changes_name_files_and_refs(workspace):
    first = workspace.git("rev-parse", "HEAD")
    with workspace.call():
        workspace.write({"new/deep/c.txt": "c", os.fsdecode(b"\xff"): "", "a.txt": "a"})
        (workspace.root / "src/b.txt").unlink()
        (workspace.root / "empty").mkdir()
        workspace.commit()
    assert workspace.changed() == {
        **dict.fromkeys(["new/deep/c.txt", "\\xff", "empty"], "added"),
        "a.txt": "changed",
        "src/b.txt": "deleted",
    }
    assert workspace.changes().refs == [("refs/heads/main", first, workspace.git("rev-parse", "HEAD"))]
    assert workspace.changes().left_out == []
    assert (workspace.home / "checkpoints").stat().st_mode & 0o777 == 0o700


def test_untracked_ignored_and_nested_files_come_back(workspace):
    workspace.write({".env": "KEY=1", "ignored/small": "s", "notes": LARGE, "inner/file": "i"})
    (workspace.root / ".env").chmod(0o600)
    workspace.git("init", "--template=", "inner")
    earlier = workspace.tree()
    with workspace.call():
        workspace.git("clean", "-ffdx")
    assert workspace.changes().left_out == ["inner/.git"]
    workspace.undo()
    assert workspace.tree() == earlier


def test_what_is_left_out_is_named_and_never_touched(workspace, monkeypatch):
    monkeypatch.setattr(limits, "SMALL_FOLDER_FILES", 5)
    many = [f"{folder}/{number}/x" for folder in ("ignored", "many") for number in range(6)]
    names = ["node_modules/x", "src/__pycache__/x", ".claude/worktrees/w/x", "big.log", *many]
    workspace.write(dict.fromkeys(names, "old") | {"big.log": LARGE})
    workspace.write({".gitignore": "*.log\nignored/\nnode_modules\n"})
    os.mkfifo(workspace.root / "pipe")
    with workspace.call():
        workspace.write(dict.fromkeys(names, "new"))
    left_out = {"node_modules", "src/__pycache__", ".claude/worktrees", "big.log", "ignored", "pipe"}
    assert set(workspace.changes().left_out) == set(workspace.plan().left_out) == left_out
    workspace.undo()
    assert {name for name in names if workspace.read(name) == "old"} == set(many[6:])


@pytest.mark.parametrize(
    ("options", "command"),
    [
        ((), ("status",)),
        ((), ("update-index", "--split-index")),
        ((), ("update-index", "--index-version=4")),
        ((), ("sparse-checkout", "set", "--sparse-index", "ignored", "build", "dist")),
        (("--object-format=sha256",), ("status",)),
    ],
)
def test_what_is_tracked_is_always_covered(tmp_path, options, command):
    workspace = Workspace.with_git(tmp_path, *options)
    workspace.write(
        {"build/tool.py": "t", "dist/kept.js": "k", "big.log": LARGE, ".gitignore": "dist\n*.log"}
    )
    workspace.take()
    workspace.git("add", "--force", ".")
    workspace.commit()
    workspace.git(*command)
    workspace.write({"build/new.py": "n", "dist/made.js": "m"})
    with workspace.call():
        shutil.rmtree(workspace.root / "build")
        shutil.rmtree(workspace.root / "dist")
        workspace.git("rm", "--force", "big.log")
        workspace.commit()
    assert set(workspace.changed()) == {"build/tool.py", "build/new.py", "dist/kept.js", "big.log"}
    assert len(workspace.changes().refs) == 1


def test_ignoring_or_unignoring_neither_creates_nor_deletes(workspace):
    workspace.write({"data": LARGE, "big.log": LARGE, "grows": "small"})
    earlier = workspace.tree()
    with workspace.call():
        workspace.write({".gitignore": "data\ngrows\na.txt\n", "grows": LARGE})
    assert workspace.changed() == {".gitignore": "changed", "grows": "changed"}
    with workspace.call():
        (workspace.root / "data").unlink()
    workspace.undo()
    assert workspace.tree() == earlier


def test_what_was_left_out_is_not_deleted_under_a_new_name(workspace):
    workspace.write({"big.log": LARGE, "node_modules/x": "x", ".gitignore": "*.log\nnode_modules\n"})
    with workspace.call():
        (workspace.root / "big.log").rename(workspace.root / ":(top)big")
        (workspace.root / "node_modules").rename(workspace.root / "modules")
    assert workspace.changed() == {}
    assert workspace.short(workspace.changes().losses) == {"big.log": "moved", "node_modules": "moved"}
    assert {":(top)big", "modules"} < set(workspace.changes().left_out)
    with workspace.call():
        (workspace.root / ":(top)big").unlink()
    assert workspace.changed() == {":(top)big": "deleted"}


@pytest.mark.parametrize("kind", ["no repository", "subfolder", "linked work tree"])
def test_roots(workspace, tmp_path, kind):
    workspace.git("worktree", "add", "-b", "linked", tmp_path / "linked work tree")
    other = Workspace(workspace.root / "src" if kind == "subfolder" else tmp_path / kind, workspace.home)
    other.write({"file": "old"})
    earlier, refs = other.tree(), workspace.git("rev-parse", "linked", "main")
    with other.call():
        other.write({"file": "new"})
        workspace.write({"a.txt": "outside"})
        if kind != "no repository":
            other.commit()
    other.undo()
    assert (other.tree(), workspace.git("rev-parse", "linked", "main")) == (earlier, refs)
    assert workspace.read("a.txt") == "outside"


def test_a_deleted_workspace_comes_back(workspace):
    earlier = workspace.tree(), workspace.refs()
    with workspace.call():
        shutil.rmtree(workspace.root)
    assert workspace.plan().left_out == []
    workspace.undo()
    assert (workspace.tree(), workspace.refs()) == earlier


@pytest.mark.parametrize("folder", ["build", "node_modules", "src/target"])
def test_a_folder_is_not_left_out_for_its_name_alone(workspace, folder):
    workspace.write({f"{folder}/release.sh": "by hand", f"{folder}/large": LARGE})
    earlier = workspace.tree()
    with workspace.call():
        shutil.rmtree(workspace.root / folder)
    workspace.undo()
    assert workspace.tree() == earlier


@pytest.mark.parametrize("limit", ["SMALL_FOLDER_FILES", "SMALL_FOLDER_BYTES"])
def test_a_large_build_folder_is_left_out_and_its_loss_is_told(workspace, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 5)
    monkeypatch.setattr(limits, "MOST_FILE_BYTES", limits.MB)
    workspace.write({f"target/debug/{number}": "x" for number in range(6)} | {"target/large": LARGE})
    with workspace.call():
        shutil.rmtree(workspace.root / "target")
    assert (workspace.changed(), workspace.short(workspace.changes().losses)) == ({}, {"target": "deleted"})


def test_losses_among_what_is_left_out_are_told(workspace):
    workspace.write(dict.fromkeys(["gone.log", "grown.log", "cut.log", "same.log"], LARGE))
    workspace.write(dict.fromkeys(["dist/a/b", "build/a/b", "venv/a/b", "__pycache__/x"], "x"))
    workspace.write({".gitignore": "*.log\ndist\nbuild\nvenv\n"})
    workspace.git("init", "--template=", "inner")
    with workspace.call():
        workspace.write({"grown.log": LARGE * 2, "cut.log": "", "new.log": LARGE, "build/a/b": "other"})
        workspace.write({"venv/a/__pycache__/x": "x"})
        for name in ("gone.log", "dist/a/b"):
            (workspace.root / name).unlink()
        for name in ("__pycache__", "inner/.git"):
            shutil.rmtree(workspace.root / name)
    assert workspace.short(workspace.changes().losses) == {
        **dict.fromkeys(["gone.log", "inner/.git"], "deleted"),
        **dict.fromkeys(["grown.log", "cut.log", "dist", "build"], "changed"),
    }
    assert workspace.plan().losses == workspace.changes().losses


@pytest.mark.parametrize("are_there_first", [True, False])
def test_a_sandboxs_placeholders_are_no_part_of_a_change(workspace, are_there_first):
    files = [".bashrc", ".vscode", "src/.mcp.json", ".claude/settings.json", ".claude/agents"]

    def place():
        workspace.write(dict.fromkeys(files, ""))
        for name in files:
            (workspace.root / name).chmod(0o444)
        for name in (".agents", ".aws", ".codex", ".claude/.cc-writes"):
            (workspace.root / name).mkdir()

    def clear():
        for name in files:
            (workspace.root / name).unlink()
        for name in (".agents", ".aws", ".codex"):
            (workspace.root / name).rmdir()

    if are_there_first:
        place()
    with workspace.call():
        clear() if are_there_first else place()
        workspace.write({"work": "", ".zshrc": "", ".cursor/rules": "real"})
    assert workspace.changed() == dict.fromkeys(["work", ".zshrc", ".cursor/rules"], "added")
    assert workspace.short(workspace.plan().files).keys() == workspace.changed().keys()
    assert workspace.conflicts() == []


def test_an_undo_leaves_a_placeholder_where_it_is(workspace):
    workspace.write({".mcp.json": "{}"})
    with workspace.call():
        workspace.write({".mcp.json": ""})
        (workspace.root / ".mcp.json").chmod(0o444)
    assert workspace.changed() == {".mcp.json": "deleted"}
    assert "sandbox holds its place" in workspace.conflicts()[0]


def test_saysos_home_is_never_covered(tmp_path):
    workspace = Workspace(tmp_path, tmp_path / "home")
    for names in [(), ("home/key",), (".",)]:
        with workspace.call(*names):
            workspace.write({"home/key": str(names)})
        assert workspace.changed() == {}


def test_paths_cover_just_themselves_and_their_parents(workspace, monkeypatch):
    workspace.write({"node_modules/x/big.log": LARGE})
    (workspace.root / "link").symlink_to("a.txt")
    earlier = workspace.tree()
    monkeypatch.setattr(limits, "MOST_FILES", 2)
    with workspace.call("node_modules", "new/deep/file", "link", "src/b.txt"):
        workspace.write({"node_modules/x/big.log": "", "new/deep/file": "f", "link": "through", "other": "o"})
        shutil.rmtree(workspace.root / "src")
    assert set(workspace.changed()) == {"node_modules/x/big.log", "new/deep/file", "a.txt", "src/b.txt"}
    workspace.undo()
    (workspace.root / "other").unlink()
    assert workspace.tree() == earlier


def test_the_root_of_paths_may_be_the_top(tmp_path):
    home, file = tmp_path / "home", tmp_path / "file"
    before = checkpoints.take(home, "/", [str(file)])
    file.write_text("new")
    undo.apply(home, [(before, None)], undo.plan(home, [(before, None)]).state)
    assert not file.exists()


def test_unchanged_files_are_not_read_and_no_change_is_missed(workspace, settled, monkeypatch):
    workspace.write({"src/c.txt": "c", "src/deep/d.txt": "d", "big.log": LARGE})
    file = workspace.root / "src/b.txt"
    times = (file.stat().st_atime_ns, file.stat().st_mtime_ns)
    read, real = [], disk.read_inside
    steps = [
        ({"src/b.txt": "changed"}, lambda: (file.write_text("B\n"), os.utime(file, ns=times))),
        ({"src/b.txt": "changed"}, lambda: file.chmod(0o600)),
        ({"src/deep/e.txt": "added"}, lambda: workspace.write({"src/deep/e.txt": "e"})),
        ({"src/deep": "changed"}, lambda: (workspace.root / "src/deep").chmod(0o700)),
        ({".gitignore": "changed"}, lambda: workspace.write({".gitignore": ""})),
        ({"big.log": "deleted"}, (workspace.root / "big.log").unlink),
    ]
    for expected, change in steps:
        with workspace.call():
            monkeypatch.setattr(disk, "read_inside", lambda at, name: read.append(name) or real(at, name))
            time.sleep(0.02)  # past a tick of the file system's clock
            change()
        assert workspace.changed() == expected
    assert {name for name in read if name.endswith(".txt")} == {"b.txt", "e.txt"}


@pytest.mark.parametrize(
    ("limit", "value", "words"),
    [
        ("MOST_FILES", 3, "over 3 files"),
        ("MOST_DEPTH", 0, "deep"),
        ("MOST_NEW_BYTES", 10, "MB of new files"),
        ("MOST_FILE_BYTES", 1000, "data is over"),
        ("SECONDS", 0, "over 0 seconds"),
    ],
)
def test_past_a_limit_nothing_is_stored_and_the_error_says_what_to_do(
    workspace, monkeypatch, limit, value, words
):
    workspace.write({"data": LARGE})
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(LimitReached, match=rf"{words}.*\.gitignore"):
        workspace.take()
    assert not list(workspace.home.glob("checkpoints/*/objects/*"))


def test_ignoring_what_was_too_much_helps(workspace, monkeypatch):
    workspace.write({"data": LARGE})
    workspace.take()
    monkeypatch.setattr(limits, "MOST_FILE_BYTES", 1000)
    with pytest.raises(LimitReached):
        workspace.take()
    workspace.write({".gitignore": "data"})
    workspace.take()


@pytest.mark.parametrize("bad", ["", "../../x", "0" * 16 + "-" + "0" * 20 + "\n", "--all", None])
def test_ids_are_checked(tmp_path, bad):
    assert not checkpoints.is_kept(tmp_path, bad)
    with pytest.raises(InvalidInput):
        checkpoints.again(tmp_path, bad)


@pytest.mark.parametrize("bad", ["relative", "/a\0b", "/\ud800"])
def test_paths_are_checked(tmp_path, bad):
    with pytest.raises(InvalidInput, match="absolute"):
        checkpoints.take(tmp_path, "/", [bad])


def test_many_take_at_once_beside_pruning(workspace):
    def work(number):
        mine = Workspace(workspace.root, workspace.home)
        with mine.call():
            mine.write({f"file{number}": "x"})
        checkpoints.prune(workspace.home, started, 0, 10**9)
        return mine.changed()[f"file{number}"]

    workspace.take()
    started = time.time()
    with ThreadPoolExecutor(6) as threads:
        assert set(threads.map(work, range(12))) == {"added"}


@pytest.mark.slow
def test_a_kill_at_any_moment_blocks_and_spoils_nothing(workspace):
    script = """
import os, pathlib, sys, time
from sayso.workspace import checkpoints
home, root = map(pathlib.Path, sys.argv[1:])
print(flush=True)
while True:
    for number in range(120):
        (root / "src" / str(number)).write_bytes(os.urandom(9))
    checkpoints.take(home, str(root))
    checkpoints.prune(home, time.time(), 0.05, 10**9)
"""
    for step in range(8):
        command = [sys.executable, "-c", script, workspace.home, workspace.root]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            time.sleep(0.01 + step * 0.025)
            process.kill()
        earlier, workspace.spans = tree(workspace.root), []
        with workspace.call():
            shutil.rmtree(workspace.root / "src")
        workspace.undo()
        assert workspace.tree() == earlier


def test_the_import_is_light():
    script = "import sys, sayso.workspace.checkpoints; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not loaded & {"filelock", "asyncio", "tempfile", "shutil", "dataclasses", "sayso.workspace.undo"}


def test_a_submodule_is_a_workspace_with_refs_of_its_own(workspace, tmp_path):
    source = Workspace.with_git(tmp_path / "source")
    workspace.git("-c", "protocol.file.allow=always", "submodule", "add", source.root, "build/module")
    module = Workspace(workspace.root / "build/module", workspace.home)
    earlier = module.refs()
    with workspace.call(), module.call():
        module.write({"new": "n"})
        module.commit()
    assert workspace.changed() == {"build/module/new": "added"}
    module.undo()
    assert module.refs() == earlier


def test_on_windows_it_imports_and_says_that_it_cannot_work(tmp_path):
    script = """
import os, pathlib, subprocess, sys, tempfile
sys.modules["fcntl"] = None
del os.O_DIRECTORY, os.O_NOFOLLOW, os.O_NONBLOCK, os.fchmod, os.geteuid
from sayso.workspace import checkpoints, pruning, undo
sys.platform, home = "win32", pathlib.Path(sys.argv[1])
checkpoints.prune(home, 0, 0, 0)
checkpoints.take(home, str(home))
"""
    done = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert "WorkspaceError: Checkpoints do not work on Windows" in done.stderr
