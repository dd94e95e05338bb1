"""A repository that was destroyed comes back, and so does the stash."""

import subprocess
import time

import pytest

from sayso.workspace import checkpoints
from tests.support.workspaces import GIT_VARIABLES, Workspace


@pytest.fixture
def workspace(tmp_path):
    workspace = Workspace.with_git(tmp_path)
    workspace.git("remote", "add", "origin", "../remote.git")
    for name in ("one", "two", "three"):
        workspace.edit("line 1", name)
        workspace.git("stash", "push", "--message", name)
    return workspace


def run(workspace, command):
    with workspace.call():
        subprocess.run(command, shell=True, cwd=workspace.root, env=GIT_VARIABLES, check=True)


def state(workspace):
    commands = ["for-each-ref", "stash list --format=%H%gd%gs", "config --local --list", "symbolic-ref HEAD"]
    return [workspace.tree(), *(workspace.git(*command.split()) for command in commands)]


@pytest.mark.parametrize(
    "command",
    [
        "rm -rf .git",
        "cd .git && rm -rf HEAD index objects refs logs worktrees packed-refs",  # all that a sandbox lets go
        "cd .git/objects && rm -rf pack ??",
        "rm .git/HEAD",
    ],
)
def test_a_deleted_repository_comes_back(workspace, tmp_path, command):
    workspace.git("update-ref", "refs/remotes/origin/main", "HEAD")
    workspace.git("tag", "--annotate", "--message", "Tag", "v1")
    workspace.git("gc")
    workspace.git("worktree", "add", "-b", "linked", tmp_path / "linked")
    workspace.write({".git/hooks/pre-push": "mine", ".git/lfs/placeholder": ""})
    workspace.take()
    Workspace(tmp_path / "linked", workspace.home).commit()
    earlier = state(workspace)

    run(workspace, command)
    checkpoints.prune(workspace.home, time.time(), 1000, 10**9)

    assert (workspace.changed(), workspace.changes().left_out) == ({".git": "deleted"}, [])
    assert workspace.plan().repositories == [f"{workspace.root}/.git"]
    workspace.undo()
    assert (state(workspace), workspace.read(".git/hooks/pre-push")) == (earlier, "mine")
    assert workspace.git("status", "--porcelain") == ""
    workspace.git("fsck", "--strict")
    assert workspace.plan().repositories == workspace.plan().refs == []


@pytest.mark.parametrize("joint", [" && ", "\n"])
def test_a_repository_that_was_replaced_comes_back(workspace, joint):
    earlier = state(workspace)
    for command in f"rm -rf .git{joint}git init -qb new && git add . && git commit -qm New".split("\n"):
        run(workspace, command)
    workspace.undo()
    assert state(workspace) == earlier


def test_a_repository_that_was_set_up_since_stays(workspace):
    run(workspace, "rm -rf .git")
    workspace.git("init")
    assert workspace.conflicts() == [".git: another repository has been set up there since"]


def test_a_repository_inside_another_comes_back(workspace, tmp_path):
    workspace.git("init", tmp_path)
    earlier = state(workspace)
    run(workspace, "rm -rf .git")
    workspace.undo()
    assert state(workspace) == earlier


@pytest.mark.parametrize(
    "command",
    [
        "git stash clear && git gc -q --prune=now",
        "git stash drop -q stash@{1}",
        "git stash pop -q",
        "echo more >> a.txt && git stash -q",
    ],
)
def test_the_stash_goes_back_and_forth(workspace, command):
    earlier = state(workspace)
    run(workspace, command)
    later = state(workspace)
    assert all(name.startswith("stash (") for name, _, _ in workspace.changes().refs or [("", 0, 0)])

    spans = workspace.undo()
    assert state(workspace) == earlier
    workspace.git("fsck", "--strict")
    workspace.undo(spans)
    assert state(workspace) == later


def test_what_was_stashed_since_stays_on_top(workspace):
    run(workspace, "git stash clear")
    workspace.edit("line 1", "four")
    workspace.git("stash", "push", "--message", "four")
    workspace.undo()
    assert workspace.git("stash", "list").split()[3::4] == ["four", "three", "two", "one"]


def test_the_loss_of_submodules_and_large_files_is_told(workspace):
    workspace.write({".git/modules/m/HEAD": "x", ".git/lfs/objects/aa/x": "x"})
    run(workspace, "rm -rf .git")
    assert workspace.short(workspace.changes().losses).keys() == {".git/modules", ".git/lfs/objects"}
