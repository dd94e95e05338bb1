"""Git runs unasked outside a sandbox only with settings that no contained command can have written."""

import os
import shutil
import subprocess

import pytest

from sayso.config.environment import Environment
from sayso.config.home import Home
from sayso.core.errors import SaysoError
from sayso.entrances.hooks import claude_code, repositories
from sayso.policy.local_calls import LocalCall
from tests.support.hooks import event_of
from tests.support.projects import git, with_remote

pytestmark = pytest.mark.skipif(os.name != "posix", reason="There is no sandbox.")


@pytest.fixture
def hook(files, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "me"))
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(files))
    for name in ("GIT_CONFIG_GLOBAL", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(claude_code.Hook, "sandbox_gap", lambda *_: None)
    environment = Environment(Home(tmp_path / "h"), *[None] * 3)
    return lambda command, cwd=files: claude_code.Hook(
        event_of("claude-code", cwd, "Bash", {"command": command}), environment, has_offer=True
    )


@pytest.fixture
def judged(hook):
    def judged(*given):
        client = hook(*given)
        return LocalCall(client.context(call := client.call()), call.arguments)

    return judged


def trust(judged, *cwd):
    """For a read, a lookup, and a line that a rule would let out."""
    return {
        judged("git status", *cwd).variables["shell"]["is_read"],
        judged("gh pr list; git branch").is_lookup,
        judged("git fetch origin", *cwd).obstacle_to_leaving is None,
    }


@pytest.mark.parametrize(
    "command", ["git -C {} status", 'git -"C" {} status', "c''d {}; git status", r"c\d {} && g\it status"]
)
def test_a_folder_is_trusted_only_once_it_is_checked(judged, files, command):
    git(files, "init", "-q")
    git(files, "init", "-q", "inner")
    (files / "web").mkdir()

    assert [judged(command.format(each)).variables["shell"]["is_read"] for each in ("web", "inner")] == [
        True,
        False,
    ]
    assert not judged("a=c; ${a}d inner; git status").variables["shell"]["is_read"]


def test_a_repository_that_has_appeared_is_foreign_until_it_is_accepted(judged, files, tmp_path):
    judged("sh make-one")
    with_remote(files)
    assert trust(judged) == {False}
    assert judged("git push").default.reason.endswith(
        "Git would take settings that the agent may have written. "
        "If the project's repository is your own, run `sayso import --workspace` in it."
    )

    repositories.accept(Home(tmp_path / "h"), str(files))
    assert trust(judged) == {True}


def test_so_is_one_that_was_made_inside_and_then_becomes_a_project(judged, files, monkeypatch):
    judged("sh make-one")
    with_remote(files / "inner")
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(files / "inner"))

    assert not judged("git status", files / "inner").variables["shell"]["is_read"]


@pytest.mark.parametrize(
    "script",
    [
        "cp -r .git alt; echo ../alt > .git/commondir",
        "mv .git old; cp -r old .git",
        "cp -r .git/* .; echo broken > .git/HEAD",
        "git config --file shared core.sshCommand x",
        "git config --file .git/config.worktree core.sshCommand x",
    ],
)
def test_a_contained_command_cannot_lead_git_to_its_own_settings(judged, files, script):
    with_remote(files)
    git(files, "config", "include.path", "../shared")
    git(files, "config", "extensions.worktreeConfig", "true")
    assert trust(judged) == {True}

    subprocess.run(script, shell=True, cwd=files, check=True)
    assert trust(judged) == {False}


def test_a_work_tree_is_trusted_while_it_leads_to_the_repository(judged, files):
    with_remote(files)
    git(files, "worktree", "add", "-q", tree := files / ".claude/worktrees/side")
    assert trust(judged, tree) == {True}

    shutil.copytree(files / ".git", files / "alt")
    (files / ".git/worktrees/side/commondir").write_text(str(files / "alt"))
    assert False in trust(judged, tree)
    assert judged("git fetch", tree).obstacle_to_leaving


def test_no_rule_takes_git_into_a_submodule_or_a_hook(judged, files):
    with_remote(files)
    (files / ".git/hooks").mkdir(exist_ok=True)
    (files / ".git/hooks/pre-push").write_text("npm test\n")
    assert [judged(each).runs_only_what_needs_the_outside for each in ("git fetch", "git push")] == [
        True,
        False,
    ]

    git(files, "clone", "-q", ".", "inner")
    git(files, "add", "inner")
    assert "submodule" in judged("git fetch").obstacle_to_leaving


def test_a_line_that_is_let_out_keeps_to_the_repository_that_was_checked(hook, files):
    remote, client = with_remote(files), hook("git fetch")
    context = client.context(client.call())
    line = repositories.pinned("git fetch -q && git remote get-url origin", context)
    assert repositories.pinned("git fetch && make", context) == "git fetch && make"
    with_hook = {**context, "git_hook_names": ["pre-push"]}
    assert [repositories.pinned(each, with_hook) == each for each in ("git push", "git fetch")] == [
        True,
        False,
    ]

    shutil.copytree(files / ".git", files / "alt")
    git(files, "config", "--file", "alt/config", "remote.origin.url", "elsewhere")
    (files / ".git/commondir").write_text("../alt\n")
    assert subprocess.check_output(line, shell=True, cwd=files, text=True) == f"{remote}\n"
    with pytest.raises(SaysoError):
        repositories.pinned("git fetch", context)


def test_an_approvers_edit_has_the_context_of_the_call(hook, files):
    with_remote(files)
    client = hook("cd web && git push")

    assert client.context(client.call()) == client.context(client.call({"command": "echo no"}))


@pytest.mark.parametrize("file", [".gitconfig", ".config/git/config", "included"])
def test_the_users_own_settings_can_move_the_hooks(hook, files, tmp_path, file):
    git(files, "init", "-q")
    assert repositories.hooks_folder(str(files)) == f"{files}/.git/hooks"

    (tmp_path / "me/.config/git").mkdir(parents=True)
    if file == "included":
        (tmp_path / "me/.gitconfig").write_text("[include]\npath = included\n")
    (tmp_path / "me" / file).write_text("[core]\nhooksPath = .githooks\n")
    assert repositories.hooks_folder(str(files)) == f"{files}/.githooks"
