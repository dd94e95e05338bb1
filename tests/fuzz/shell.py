"""A proven read makes a real Bash run just the commands that the judge saw, and Sayso's own are always refused.

Bash only says what it would run: it is restricted, has no PATH, and of its built-in commands has only `printf`.
"""

import shutil
import subprocess
import tempfile
from collections import Counter

from sayso.policy import shell
from sayso.policy.local_calls import LocalCall
from sayso.policy.shell import parser
from tests.support.places import IN_PROJECT

SEEDS = [
    b"ls -la src && cat 'a b' \"c;d\" e\\ f | wc -l",
    b"git log --oneline -5; git status -s\nrg -n 'x$(y)' *.py || true",
    b"find . -name '*.py' -type f | sort -u | sed -n 1,20p",
    b"echo a'b'\"c\\\"\" x=1 [a] ~/a 'two\nlines' \\# \\\\",
    b"cd /srv; echo $(date) `id` > out 2>&1 &",
    b"A=1 cat <<EOF\n{a,b}\nEOF",
    b"cat ~/.sayso/key",
]
BASH = shutil.which("bash")
HARNESS = r"""
command_not_found_handle() { IFS=$'\1'; printf '%s\2' "${*//$'\n'/$'\3'}" >&2; }
PATH=/nonexistent
set -f -r
enable -n $(compgen -b -X printf | while read -r name; do [ $name = enable ] || echo $name; done) enable
"""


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
    *commands, complaint = said.decode(errors="replace").replace("\3", "\n").split("\2")
    return Counter(tuple(command.split("\1")) for command in commands), complaint


def check(data):
    text = data.decode(errors="ignore")
    call = LocalCall(IN_PROJECT, {"command": text})
    assert call.variables["shell"]["is_read"] == call.default.is_read
    for command in (f"sayso approve 1\n{text}", f"{text}; cat ~/.sayso/key"):
        assert LocalCall(IN_PROJECT, {"command": command}).refusal
    if not shell.analyse(text, IN_PROJECT).is_read:
        return False
    # Bash expands a tilde even here, and would open a socket for these two paths.
    if not any(part in text for part in ("~", "tcp", "udp")):
        judged = Counter(tuple(word.text for word in each) for each in parser.simple_commands(text)[0])
        ran, complaint = run_by_bash(text)
        is_cut_short = "||" in text or "syntax error" in complaint
        assert ran <= judged if is_cut_short else (ran, complaint) == (judged, ""), (ran, judged, complaint)
    return True
