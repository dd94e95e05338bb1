"""Old checkpoints go, their space is freed, and the rest still work."""

import os
import time

import pytest

from sayso.core.errors import NotFound, SaysoError
from sayso.workspace import checkpoints
from tests.support.workspaces import Workspace

PLENTY = 10**9


@pytest.fixture
def workspace(tmp_path):
    return Workspace.with_git(tmp_path)


def size(workspace):
    found = [path.lstat() for path in workspace.home.rglob("*") if path.is_file()]
    return sum(each.st_blocks * 512 for each in found if each.st_nlink == 1)


def rewrite(workspace):
    with workspace.call():
        workspace.write({"data": os.urandom(200_000)})


def kept(workspace):
    return [checkpoints.is_kept(workspace.home, before) for before, _ in workspace.spans]


def test_by_age(workspace):
    for _ in range(3):
        rewrite(workspace)
    moment, earlier = time.time(), workspace.tree()
    rewrite(workspace)
    checkpoints.prune(workspace.home, moment + 60, 60, PLENTY)
    assert kept(workspace) == [False, False, False, True]
    assert size(workspace) < 450_000
    with pytest.raises(NotFound, match="pruned"):
        workspace.plan()
    workspace.undo(workspace.spans[-1:])
    assert workspace.tree() == earlier


def test_by_size_the_oldest_of_any_workspace_go_first(workspace, tmp_path):
    other = Workspace(tmp_path / "other", workspace.home)
    other.spans = workspace.spans
    for each in [workspace, other] * 3:
        rewrite(each)
    checkpoints.prune(workspace.home, time.time(), 60, 900_000)
    assert size(workspace) <= 900_000
    assert kept(workspace) == [False] * 4 + [True] * 2
    workspace.undo(workspace.spans[-2:])


def test_commits_are_kept_only_as_long_as_a_checkpoint_needs_them(workspace):
    workspace.write({"data": os.urandom(200_000)})
    workspace.commit()
    with workspace.call():
        workspace.git("reset", "--hard", "HEAD~")
        workspace.git("reflog", "expire", "--expire=now", "--all")
        workspace.git("gc", "--prune=now")
    assert size(workspace) > 400_000
    moment = time.time()
    workspace.take()
    checkpoints.prune(workspace.home, moment, 0, PLENTY)
    assert size(workspace) < 50_000


def test_after_everything_is_pruned_nothing_is_left_and_checkpoints_work(workspace):
    checkpoints.prune(workspace.home, time.time(), 0, 0)
    rewrite(workspace)
    checkpoints.prune(workspace.home, time.time(), 60, 0)
    assert list((workspace.home / "checkpoints").iterdir()) == []
    earlier, workspace.spans = workspace.tree(), []
    rewrite(workspace)
    workspace.undo()
    assert workspace.tree() == earlier


def test_a_damaged_store_is_reported_and_can_still_be_pruned(workspace):
    workspace.take()
    moment = time.time()
    with workspace.call():
        workspace.write({"a.txt": "call"})
    for path in workspace.home.glob("checkpoints/*/objects/??/*"):
        path.write_bytes(b"")
    with pytest.raises(SaysoError, match="damaged"):
        workspace.plan()
    checkpoints.prune(workspace.home, moment, 0, PLENTY)
    workspace.spans = []
    with workspace.call():
        workspace.write({"src/b.txt": "call"})
    workspace.undo()
    assert workspace.read("src/b.txt") == "b\n"


def test_objects_that_a_power_cut_emptied_are_stored_again(workspace):
    time.sleep(0.06)  # The files' stamps are now trusted.
    workspace.take()
    for path in workspace.home.glob("checkpoints/*/objects/??/*"):
        path.write_bytes(b"")
    for path in workspace.home.glob("checkpoints/*/cache*"):
        os.utime(path, (0, 0))
    with workspace.call():
        workspace.write({"src/b.txt": "call"})
    workspace.undo()
    assert workspace.read("src/b.txt") == "b\n"
