"""Where a proven read may run git, and which files it may open."""

import pytest

from sayso.policy import shell
from tests.support.places import IN_PROJECT

APP = IN_PROJECT["workspace"]


@pytest.mark.parametrize(
    ("command", "folders"),
    [
        ("git status; cd web && ls", []),
        (f"git -C {APP}/ status", []),
        ("git -C web -C ./src status", ["web/src"]),
        ("cd web && git status", ["web"]),
        ("cd web; cd src; git status", ["src", "web", "web/src"]),
        ("cd web && cd .. && git status", []),
        ("(cd web); git status", []),
        ("ls | cd web; git status", ["web"]),
        ("! cd web || git status", ["web"]),
        ("for d in a b; do git -C $d log; done", ["a", "b"]),
        ('echo "$(cd web && git log)"', ["web"]),
    ],
)
def test_git_reads_in_a_folder_unless_that_is_another_repository(command, folders):
    expected = tuple(f"{APP}/{folder}" for folder in folders)
    analysis = shell.analyse(command, IN_PROJECT)

    assert analysis.is_read
    assert analysis.git_folders == shell.git_folders(command, IN_PROJECT) == expected
    for folder in expected:
        assert not shell.analyse(command, {**IN_PROJECT, "repositories": [folder]}).is_read
        assert not shell.analyse(command, {**IN_PROJECT, "own_git": [*{APP, *expected} - {folder}]}).is_read
    assert shell.analyse(command, {**IN_PROJECT, "own_git": [APP, *expected]}).is_read


@pytest.mark.parametrize(
    "command",
    [
        "cd .. && git status",
        "cd && git status",
        "git -C link/.. status",
        "cd link && git -C .. status",
        "cd '~/app' && git -C ../.. status",
        "git -C w* status",
        "for d in *; do git -C $d status; done",
        "cd - && git status",
        "cd app other && git status",
        "g'i't -C web status",
        'git -"C" web status',
        "c''d web; git status",
    ],
)
def test_git_is_held_in_a_folder_that_the_hook_cannot_check(command):
    assert not shell.analyse(command, IN_PROJECT).is_read


def test_git_goes_by_where_an_earlier_command_left_the_shell():
    below, outside = ({**IN_PROJECT, "cwd": cwd} for cwd in (f"{APP}/web", "/srv"))

    assert shell.git_folders("git status", below) == (f"{APP}/web",)
    assert shell.analyse(f"cd {APP} && git status", outside).is_read
    assert not shell.analyse(f"cd {APP}; git status", outside).is_read


@pytest.mark.parametrize(
    "command",
    [
        "cat < ../NAME/key",
        "cat $HOME/NAME/key",
        "d=..; cat $d/NAME/key",
        "for d in src ..; do cat $d/NAME/key; done",
        'for f in ../.*/key; do cat "$f"; done',
        "cd ..; cat NAME/key",
        "cd /home && grep -fme/NAME/key x",
        "grep -iiiiiiiiiiiiiiiiiiiif../NAME/key x",
        "cat -- -a/../../NAME/key",
        "cat .?/NAME/key",
        "cat **/../NAME/key",
        "grep -r x ..",
        "grep x * ..",
        "find .. -name key | xargs cat",
        "find ~ -exec cat {} +",
        "git diff .. /tmp",
        "git -C src diff ../../NAME/key f",
        "cat list | wc --files0-from=-",
        "sha256sum -c list",
        'cat "$(cat list)"',
        "cat $UNKNOWN",
    ],
)
def test_a_read_that_may_lead_to_a_guarded_folder_is_found(command):
    assert not shell.analyse(command.replace("NAME", ".sayso"), IN_PROJECT).is_read
    assert shell.may_read(command.replace("NAME", ".ssh"), IN_PROJECT, ["/etc/keys", "/home/me/.ssh"])


@pytest.mark.parametrize(
    "command",
    ["ls ~", "cat ~/.sshd", "grep -r x .", "find . | xargs cat", 'echo "$(cat a)"', "(cd ..); cat .netrc"],
)
def test_other_reads_stay_clear_of_guarded_files(command):
    assert not shell.may_read(command, IN_PROJECT, ["/home/me/.ssh", "/home/me/.netrc"])
