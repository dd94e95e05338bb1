"""Scratch git repositories."""

import subprocess

import pytest


def git(repository, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    return subprocess.check_output(["git", "-C", repository, *identity, *arguments], text=True)


@pytest.fixture
def repository(files):
    git(files, "init", "-q")
    git(files, "commit", "-q", "--allow-empty", "-m", "first")
    (files / "a.txt").write_text("a")
    git(files, "add", "a.txt")
    return files
