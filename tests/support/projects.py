"""A git repository with a remote beside it."""

import os
import subprocess

_WHO = {
    f"GIT_{role}_{field}": "dev@example.com"
    for role in ("AUTHOR", "COMMITTER")
    for field in ("NAME", "EMAIL")
}


def git(folder, *words):
    environment = {**os.environ, **_WHO, "GIT_CONFIG_GLOBAL": os.devnull}
    done = subprocess.run(["git", *words], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def commit(folder, name, text="text\n"):
    (folder / name).write_text(text)
    git(folder, "add", name)
    git(folder, "commit", "--quiet", "--message", f"Add {name}")
    return git(folder, "rev-parse", "HEAD")


def with_remote(folder):
    """Makes `folder` a repository whose first commit is pushed, and returns the remote."""
    remote = folder.with_name("remote.git")
    folder.mkdir(exist_ok=True)
    git(folder, "init", "--quiet", "--initial-branch", "main")
    git(folder, "init", "--quiet", "--bare", "--initial-branch", "main", str(remote))
    for key, value in (("user.name", "Dev"), ("user.email", "dev@example.com")):
        git(folder, "config", key, value)
    commit(folder, "README.md", "first-line\n")
    git(folder, "remote", "add", "origin", str(remote))
    git(folder, "push", "--quiet", "--set-upstream", "origin", "main")
    return remote
