"""Which commands are reads, and what a real shell does with those."""

import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sayso.policy import shell
from tests.support.places import IN_PROJECT

READS = r"""
ls -la
cat a.txt | grep -n "rm -rf" | head -5
cd src && ls *.py; pwd
grep -r 'a > b; $(x)' .
git status --short && git diff --stat HEAD~1 && git log --oneline -5
git --no-pager show HEAD:a.txt
git branch -a
rg -n --glob '*.py' -A3 TODO src/*.py
find . -name '*.py' -not -path './.git/*' -type f
find . \( -name a -o -name b \) -print
sed -n '1,20p' a.txt
sort -rn a.txt | uniq -c
wc -l ~/notes/*.md
""".strip().split("\n")
NOT_READS = [
    *r"""
rm a.txt
ls > a.txt
ls 2>/dev/null
cat <<< x
cat $(rm a.txt)
cat "$(rm a.txt)"
cat `rm a.txt`
cat <(rm a.txt)
echo ${x:=1}
ls; rm a.txt
ls & rm a.txt
(rm a.txt)
PAGER=x git log
./ls
/tmp/cat a
l? a.txt
env rm a.txt
xargs rm
find . -delete
find . -exec rm {} +
find . "-del"ete
find . -fprint a.txt
find * -name x
find . -{delete,print}
sort -o a.txt b
sort -ro a.txt b
sort --out=a.txt b
sort --compress-program=sh b
uniq a.txt b.txt
sed -i s/a/b/ a.txt
sed -n '1w out' a.txt
sed -n 1p -i a.txt
rg --pre sh x
rg -z x
tree -o a.txt
date 010100002030
git diff --output=a.txt
git -c core.pager=sh log
git -C other status
cd other && git status
git grep -Osh x
git branch new
git tag v1
git stash
git push
ls *(e:'rm a.txt':)
ls =rm
ls # ; rm a.txt
cat 'a
""".strip().split("\n"),
    *(
        "",
        "ls\nrm a.txt",
        "find . -de\\\nlete",
        "ls\rrm a.txt",
        "ls\u00a0a",
        "echo " + "a" * 10_000,
        "(" * 5000,
    ),
]


@pytest.mark.parametrize("command", READS)
def test_a_plain_read_passes(command):
    assert shell.analyse(command, IN_PROJECT).is_read


@pytest.mark.parametrize("command", NOT_READS, ids=lambda command: command[:40])
def test_anything_else_is_held(command):
    assert not shell.analyse(command, IN_PROJECT).is_read


PIECES = [
    "echo",
    "cat",
    "sort",
    "find",
    "touch",
    "f",
    "-o",
    "-delete",
    *"\"'\\ \n\t;|&<>()$`{}*#=!~[]",
    "&&",
    " ",
    " ",
    " ",
]


@pytest.mark.slow
@settings(max_examples=1500)
@given(st.sampled_from(["echo ", "sort ", "find "]), st.lists(st.sampled_from(PIECES), max_size=7))
def test_what_passes_changes_nothing_in_a_real_shell(tmp_path_factory, start, pieces):
    if shell.analyse(command := start + "".join(pieces), IN_PROJECT).is_read and "~" not in command:
        folder = tmp_path_factory.mktemp("shell")
        for name in ("f", "-o", "-delete"):
            (folder / name).write_text("2\n1\n")
        subprocess.run(
            [shutil.which("bash"), "-c", command], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True
        )
        assert {file.name: file.read_text() for file in folder.iterdir()} == dict.fromkeys(
            ("f", "-o", "-delete"), "2\n1\n"
        )
