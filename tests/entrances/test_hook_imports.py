"""What a hook loads to pass a read, and the small stand-ins for what it leaves out."""

import hashlib
import json
import re
import shlex
import subprocess
import sys

import platformdirs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sayso.config.home import Home
from sayso.core import limits, local
from sayso.core.call import Call, Server, is_name
from sayso.core.hashing import sha256_hex
from sayso.entrances.hooks import texts
from tests.support.hooks import event_of
from tests.support.projects import git

HEAVY = {
    *("typing", "re", "enum", "pathlib", "json", "socket", "hashlib", "signal", "shlex", "urllib.parse"),
    *("platformdirs", "httptools", "encodings.idna", "subprocess", "threading", "sayso.core.protocol"),
}
# Some installers' scripts import `re`, and so do some environments' `.pth` files.
PROGRAM = """
import sys
class Witness:
    def find_spec(name, *_):
        print(name, file=sys.stderr)
sys.meta_path.insert(0, Witness)
from sayso.cli import main
main()
"""


def test_a_read_under_the_workspace_offer_imports_nothing_heavy(sayso, tmp_path):
    user, project, programs = (tmp_path.resolve() / name for name in ("user", "project", "programs"))
    for folder in (user / ".claude", project, programs):
        folder.mkdir(parents=True)
    git(project, "init", "-q")
    for name in ("bwrap", "socat"):  # The hook only looks for them.
        (programs / name).touch()
    hidden = {"denyRead": [str(sayso.home.path.resolve())]}
    sandbox = {"enabled": True, "network": {"deniedDomains": ["*"]}, "filesystem": hidden}
    settings = {"sandbox": sandbox, "permissions": {"allow": ["Edit(src/**)"]}}
    (user / ".claude/settings.json").write_text(json.dumps(settings))
    variables = {name: value for name, value in sayso.environment.items() if "CLAUDE" not in name}
    variables |= {"HOME": str(user), "PATH": f"{programs}:{variables['PATH']}"}

    def run(client, tool, arguments, **fields):
        done = subprocess.run(
            [sys.executable, "-c", PROGRAM, "hook", client, "--wait", "60", "--workspace"],
            input=json.dumps(event_of(client, project, tool, arguments, **fields)),
            env=variables,
            cwd=project,
            capture_output=True,
            text=True,
        )
        imported = set(done.stderr.split())
        assert "sayso.entrances.hooks.main" in imported
        return done.stdout, imported & HEAVY

    status = ("claude-code", "Bash", {"command": "git status | head"})
    run(*status)  # It makes the agent's key, and notes the repository.
    answer, heavy = run(*status)
    assert "probe.py" in answer and not heavy
    assert run("claude-code", "Read", {"file_path": "a"}) == ("{}\n", set())
    assert run("claude-code", "Grep", {"pattern": "a", "glob": "*.py"}) == ("{}\n", set())
    assert run(*status, hook_event_name="PostToolUse", tool_response={}) == ("{}\n", set())


@pytest.mark.parametrize("data", [None, "", "/data", "/data/", "data", " /data "])
@pytest.mark.parametrize("user", ["/home/me", "/home/me/", "/"])
def test_the_default_home_is_that_of_platformdirs(monkeypatch, user, data):
    monkeypatch.setenv("HOME", user)
    monkeypatch.delenv("XDG_DATA_HOME", raising=False)
    if data is not None:
        monkeypatch.setenv("XDG_DATA_HOME", data)
    assert Home.at(None).path == platformdirs.user_data_path("sayso", appauthor=False).absolute()


@given(st.text() | st.text("ab_.@+-'\" $é²\n"))
def test_texts_are_read_as_the_standard_library_reads_them(text):
    assert texts.quoted(text, "a") == shlex.join([text, "a"])
    assert texts.words_of(text) == set(re.findall(r"\w+", text))
    assert texts.start_of(text, "$@") == re.split("[$@]", text)[0]
    assert is_name(text) == bool(re.fullmatch(rf"\w[\w.@+-]{{0,{limits.NAME_CHARS - 1}}}", text))


@pytest.mark.parametrize("size", [0, 100, 100_000])
def test_digests_are_those_of_hashlib(size):
    assert sha256_hex(b"a" * size) == hashlib.sha256(b"a" * size).hexdigest()


def test_the_stand_ins_for_typing_make_the_same_values():
    call = Call("agent", Server("db", "db:sqlite:1", ""), "tool", None, {})
    assert (call.input, call._replace(tool="other").tool, call.server.engine) == (None, "other", "sqlite")
    assert local.Survey.__required_keys__ == {"sure", "maybe", "is_complete", "rules"}
    assert type(local.Survey(sure=[])) is dict
