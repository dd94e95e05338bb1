"""Which commands are reads, and what a real shell does with those."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sayso.policy import shell
from tests.fuzz.shell import changes, fill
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
wc -l ~/notes/*.md $HOME/a
ls 2>/dev/null; ls >/dev/null 2>&1; ls &> /dev/null; echo no >&2
sort < a.txt
ls -l # with sizes
test -d src && echo yes || echo $?
[ ! -f a.txt ] || [ "$(wc -l < a.txt)" -gt 1 ]
if [ -d src ]; then ls src; elif ! ls f; then :; else pwd; fi
(cd src && ls) | wc -l; { ls; pwd; } 2>/dev/null
for f in a.txt f; do echo "== $f:"; sed -n 1p $f; done
for f in *; do [ -f "$f" ] && wc -l "$f"; head -1 $f; done
for f in src/*.py; do sed -n 1p "$f"; basename "$f"; done
d=src; ls $d/*.py "${d}/b.py"
LINE_COUNT=$(cat a.txt | wc -l) && echo "lines: $LINE_COUNT" $(date -u)
printf '%-8s %s\n' "$(pwd)" *; printf '--- %d%%\n' 5
grep -E "^a$|b$" a.txt
find . -type f | grep -v x | head -3 | xargs grep -l 1
find src -print0 | xargs -0 -r sed -n 1p
git ls-files | xargs wc -l
grep -rl 1 src | xargs -I{} ls -l {}
cut -c1 a.txt | xargs
find . -name '*.py' -exec grep -l 1 {} \; -exec sort {} +
sed -n '/a/,/b/p;3,4p' a.txt | sed -E -e 's/a(.)/\1/g'
awk -F: 'NR>1 {sum += $1} END {print sum}' a.txt
sleep 0; command -v git; base64 -d f; ps aux
git -C src log -1 && cd src && git status
git diff $(git merge-base HEAD HEAD)..HEAD --quiet
git rev-parse --abbrev-ref @{u} HEAD^{tree}
git branch --contains HEAD; git branch --list 'a*'; git tag -l 'v*' --sort=-version:refname
git worktree list --porcelain; git remote get-url origin; git symbolic-ref --short HEAD
git config --get user.name; git config user.name; git config --global --list
git stash list; git stash show -p; git reflog -5; git for-each-ref --format='%(refname)'
""".strip().split("\n")
READS += ["# Let's look\nls \\\n  -l\n\n# done", "for f in a b\ndo\n  echo $f\ndone"]
NOT_READS = [
    *r"""
rm a.txt
ls > a.txt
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
git -C ../other status
cd /srv && git status
git grep -Osh x
git branch new
git tag v1
git stash
git push
ls *(e:'rm a.txt':)
ls =rm
ls # ; rm a.txt
cat 'a
ls 2>a.txt
ls >/dev/null.txt
ls >&a.txt
ls <>a.txt
ls &>/dev/null rm a.txt
ls {x}>/dev/null
< a.txt
cat < /dev/tcp/localhost/9
d=/dev; cat < $d/tcp/localhost/9
cat < "$(echo a)"
if ls; then rm a.txt; fi
if ls; then :; else rm a.txt; fi
for f in a; do rm $f; done
for f in -delete; do find . $f; done
for f in *; do sort "$f"; done
for f in src/*; do sort $f; done
for f in $(ls); do cat $f; done
for p in rm; do $p a.txt; done
for path in .; do ls; done
for PATH in .; do ls; done
while true; do ls; done
PATH=.; ls
IFS=x; ls
HOME=.; git status
GIT_DIR=src; git status
GIT_CONFIG_COUNT=1; git status
https_proxy=x; ls
x+=a; ls
x='a -o b'; sort $x
x='*'; sort $x
x=-o; true || x=a; sort $x a.txt f
false && x=a; cat $x
x=a | cat $x
x=a; for f in b*; do sort $x a.txt; x=-o; done
x=a; echo $x[PATH=1]
x=a/b; cat "$x:h"
echo $TOKEN
echo $((x=1))
((x=1))
echo $[x=1]
sort $(echo -o) a.txt f
cat "$(echo a.txt)"
$(echo rm) a.txt
echo $(rm a.txt)
git diff $(git merge-base a 'b --output=x' 2>&1)
git diff $(git merge-base a b)--output=x
git branch $(git merge-base a b)
printf -v PATH .
printf -vPATH .
printf %n PATH
printf %d PATH=1
printf '%*s' PATH=1 a
printf "$(cat f)" a
printf *
test -v 'a[$(touch x)]'
test -t PATH=1
[ * ]
[ -n $(cat f) ]
[ "$(cat f)" 'a[$(touch x)]' ]
[[ 1 -eq 'a[$(touch x)]' ]]
command rm a.txt
command -p rm a.txt
find . | xargs rm
find . | xargs sort
find . | xargs rg x
find . | xargs -0 sort
find . -print0 | xargs -0 sed -n
find . -print0 | xargs -0 uniq
find . -print0 | xargs -0 git log
find . -printf x | xargs cat
find . 2>&1 | xargs cat
find . | sed s/a/b/ | xargs cat
find . | grep -o a | xargs cat
find . | xargs -a f cat
find . | xargs cat < f
find . | xargs -I{} cat {}/../..
grep -e -l a.txt | xargs cat
cat a.txt | xargs cat
find . -exec sh -c ls \;
find . -exec {} \;
find . -exec cat {} \; -delete
find . -exec sed -i p {} +
find . -execdir cat {} +
sed -ni p a.txt
sed --in p a.txt
sed 's/a/b/w out' a.txt
sed 's/a/b/e' a.txt
sed 'w out' -e p
sed -f f a.txt
awk '{print > "out"}' a.txt
awk '{print | "sh"}' a.txt
awk 'BEGIN {system("ls")}'
awk 'BEGIN {"ls" | getline}'
awk -f f a.txt
awk 1 /inet/tcp/0/localhost/9
jq -n 'import "a" as $a; $a'
base64 -o out a.txt
ps axe
hostname other
git branch --sort=refname new
git branch --list -D main
git branch --contains HEAD --del main
git branch -- --list
git tag --sort=refname v1
git config user.name me
git config user.name --get
git config user.*
git config --unset user.name
git symbolic-ref HEAD refs/heads/other
git symbolic-ref -d HEAD
git remote show origin
git remote add a b
git worktree add x
git reflog expire --all
git stash show --output=x
git stash drop
git log --format=%G?
git cat-file --textconv HEAD:a.txt
""".strip().split("\n"),
    *(
        "",
        "ls\nrm a.txt",
        "find . -de\\\nlete",
        'echo "$\\\n(rm a.txt)"',
        "# a \\\nrm a.txt",
        "# it's\necho '; rm a.txt; ' #'",
        "find ." + " | sort" * 1200 + " | xargs cat",
        "for a in " + "1 " * 2000 + "; do " + "x=;" * 1500 + " done",
        "( " * 100 + "ls" + " )" * 100,
        "x=ab; " + "x=$x$x; " * 40 + "echo $x",
        "for a in 1 2 3 4 5 6 7 8; do " * 9 + "ls" + "; done" * 9,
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


def test_the_reads_change_nothing_in_a_real_repository(tmp_path):
    fill(tmp_path)
    commit = "git init -q && git add src a.txt && git -c user.name=a -c user.email=a@b commit -qm first"
    subprocess.run(commit, shell=True, cwd=tmp_path, check=True)

    assert [command for command in READS if changes(command, tmp_path)] == []
    assert all(changes(command, tmp_path) for command in ("git branch new", "sort -o f a.txt"))


@pytest.mark.parametrize(
    ("command", "commands"),
    [
        ("pytest -q 2>&1 | tail -5; echo $?", ["pytest -q"]),
        ("# tests\ncd web; pytest \\\n  ~/a", ["cd web", "pytest '~/a'"]),
        ("if [ -d tests ]; then pytest; else make; fi", ["pytest", "make"]),
        ("find . | xargs pytest", ["xargs pytest"]),
        ("pytest && git -C web status", ["pytest", "git -C web status"]),
        ("pytest $X", None),
        ("pytest $HOME", None),
        ("pytest $(echo -x)", None),
        ("x=a; pytest $x", None),
        ("x=a; pytest", None),
        ("FOO=1 pytest", None),
        ("export FOO=1; pytest", None),
        ("pytest > file", None),
        ("pytest < file", None),
        ("echo $(pytest)", None),
        ("for f in *; do pytest $f; done", None),
    ],
)
def test_a_rule_gets_only_commands_that_run_as_written(command, commands):
    assert shell.analyse(command, IN_PROJECT).commands == commands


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
        fill(folder)
        assert not changes(command, folder)
