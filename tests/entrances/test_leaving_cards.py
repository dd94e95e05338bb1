"""The cards of a push, an install and a patch."""

import json
import shutil

import pytest

from sayso import effects
from sayso.config.environment import Environment
from sayso.config.home import Home
from sayso.config.policy_file import Loaded
from sayso.entrances.hooks import described, previews, repositories
from sayso.entrances.hooks.calls import ToolCall
from sayso.entrances.hooks.pushes import Push
from tests.support.hooks import Agent, answer_of
from tests.support.previews import preview_of
from tests.support.projects import commit, git, with_remote

UNREAD = "which Sayso cannot read."


@pytest.fixture
def shown(files, tmp_path):
    def shown(command, tool="Bash"):
        place, environment = (
            described.Place(str(files), str(files)),
            Environment(Home(tmp_path / "h"), *[None] * 3),
        )
        call = described.call_of("codex", tool, {"command": command}, place, environment)
        own = ToolCall(
            tool, call.arguments, call.context["kind"], str(files), str(files), call.context["paths"]
        )
        try:
            plan = effects.plan(Loaded("policy.yaml", "").policy, call, {})
            return plan.measure([previews.read(own, call.context, read) for read in plan.reads])[0].shown
        except effects.NoPreview as error:
            return str(error)

    return shown


@pytest.fixture
def remote(files):
    return with_remote(files)


def commits_in(preview, sign):
    return [line.partition(" ")[2] for line in preview["diff"] if line[0] == sign]


@pytest.mark.parametrize(
    "command", ["git push", "git -C . push -u origin HEAD 2>&1 | tail -3", "git status; git push origin main"]
)
def test_a_push_shows_its_commits_though_the_agent_forges_what_was_fetched(shown, remote, files, command):
    commit(files, "a")
    git(files, "update-ref", "refs/remotes/origin/main", hidden := commit(files, "b"))
    git(files, "replace", hidden, "HEAD~2")

    preview = shown(command)

    assert preview["summary"] == f"To origin ({remote}): pushes 2 commits to main. It overwrites nothing."
    assert (commits_in(preview, "+"), preview["diff"][-2:]) == (["Add b", "Add a"], [" a", " b"])
    assert git(remote, "log", "--format=%s") == "Add README.md"


def test_a_push_says_what_it_overwrites(shown, remote, files, tmp_path):
    commit(files, "lost")
    git(files, "push", "-q", "origin", "main", "main:side")
    git(files, "reset", "-q", "--hard", "HEAD~1")
    commit(files, "new")

    assert "git will refuse main" in shown("git push")["summary"]
    for command in ("git push -f", "git push --force-with-lease", "git push origin +main"):
        preview = shown(command)
        assert preview["warnings"] == ["It overwrites main: the remote loses 1 commit there."]
        assert (commits_in(preview, "+"), commits_in(preview, "-")) == (["Add new"], ["Add lost"])
    for command in ("git push origin :side", "git push -d origin side", "git push --mirror"):
        assert "It deletes side on the remote." in shown(command)["warnings"]
    assert "pushes 1 commit to fresh, which is new" in shown("git push origin main:fresh")["summary"]

    git(tmp_path, "clone", "-q", str(remote), "theirs")
    commit(tmp_path / "theirs", "unseen")
    git(tmp_path / "theirs", "push", "-q")
    assert "never fetched here" in shown("git push --force")["warnings"][0]


def test_a_push_says_what_is_not_known(shown, remote, files):
    commit(files, "a")
    assert "can add commits that are not shown" in shown("git commit -am More && git push")["warnings"][0]
    assert shown("git push; rm -r src")["summary"].endswith("Other commands follow.")
    assert "was not contacted" in shown(f"git push {remote} main")["warnings"][0]
    remote.rename(remote.with_name("gone"))
    preview = shown("git push")
    assert ("could not be reached" in preview["warnings"][0], commits_in(preview, "+")) == (True, ["Add a"])

    git(files, "init", "-q", "inner")
    assert "another repository" in shown("cd inner && git push")
    for command in (
        "git push $R",
        "git -c push.default=matching push",
        "ssh host git push",
        "GIT_DIR=x git push",
    ):
        assert "cannot tell" in shown(command)
    assert "does not know" in shown("git push --receive-pack=x")


FORCED = "It is a forced push, and may overwrite commits on the remote that are not shown here."


@pytest.mark.parametrize(
    ("command", "is_forced"),
    [
        ("git reset --hard HEAD~3 && git push --force", True),
        ("git commit --amend -m x && git push origin +main", True),
        ("git push origin main:side; git push -f origin main:side", True),
        ("git commit -am x && git push", False),
    ],
)
def test_a_push_after_other_commands_promises_nothing(shown, remote, files, command, is_forced):
    preview = shown(command)

    assert (FORCED in preview["warnings"]) == is_forced
    assert "nothing" not in preview["summary"]


def test_each_address_of_a_remote_is_asked(shown, remote, files, tmp_path):
    commit(files, "theirs")
    git(tmp_path, "clone", "-q", "--bare", str(files), second := str(tmp_path / "second.git"))
    git(files, "reset", "-q", "--hard", "HEAD~1")
    commit(files, "mine")
    for url in (str(remote), second):
        git(files, "remote", "set-url", "--add", "--push", "origin", url)

    preview = shown("git push -f")

    assert preview["warnings"] == [f"At {second}: It overwrites main: the remote loses 1 commit there."]
    assert "overwrites nothing" not in preview["summary"]


def test_a_preview_takes_no_settings_that_the_agent_wrote(shown, remote, files, tmp_path):
    marker, pins = tmp_path / "marker", repositories.pins(str(files))
    commit(files, "a")
    shutil.copytree(files / ".git", files / "alt")
    for key, value in (
        ("core.sshCommand", f"touch {marker}; false"),
        ("remote.origin.url", "mock.invalid:x"),
    ):
        git(files, "config", "--file", "alt/config", key, value)
    (files / ".git/commondir").write_text("../alt\n")

    assert "another repository" in shown("git push")
    # As if a running command had written the file just after the check.
    assert Push(str(files), pins).effect("", [], [])["urls"] == [str(remote)]

    (files / ".git/commondir").unlink()
    repositories.accept(Home(tmp_path / "h"), str(files))
    (files / ".git").rename(files / "old")
    (files / "alt").rename(files / ".git")
    assert "another repository" in shown("git push")
    assert not marker.exists()


@pytest.mark.slow
def test_a_push_is_bound_to_the_commits_shown_and_survives_another_description(sayso, remote, files):
    commit(files, "a")
    sayso.pending()
    agent = Agent(sayso, files)

    def push(description, *options):
        return agent.call(
            "claude-code", "Bash", {"command": "git push", "description": description}, *options
        )

    answer_of(push("Push it", "--wait", "0"))
    first = sayso.await_one()
    assert "Make exactly the same call again" in sayso.output("show", first)
    assert "sayso_resume" not in sayso.output("show", first)
    sayso.approve(first)
    commit(files, "sneaked")
    hook = push("Push it again")

    second = sayso.await_status(first, "stale")["asked_again_as"]
    assert commits_in(preview_of(sayso, second), "+") == ["Add sneaked", "Add a"]
    sayso.approve(second)
    assert answer_of(hook)["hookSpecificOutput"] == {
        "hookEventName": "PreToolUse",
        "permissionDecision": "allow",
        "permissionDecisionReason": "Approved in Sayso.",
    }


@pytest.mark.parametrize(
    ("command", "summary"),
    [
        ("npm i -D left-pad@1 zod", "Installs, with npm install, 2 packages: left-pad@1, zod."),
        ("npm ci", "Installs, with npm ci, 1 package: react@^19."),
        (
            "python3 -m pip install -r needs.txt rich",
            "Installs, with pip install, 2 packages: rich, flask==3.",
        ),
        ("uv add --index https://x.example a", "Installs from https://x.example, with uv add, 1 package: a."),
        ("npm install -g tsx", "Installs for your whole account, with npm install, 1 package: tsx."),
        ("uv sync", "Installs, with uv sync, what the project's own files list."),
        ("npm install --prefix web", "Installs, with npm install, 1 package: other@1."),
        ("npm --prefix web i", "Installs, with npm install, 1 package: other@1."),
        ("pnpm -C web install", "Installs, with pnpm install, 1 package: other@1."),
        ("yarn --cwd web install", "Installs, with yarn install, 1 package: other@1."),
        ("pnpm add -w zod", "Installs, with pnpm add, 1 package: zod."),
        ("npm -g i tsx", "Installs for your whole account, with npm install, 1 package: tsx."),
        ("npm ci -w web", f"Installs, with npm ci, what is listed in the package.json of web, {UNREAD}"),
        ("npm ci --prefix /opt", f"Installs, with npm ci, what is listed in /opt/package.json, {UNREAD}"),
        ("uv sync --project /opt", f"Installs, with uv sync, what is listed in the files of /opt, {UNREAD}"),
        ("pip install -r /opt/a.txt", f"Installs, with pip install, what is listed in /opt/a.txt, {UNREAD}"),
        (
            "pip install a -r https://x.example/r.txt",
            f"Installs, with pip install, 1 package: a, and what is listed in https://x.example/r.txt, {UNREAD}",
        ),
    ],
)
def test_an_install_names_its_packages(shown, files, command, summary):
    (files / "package.json").write_text("\ufeff" + json.dumps({"dependencies": {"react": "^19"}}))
    (files / "web").mkdir()
    (files / "web/package.json").write_text(json.dumps({"dependencies": {"other": "1"}}))
    (files / "needs.txt").write_bytes(b"\xef\xbb\xbf# web\r\nflask==3  # pinned\r\n\r\n")

    assert (shown(command)["summary"], shown(command)["warnings"]) == (summary, [])


def test_a_patch_is_a_diff_with_what_it_takes_away(shown, files):
    (files / "gone").write_text("only copy\n")
    (files / "taken").write_text("was here\n")
    parts = ["Update File: a\n@@ def f():\n x\n-y\n+z", "Delete File: gone", "Add File: taken\n+new"]

    preview = shown("\n*** ".join(["*** Begin Patch", *parts, "End Patch"]), "apply_patch")

    assert preview["summary"] == "Changes 3 files (+2 -3 lines)."
    assert preview["diff"] == [
        *("…a: changed", "…def f():", " x", "-y", "+z"),
        *("…gone: deleted", "-only copy"),
        *("…taken: added, over what it holds", "-was here", "+new"),
    ]
