"""An undo spares later work, stops where that overlaps, and shows what it would do."""

import errno
import os
import shutil

import pytest

from sayso.core.differences import GAP
from sayso.core.errors import Conflict, SaysoError
from sayso.workspace import diffs, undo
from tests.support.workspaces import LINES, Workspace


@pytest.fixture
def workspace(tmp_path):
    return Workspace.with_git(tmp_path)


def test_later_work_and_work_between_calls_is_spared(workspace):
    with workspace.call():
        workspace.edit("line 1", "first call")
        workspace.write({"new/made": "m"})
    workspace.edit("line 10", "between")
    with workspace.call("a.txt"):
        workspace.edit("line 20", "second call")
    workspace.edit("line 28", "later")
    workspace.write({"new/mine": "mine", "src/b.txt": "mine"})
    (workspace.root / "a.txt").chmod(0o600)
    assert workspace.short(workspace.plan().files) == {"a.txt": "changed", "new/made": "deleted"}
    workspace.undo()
    assert workspace.read("a.txt") == LINES.replace("line 10", "between").replace("line 28", "later")
    assert (workspace.root / "a.txt").stat().st_mode & 0o777 == 0o600
    assert workspace.read("new/mine") == workspace.read("src/b.txt") == "mine"


def test_permissions_go_back_under_later_content(workspace):
    with workspace.call():
        for name in ("a.txt", "src/b.txt"):
            (workspace.root / name).chmod(0o755)
        workspace.write({"z": "same"})
    workspace.write({"a.txt": "same", "src/b.txt": "same"})
    workspace.undo()
    assert workspace.tree()["a.txt"] == workspace.tree()["src/b.txt"] == (0o100644, b"same")


def test_overlaps_are_named_and_nothing_is_changed(workspace):
    workspace.write({"binary": b"\0", "gone": "g", "was-file": "f", "edited": "e"})
    with workspace.call():
        workspace.edit("line 1", "call")
        workspace.write({"binary": b"\0call", "made": "m", "edited": "call", "clear": "c"})
        for name in ("gone", "was-file", "src/b.txt"):
            (workspace.root / name).unlink()
        workspace.write({"was-file/inner": "i"})
        workspace.commit()
    workspace.edit("call", "mine")
    workspace.write({"binary": b"\0mine", "made": "mine", "gone": "mine", "was-file/mine": "m"})
    (workspace.root / "edited").unlink()
    (workspace.root / "src").rmdir()
    workspace.commit()
    later = workspace.tree(), workspace.refs()
    assert workspace.conflicts() == [
        "a.txt: the same lines changed since",
        "binary: changed since, and is binary or too large to merge",
        "edited: deleted since",
        "gone: created again since",
        "made: changed since",
        "src/b.txt: its folder was deleted or replaced since",
        "was-file: is a folder that holds later work, or what no checkpoint covers",
        "refs/heads/main: moved since",
    ]
    with pytest.raises(Conflict, match="nothing was undone"):
        workspace.undo()
    assert (workspace.tree(), workspace.refs()) == later


@pytest.mark.parametrize("by_hand", ["line 1", "one", "two"])
def test_what_is_already_back_is_no_conflict(workspace, by_hand):
    for old, new in [("line 1", "one"), ("one", "two"), ("two", "three")]:
        with workspace.call():
            workspace.edit(old, new)
    workspace.edit("three", by_hand)
    workspace.edit("line 20", "mine")
    workspace.undo()
    assert workspace.read("a.txt") == LINES.replace("line 20", "mine")
    assert (workspace.plan().files, workspace.conflicts(), workspace.undo()) == ([], [], [])


def test_a_call_with_no_outcome_ends_at_the_next_checkpoint_that_covers_it(workspace):
    earlier = workspace.tree()
    with workspace.call("new/file", is_reported=False):
        workspace.write({"new/file": "1"})
    workspace.write({"new/mine": "mine"})
    with workspace.call(is_reported=False):
        workspace.write({"new/file": "2", "a.txt": "2"})
    with workspace.call("a.txt"):
        workspace.write({"a.txt": "3"})
    with workspace.call():
        pass
    workspace.write({"mine": "mine"})
    workspace.undo()
    assert workspace.tree().keys() - earlier.keys() == {"new", "new/mine", "mine"}
    assert workspace.read("a.txt") == LINES


def test_spans_of_several_roots(workspace, tmp_path):
    other = Workspace.with_git(tmp_path / "other")
    other.home, other.spans = workspace.home, workspace.spans
    earlier = [(each.tree(), each.refs()) for each in (workspace, other)]
    for each in (workspace, other):
        with each.call():
            each.write({"a.txt": str(each.root)})
            each.commit()
    workspace.undo(workspace.undo(workspace.undo(workspace.undo(workspace.undo()))))
    assert [(each.tree(), each.refs()) for each in (workspace, other)] == earlier


def test_only_related_work_alters_the_state(workspace):
    with workspace.call():
        workspace.edit("line 1", "call")
    state = workspace.plan().state
    workspace.write({"other": "o"})
    workspace.git("branch", "other")
    assert workspace.plan().state == state
    workspace.edit("line 20", "mine")
    with pytest.raises(Conflict, match="changed since this undo was shown"):
        undo.apply(workspace.home, workspace.spans, state)
    assert "call" in workspace.read("a.txt")


def test_a_branch_that_is_in_use_stays(workspace, tmp_path):
    workspace.git("worktree", "add", "-b", "theirs", tmp_path / "theirs")
    with workspace.call():
        workspace.git("branch", "made")
        Workspace(tmp_path / "theirs", workspace.home).commit()
    assert [name for name, _, _ in workspace.plan().refs] == ["refs/heads/made"]
    workspace.git("checkout", "made")
    assert workspace.conflicts() == ["refs/heads/made: checked out since"]


def test_head_does_not_go_back_to_a_branch_that_has_gone(workspace):
    with workspace.call():
        workspace.git("checkout", "--detach")
    workspace.git("branch", "--delete", "main")
    assert workspace.conflicts() == ["HEAD: refs/heads/main has moved, or is in use elsewhere"]


def test_head_goes_back_to_a_branch_that_the_calls_moved_and_moved_back(workspace):
    earlier = workspace.refs()
    with workspace.call():
        workspace.commit()
    with workspace.call():
        workspace.git("checkout", "--detach")
        workspace.git("branch", "--force", "main", "HEAD~")
    workspace.undo()
    assert workspace.refs() == earlier


def test_a_first_commit_is_undone(tmp_path):
    workspace = Workspace(tmp_path / "project", tmp_path / "home")
    workspace.git("init")
    with workspace.call():
        workspace.commit()
    workspace.undo()
    assert workspace.refs()[0] == ""


def test_a_failure_at_any_write_changes_nothing(workspace, monkeypatch):
    workspace.git("branch", "old")
    with workspace.call():
        shutil.rmtree(workspace.root / "src")
        workspace.write({"src": "file", "a.txt": "a", "new/file": "n"})
        workspace.git("branch", "--move", "old", "new")
        workspace.commit()
        workspace.git("pack-refs", "--all")
    later, state, rename = (workspace.tree(), workspace.refs()), workspace.plan().state, os.rename
    for failing in range(100):
        turns = iter(range(1000))

        def unreliable(*paths, failing=failing, turns=turns, **folders):
            if next(turns) == failing:
                raise OSError(errno.ENOSPC, "No space left on device")
            rename(*paths, **folders)

        monkeypatch.setattr(os, "rename", unreliable)
        try:
            undo.apply(workspace.home, workspace.spans, state)
            break
        except SaysoError as error:
            assert "No space left" in str(error)
        assert (workspace.tree(), workspace.refs()) == later
        assert not list(workspace.root.rglob("*.lock"))
    assert failing > 6
    assert not list(workspace.root.rglob("*.lock"))


def test_gits_own_lock_stops_an_undo(workspace):
    with workspace.call():
        workspace.write({"a.txt": "call"})
        workspace.commit()
    workspace.write({".git/refs/heads/main.lock": ""})
    with pytest.raises(Conflict, match=r"main\.lock"):
        workspace.undo()
    assert workspace.read("a.txt") == "call"


def test_the_diff_shows_what_the_undo_would_do(workspace):
    with workspace.call():
        workspace.edit("line 0", "call")
        workspace.write({"binary": b"\0\1", "new\nline": ""})
        (workspace.root / "link").symlink_to("a.txt")
        (workspace.root / "src/b.txt").chmod(0o755)
    assert [line.replace(f"{workspace.root}/", "") for line in workspace.plan().diff] == [
        *(f"{GAP}a.txt", "-call", "+line 0", " line 1", " line 2", f"{GAP}27 unchanged lines"),
        *(f"{GAP}binary", "-(a binary file of 2 bytes)"),
        *(f"{GAP}link", "-(a link to a.txt)"),
        *(f"{GAP}new⟨LF⟩line", "-(an empty file)"),
        *(f"{GAP}src/b.txt", f"{GAP}permissions 755 become 644"),
    ]


def test_the_diff_is_bounded_and_says_what_it_leaves_out(workspace):
    with workspace.call():
        workspace.write({str(number): "x" * 600 + "\n" * 500 for number in range(8)})
    diff = workspace.plan().diff
    assert len(diff) < diffs.MOST_LINES + diffs.MOST_LINES_A_FILE
    assert diff[1].endswith("(101 more characters)")
    assert diff[-2:] == [
        f"{GAP}100 more lines of this file are not shown",
        f"{GAP}3 more files are not shown",
    ]
