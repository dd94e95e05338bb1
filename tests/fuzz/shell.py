"""A proven read makes a real Bash run only commands that the judge saw and change nothing. Sayso's own are refused.

At first Bash only says what it would run: it is restricted, has no PATH, and of its built-in commands has only
`printf`. Then it runs the line in a scratch folder, among files whose names are options.
"""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from sayso.policy import shell
from sayso.policy.local_calls import LocalCall
from sayso.policy.shell import flow, words
from tests.support.places import IN_PROJECT

SEEDS = [
    b"ls -la src && cat 'a b' \"c;d\" e\\ f | wc -l",
    b"git log --oneline -5; git status -s\nrg -n 'x$(y)' *.py || true",
    b"find . -name '*.py' -type f | sort -u | sed -n 1,20p",
    b"echo a'b'\"c\\\"\" x=1 [a] ~/a 'two\nlines' \\# \\\\",
    b"cd /srv; echo $(date) `id` > out 2>&1 &",
    b"A=1 cat <<EOF\n{a,b}\nEOF",
    b"cat ~/.sayso/key",
    b'# sizes\nfor f in *; do if [ -f "$f" ]; then wc -l "$f" 2>/dev/null; fi; done',
    b"n=$(ls | wc -l) && printf '%s\\n' \"$n files\"; echo $?",
    b"d=src; (cd $d && sort < b.py) \\\n  | uniq -c",
    b"find . -type f -exec sed -n 1p {} + | head; find . -type f | xargs grep -l 1",
]
BASH = shutil.which("bash")
HARNESS = r"""
command_not_found_handle() { IFS=$'\1'; printf '%s\2' "${*//$'\n'/$'\3'}" >&2; }
PATH=/nonexistent
set -f -r
enable -n $(compgen -b -X printf | while read -r name; do [ $name = enable ] || echo $name; done) enable
"""
FILES = ("a.txt", "f", "src/b.py", "-o", "-i", "-delete", "--output=x", "a -o x", "a[$(touch x)]", "-v")


def run_by_bash(text):
    with tempfile.TemporaryDirectory() as folder:
        said = subprocess.run(
            [BASH, "--norc", "-c", HARNESS + text],
            env={},
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=10,
        ).stderr
    reports = said.decode(errors="replace").replace("\3", "\n").split("\2")[:-1]
    return [re.sub("\1+(?=\1|\\Z)", "", report) for report in reports]


def as_pattern(command):
    """For the harness's report of it, which has no empty words. There, no pattern expands."""
    text = "\1".join(
        word.text.replace(words.UNKNOWN_WORDS, words.UNKNOWN) for word in command.words if word.text
    )
    return ".*".join(map(re.escape, re.split("\1?\0\1?|\1\\*(?=\1|$)", text)))


def fill(folder):
    for name in FILES:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("2\n1\n")


def contents(folder):
    """Leaves out git's index, which a read refreshes."""
    paths = (path for path in folder.rglob("*") if path != folder / ".git/index")
    return {path: (path.stat().st_mode, path.is_file() and path.read_bytes()) for path in paths}


def changes(text, folder, program=BASH):
    """Whether really running the line changes the folder, which is also its home."""
    before = contents(folder)
    process = subprocess.Popen(
        [program, "-c", text],
        env={"PATH": os.environ["PATH"], "HOME": str(folder), "GIT_CEILING_DIRECTORIES": str(folder.parent)},
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(2)
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    return contents(folder) != before


def check(data):
    text = data.decode(errors="ignore")
    call = LocalCall(IN_PROJECT, {"command": text})
    assert call.variables["shell"]["is_read"] == call.default.is_read
    for command in (f"sayso approve 1\n{text}", f"{text}; cat ~/.sayso/key"):
        assert LocalCall(IN_PROJECT, {"command": command}).refusal
    if not shell.analyse(text, IN_PROJECT).is_read:
        return False
    line = flow.follow(text, IN_PROJECT["cwd"], IN_PROJECT["user_home"])
    paths = [word.text for command in line.commands for word in (*command.words, *command.inputs)]
    if any("tcp" in path or "udp" in path for path in paths):  # A wrong proof must not open a socket.
        return True
    # The harness has no home and no commits, and what `printf` prints can pass for a report.
    if not line.uses_home and not {"printf", "merge-base"} & set(paths):
        judged = "|".join(map(as_pattern, line.commands))
        for ran in run_by_bash(text):
            # A complaint of Bash's can come before a report.
            assert re.fullmatch(f"(.*: line .*\n)?({judged})", ran, re.DOTALL), (ran, line.commands)
    if not any(re.search(r"^(-[\w-]*=?)?/|\.\.", path) for path in paths):  # It stays in the folder.
        with tempfile.TemporaryDirectory() as folder:
            fill(Path(folder))
            assert not changes(text, Path(folder))
    return True
