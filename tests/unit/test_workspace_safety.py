"""Checkpoints and undo obey nothing that was left in the project, and write nowhere else."""

import errno
import os
import shutil

import pytest

from sayso.core.errors import SaysoError
from sayso.workspace import undo
from sayso.workspace.reversal import Reversal
from tests.support.workspaces import LINES, Workspace, tree


@pytest.fixture
def workspace(tmp_path):
    return Workspace.with_git(tmp_path)


@pytest.fixture
def outside(tmp_path):
    other = Workspace.with_git(tmp_path / "outside")
    earlier = tree(other.root, skipping=())
    yield other.root
    assert tree(other.root, skipping=()) == earlier


def test_no_program_of_the_project_or_the_user_runs(workspace, tmp_path, monkeypatch):
    workspace.write({"big.log": b"x" * 2_000_000, "dist/x": "x", "crlf": b"$Id$\r\n"})
    earlier, head = workspace.tree(), workspace.git("rev-parse", "HEAD")
    workspace.write({".gitattributes": "* filter=own diff=own merge=own text eol=lf ident"})
    program = tmp_path / "programs" / "git"
    hooks = ("reference-transaction", "post-index-change", "post-checkout")
    for path in (program, *(program.parent / name for name in hooks)):
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/bin/sh\necho >> {tmp_path}/ran\n")
        path.chmod(0o755)
    config = (
        f"[core]\nhooksPath={program.parent}\nfsmonitor={program}\npager={program}\nautocrlf=true\n"
        f'[filter "own"]\nclean={program}\nsmudge={program}\n'
        f'[diff "own"]\ntextconv={program}\n[merge "own"]\ndriver={program}\n'
    )
    workspace.write({".git/config": config, "../.gitconfig": config})
    variables = {
        "HOME": tmp_path,
        "PATH": f"{program.parent}:{os.environ['PATH']}",
        "GIT_CONFIG_PARAMETERS": f"'core.fsmonitor={program}'",
        **dict.fromkeys(["GIT_DIR", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY"], tmp_path / "ran"),
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    with workspace.call():
        workspace.edit("line 1", "call")
        workspace.write({"crlf": "", ".git/refs/heads/made": head})
    workspace.edit("line 20", "mine")
    workspace.undo()
    assert workspace.read("a.txt") == LINES.replace("line 20", "mine")
    assert workspace.tree()["crlf"] == earlier["crlf"]
    assert not (workspace.root / ".git/refs/heads/made").exists()
    assert not (tmp_path / "ran").exists()


def test_links_that_a_call_made_are_replaced_and_not_followed(workspace, outside):
    earlier = workspace.tree()
    workspace.write({"a.txt": "mine"})
    with workspace.call():
        shutil.rmtree(workspace.root / "src")
        (workspace.root / "src").symlink_to(outside / "src")
        (workspace.root / "a.txt").unlink()
        (workspace.root / "a.txt").hardlink_to(outside / "a.txt")
    workspace.undo()
    assert workspace.tree() == earlier | {"a.txt": (0o100644, b"mine")}


@pytest.mark.parametrize("names", [(), ("src/b.txt", "src/c.txt")])
@pytest.mark.parametrize("replaced", ["src", "."])
def test_a_folder_that_has_since_become_a_link_is_a_conflict(workspace, outside, names, replaced):
    workspace.write({"src/b.txt": "mine", "src/c.txt": "c"})
    with workspace.call(*names):
        workspace.write({"src/b.txt": "b\n"})
        (workspace.root / "src/c.txt").unlink()
    shutil.rmtree(workspace.root / replaced)
    (workspace.root / replaced).symlink_to(outside / replaced)
    assert len(workspace.conflicts()) == 2


def test_a_link_that_comes_during_the_undo_is_not_followed(workspace, outside, monkeypatch):
    with workspace.call():
        workspace.write({"src/b.txt": "call", "a.txt": "call"})
    state, content = workspace.plan().state, Reversal.content

    def swapping(reversal, node):
        if not (workspace.root / "src").is_symlink():
            shutil.rmtree(workspace.root / "src")
            (workspace.root / "src").symlink_to(outside / "src")
        return content(reversal, node)

    monkeypatch.setattr(Reversal, "content", swapping)
    with pytest.raises(SaysoError, match="Nothing was undone"):
        undo.apply(workspace.home, workspace.spans, state)
    assert workspace.read("a.txt") == "call"


def test_commondir_alternates_and_replace_refs_are_not_obeyed(workspace, outside):
    first = workspace.git("rev-parse", "HEAD")
    with workspace.call():
        workspace.commit()
        workspace.git("replace", "--force", "--graft", "HEAD")
        workspace.write(
            {".git/commondir": f"{outside}/.git", ".git/objects/info/alternates": f"{outside}/.git/objects"}
        )
    workspace.undo()
    assert workspace.read(".git/refs/heads/main").strip() == first


@pytest.mark.parametrize("part", [".git", ".git/refs/heads", ".git/objects", "pointer"])
def test_refs_are_not_written_to_another_repository(workspace, outside, part):
    with workspace.call():
        workspace.write({"a.txt": "call"})
        workspace.commit()
    if part == "pointer":
        shutil.rmtree(workspace.root / ".git")
        workspace.write({".git": f"gitdir: {outside}/.git\n"})
    else:
        shutil.rmtree(workspace.root / part)
        (workspace.root / part).symlink_to(outside / part)
    with pytest.raises(SaysoError, match="othing was undone"):
        workspace.undo()
    assert workspace.read("a.txt") == "call"


@pytest.mark.parametrize("can_link", [True, False])
@pytest.mark.parametrize("how", ["gc", "delete"])
def test_a_reset_is_undone_after_its_commits_are_destroyed(workspace, monkeypatch, how, can_link):
    def refuse(*_, **__):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    if not can_link:
        monkeypatch.setattr(os, "link", refuse)
    workspace.git("repack", "-ad")
    workspace.write({"precious": "p"})
    workspace.commit()
    earlier = workspace.tree(), workspace.refs()
    with workspace.call():
        workspace.git("reset", "--hard", "HEAD~")
        workspace.git("reflog", "expire", "--expire=now", "--all")
        if how == "gc":
            workspace.git("gc", "--prune=now")
        else:
            shutil.rmtree(workspace.root / ".git/objects")
    workspace.undo()
    assert (workspace.tree(), workspace.refs()) == earlier
    workspace.git("fsck", "--strict")
    assert workspace.git("show", "HEAD:precious") == "p"
