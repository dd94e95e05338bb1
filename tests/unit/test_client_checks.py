"""Which calls go beyond a client's plain prompt."""

import random
import subprocess

import pytest

from sayso.config.environment import Environment
from sayso.config.home import Home
from sayso.entrances.hooks import client_rules
from sayso.entrances.hooks.calls import ToolCall
from sayso.policy.client_checks import ClientChecks
from sayso.policy.shell import sed
from sayso.policy.shell.words import plain


def warnings(command, client="claude-code", cwd="/home/ada/shop"):
    context = {
        "kind": "shell",
        "cwd": cwd,
        "workspace": "/home/ada/shop",
        "user_home": "/home/ada",
        "paths": [],
    }
    return ClientChecks(client, "Bash", {"command": command}, context).warnings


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
        "sed -i '/foo/d' README.md",
        "sed -i '' -e '/tmp/d' -e '$a write more' README.md",
        "sed -i '' '/foo/d' README.md",
        "sed -E -i.bak 's|[^/]+/wer|../where|2g; 3,/end/{y/we/ew/;p}' README.md",
        'git commit -m "/api: fix"',
        'git commit -am "/tmp/a is gone" -m "Update src/.vscode"',
        "gh api /repos/a/b",
        "diff <(ls a) <(ls b)",
        'gh pr create --title "../a" --body "$TEXT"',
        "echo $PATH /etc ..",
        "grep -rn /etc/hosts src | cut -d / -f 2 | tr / _ | awk '/tmp/' | jq ..",
        "find src -path '/a/*' -name \"$NAME\"",
        "touch .gitignore .git/a",
        "cd src && source .venv/bin/activate && pytest > log",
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
        ("touch ../x", "outside"),
        ("echo a > /repos", "outside"),
        ("rmdir /repos", "outside"),
        ("ls -l /repos && make", "outside"),
        ("find -L /repos -delete", "outside"),
        ("grep -f /repos a", "outside"),
        ("sort -uo../a b", "outside"),
        ("sed -i /foo/d /repos", "outside"),
        ("curl -o ~/a example.com", "outside"),
        ("python /tmp/a.py", "outside"),
        ("git worktree add ../a", "outside"),
        ("git -C /repos commit", "outside"),
        ("cd .git && echo a > hooks/pre-commit", "may protect"),
        ("cd .idea && touch a", "may protect"),
        ("cat $FILE", "cannot tell"),
        ("rg --files /repos", "outside"),
        ("make; cd /repos", "outside"),
        ("cd '[id]' && cat ../../*", "outside"),
        ("git -C ../a log --oneline", "reach /home/ada/a, outside"),
        ("mkdir $PLACE", "cannot tell"),
        ("mkdir ~root/a", "cannot tell"),
        ("mkdir $(dirname $PWD)/a", "cannot tell"),
        ("xargs mkdir < list", "cannot tell"),
        ("rm *.log", "cannot tell"),
        ("cat .*/a", "cannot tell"),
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


@pytest.mark.parametrize(
    "arguments",
    [
        "-n '1w /tmp/x/outside.txt'",
        "-i 's/hi/ho/w /tmp/x/outside2.txt'",
        "-n '/a/ { p; W out\n}'",
        "-e p --expression='1r notes'",
        "-ne '$!R notes'",
        "'1e make'",
        "s/a/make/ge",
        "'s/[/]/g;s/w out/x/'",
        "'1a text\nw out'",
        "-i '' 'w out'",
        "-ie 'w out'",
        "p --expr 'w out'",
        "p a -e 'w out'",
        "-f script",
        "-i'../*' p",
        '"s/a/$B/"',
    ],
)
def test_a_sed_script_that_may_open_files_or_run_commands_says_so(arguments):
    assert any("sed" in each for each in warnings(f"sed {arguments} README.md"))


def test_a_delimiter_in_brackets_does_not_end_a_sed_pattern():
    assert sed.files([plain("s/[^/]*/were/"), plain("a")]) == [plain("a")]


def test_a_script_that_is_taken_for_plain_is_one_that_seds_sandbox_takes():
    if subprocess.run(["sed", "--sandbox", ""], input="", capture_output=True).returncode:
        pytest.skip("It needs GNU sed.")
    parts = [*"//[]\\\\;\n a^:wegp}{", "s/", "s/a/", "/p;", "y/", "w x", "[:alpha:]", "[.", "a\\", "b "]
    chance = random.Random(0)
    scripts = {"".join(chance.choices(parts, k=chance.randint(2, 9))) for _ in range(40_000)}
    taken = [each for each in scripts if {*each} & {*"we"} and sed.files([plain(each)]) is not None]

    assert len(taken) > 100
    for script in sorted(taken)[:: len(taken) // 100]:
        done = subprocess.run(["sed", "--sandbox", script], input="", capture_output=True, text=True)
        assert "sandbox" not in done.stderr, script


def test_cursor_is_left_to_protect_hidden_files():
    assert "may protect" in warnings("echo a > src/.npmrc", "cursor")[0]
    assert warnings("cat .gitignore", "cursor") == []


def test_a_folder_outside_counts_as_a_path_does():
    assert "outside" in warnings("npm test", cwd="/home/ada")[0]


@pytest.mark.parametrize(
    ("command", "may"),
    [
        ("mkdir near/a", True),
        ("mkdir far/a", False),
        ("mkdir far/../a", False),
        ("cat f*/b", False),
        ("cd hooks && mkdir a", False),
        ("uv run far/b x.py", True),
        ("uv pip install --python far/b pytest", True),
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

    assert (
        client_rules.may_allow(client_rules.checks_of("claude-code", call, call.context(environment))) == may
    )
