"""What an entrance does around a checkpoint."""

import os
import time

import pytest

from sayso.config.home import Home
from sayso.core import limits
from sayso.entrances import checkpoints
from sayso.workspace import checkpoints as kept
from sayso.workspace import limits as workspace_limits
from tests.support.peers import eventually


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    return Home(tmp_path / "home")


@pytest.mark.parametrize(
    ("cause", "words"),
    [("size", "too large"), ("time", "too long"), ("folder", "not a folder"), ("disk", "disk or git")],
)
def test_the_reason_for_no_checkpoint_names_no_file(tmp_path, monkeypatch, cause, words):
    home, root = Home(tmp_path / "the secret home"), tmp_path / "the secret merger"
    home.path.mkdir()
    root.mkdir()
    (root / "a secret list").write_text("long")
    if cause == "size":
        monkeypatch.setattr(workspace_limits, "MOST_FILE_BYTES", 1)
    elif cause == "time":
        monkeypatch.setattr(workspace_limits, "SECONDS", 0)
    elif cause == "folder":
        root /= "a secret list"
    else:
        (home.path / "checkpoints").touch()

    problem = checkpoints.start(home, None, [(str(root), None)])["problem"]

    assert words in problem
    assert "secret" not in problem


def test_a_call_has_old_checkpoints_pruned_once_an_hour(home, tmp_path, monkeypatch):
    def take():
        return checkpoints.start(home, None, [("/", [str(tmp_path / "file")])])["checkpoints"][0]

    long_ago = time.time_ns() - int(limits.UNDO_WINDOW + 60) * 10**9
    with monkeypatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: long_ago)
        patch.setattr(checkpoints.subprocess, "Popen", None)  # Nothing is due yet.
        old, _ = take(), take()
    os.utime(home.path / "pruned", (0, time.time() - limits.HOUR - 1))

    new = take()

    eventually(lambda: not kept.is_kept(home.path, old))
    assert kept.is_kept(home.path, new)
    assert time.time() - (home.path / "pruned").stat().st_mtime < 60
