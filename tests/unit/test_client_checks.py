"""Which calls go beyond a client's plain prompt."""

import pytest

from sayso.config.environment import Environment
from sayso.config.home import Home
from sayso.integrations.hooks import lifting
from sayso.integrations.hooks.calls import ToolCall
from sayso.policy.client_checks import Reach


def warnings(command, client="claude-code", cwd="/home/ada/shop"):
    context = {
        "kind": "shell",
        "cwd": cwd,
        "workspace": "/home/ada/shop",
        "user_home": "/home/ada",
        "paths": [],
    }
    return Reach(client, "Bash", {"command": command}, context).warnings


@pytest.mark.parametrize(
    "command",
    [
        "npm test -- --bail 2>&1 >/dev/null",
        "/usr/bin/make -j4 > build.log",
        "mkdir -p a/../b /home/ada/shop/c ~/shop/d",
        "cd src && pytest tests/*.py",
        "cd /home/ada/shop && git add .gitignore .github/workflows",
        "git commit -m \"$(cat <<'EOF'\nMove a to /b\nEOF\n)\"",
        "rm -rf build",
        "cc -Isrc/include a.c",
        "curl https://example.com/a",
    ],
)
def test_a_command_that_stays_in_the_workspace_has_no_warning(command):
    assert warnings(command) == []


@pytest.mark.parametrize(
    ("command", "warning"),
    [
        ("mkdir ~/outside", "/home/ada/outside, outside the workspace"),
        ("mkdir ../shop2", "outside"),
        ("mkdir {a,../b}", "outside"),
        ("mkdir '..'/b", "outside"),
        ("mkdir $HOME/b", "outside"),
        ("cp -t/etc a", "outside"),
        ("cp -rt/etc a", "outside"),
        ("cp --target-directory=.. a", "outside"),
        ("npm test >> ../log", "outside"),
        ("npm test < /etc/hosts", "outside"),
        ("cd && npm test", "outside"),
        ("timeout 5 sh -c 'cd a; mkdir ../../b'", "outside"),
        ("touch .git/hooks/pre-commit", "protects"),
        ("echo a > src/.NPMRC", "protects"),
        ("mkdir $PLACE", "cannot tell"),
        ("mkdir ~root/a", "cannot tell"),
        ("mkdir $(dirname $PWD)/a", "cannot tell"),
        ("xargs mkdir < list", "cannot tell"),
        ("rm *.log", "cannot tell"),
        ("npm test .*/a", "cannot tell"),
        ("mkdir 'a", "cannot tell"),
        pytest.param(f"cd {'a' * 5000} && make{' b' * 5000}", "cannot tell", id="large"),
        (None, "cannot tell"),
        ("cd vendor && git commit", "git in another folder"),
        ("rm -r .", "the workspace itself"),
    ],
)
def test_a_command_that_the_client_would_check_says_so(command, warning):
    assert any(warning in each for each in warnings(command))
    assert warnings(command, "gemini") == []


def test_a_folder_outside_counts_as_a_path_does():
    assert "outside" in warnings("npm test", cwd="/home/ada")[0]


@pytest.mark.parametrize(
    ("command", "may"),
    [
        ("mkdir near/a", True),
        ("mkdir far/a", False),
        ("mkdir far/../a", False),
        ("cat f*/b", False),
        ("mkdir hooks/a", False),
    ],
)
def test_the_hook_follows_links(files, tmp_path, command, may):
    for name, target in (
        ("near", files / "src"),
        ("far", tmp_path / "other"),
        ("hooks", files / ".git/hooks"),
    ):
        target.mkdir(parents=True)
        (target / "b").touch()
        (files / name).symlink_to(target)
    environment = Environment(Home(tmp_path / "home"), None, None, None)
    call = ToolCall("Bash", {"command": command}, "shell", str(files), str(files))

    assert lifting.may_allow(lifting.reach_of("claude-code", call, environment)) == may
