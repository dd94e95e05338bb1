"""A rule that restricts commands sees through wrappers and spellings, and denies only what it surely binds."""

import json
import shutil
import subprocess
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sayso.cli import commands
from sayso.config import policy_file
from sayso.core import local
from sayso.core.call import Call, Server
from sayso.policy.judge import judge
from sayso.policy.pins import Pin
from sayso.policy.shell import protection
from tests.support.places import IN_PROJECT

NO_PUSH = [
    'only(shell.commands, ["git push"])',
    'shell.commands.exists(c, c.startsWith("git push"))',
    r'shell.commands.exists(c, c.matches(r"^git\s+(push|send-email)\b"))',
    'shell.commands.exists(c, c.contains("git push"))',
    'shell.commands.exists(c, c == "git push" || c.startsWith("git push "))',
    'args.command.startsWith("git push")',
]


@cache
def policy(deny=None, allow="true", then="deny"):
    rules = [{"name": "rest", "when": allow, "then": "allow"}]
    rules += [{"name": "restriction", "when": deny, "then": then}] * bool(deny)
    return policy_file.Loaded("policy.yaml", json.dumps({"rules": rules})).policy


def verdict(rules, command, **context):
    input = {local.CONTEXT: IN_PROJECT | context}
    server, definition = Server("claude-code", "", ""), local.definition("Bash", "shell")
    return judge(rules, Call("coder", server, "Bash", definition, {"command": command}, input), Pin(False))


def actions(rules, lines):
    return {line: str(verdict(rules, line).action) for line in lines}


def others(rules, lines, *expected):
    return {line: action for line, action in actions(rules, lines).items() if action not in expected}


def lines(text):
    return [line.replace("⏎", "\n") for line in text.strip().split("\n")]


# Each surely runs CMD.
WRAPPED = lines(r"""
CMD
timeout 60 CMD
timeout -s KILL --kill-after=5 1m CMD
env X=1 CMD
env -i -u HOME -- X=1 CMD
env - CMD
env -S 'CMD'
env -S'-i X=1 CMD'
/usr/bin/env CMD
X=1 Y="a b" CMD
nice CMD
nice -n 5 CMD
nice -5 CMD
nohup CMD &
time CMD
time -p CMD
time { CMD; }
! CMD
sudo CMD
sudo -Eu root X=1 CMD
doas -u root CMD
xargs CMD
ls | xargs -0 -n1 -P 4 CMD
xargs -I{} CMD {}
find . -name x -exec CMD {} \;
find . -exec ls {} + -execdir CMD ';'
command CMD
command -p CMD
builtin eval CMD
exec -a name CMD
eval CMD
eval 'ls; CMD'
stdbuf -oL -e 0 CMD
setsid -f CMD
flock /tmp/lock CMD
flock -w 5 /tmp/lock -c 'CMD'
watch -n 5 CMD
watch 'CMD'
ionice -c 3 CMD
chrt -f 10 CMD
taskset -c 0,1 CMD
script -qc 'CMD' /dev/null
script -q /dev/null CMD
su -c 'CMD'
su - me -c 'CMD'
sh -c 'CMD'
bash -lc "cd web && CMD"
bash --norc -o pipefail +x -c -- 'CMD'
zsh -c 'CMD'
busybox sh -c 'CMD'
parallel CMD ::: a b
uv run CMD
uv --directory web run --with x --frozen CMD
uvx --from x CMD
npx -y CMD
npx -c 'CMD'
npm exec -- CMD
poetry run CMD
python3.12 -u -m CMD
git submodule --quiet foreach --recursive CMD
git submodule foreach 'CMD'
git rebase -x 'CMD' main
git rebase main --exec='CMD'
git bisect run CMD
git -c alias.x='!CMD' x
git -c alias.y='!CMD' -c alias.x=y x
ssh -p 22 host CMD
docker exec -it box CMD
trap 'CMD' EXIT
ssh host <<< 'CMD'
tar xf a --to-command='CMD'
sudo env X=1 timeout 5 nice sh -c "nohup bash -c 'CMD'"
ls && make; CMD | tail -1
(CMD)
{ CMD; } > log 2>&1
for i in 1 2; do CMD; done
while true; do CMD; done
if make; then CMD; fi
case $x in a) CMD;; esac
f() { CMD; }; f
echo $(CMD)
echo "a $(CMD) b"
echo `CMD`
echo "${x:-`CMD`}"
echo `echo \`CMD\``
X=$(CMD)
export X="$(CMD)"
[[ -n $(CMD) ]]
cat <(CMD)
ls > >(CMD)
cat <<EOF⏎  $(CMD)⏎EOF
cat <<EOF⏎a `CMD`⏎EOF
cat <<EOF > a && CMD⏎text⏎EOF
echo 'CMD' | sh
echo CMD | sudo bash -s
printf 'ls\nCMD\n' | cat | bash
sh <<< 'CMD'
bash <<'EOF'⏎ls⏎CMD⏎EOF
cat <<EOF | sh⏎CMD⏎EOF
echo 'CMD' > x.sh && sh x.sh
C='CMD'; $C
eval "$(echo CMD)"
# a comment⏎CMD # another
CMD $REMOTE
CMD "$(git remote)" > "$LOG"
""")
SPELLINGS = lines(r"""
xargs git -C . push origin HEAD
/usr/bin/git push
./bin/GIT.exe push
git -C . push
git --no-pager push
git -c a=b --git-dir=.git --work-tree . push origin
git -c alias.p=push p
git -C "$DIR" push
"git" 'push'
g\it pu''sh
\git push
gi\⏎t \⏎ push
$'\x67it' push
git {push,origin}
git-push
/usr/lib/git-core/git-push origin
git   push
git >log push
git 2>&1 push
$(which git) push
"$PREFIX/bin/git" push
for c in pull push; do git $c; done
""")
UNSETTLED = lines(r"""
git $SUBCOMMAND
git "$(cat what)" origin
git pu${X}
git pus?
/usr/bin/gi? push
$GIT push
"$@"
git -C $(cat where) status
g() { git "$@"; }; g push
cat what | xargs git
git $(echo hsup | rev) origin HEAD
X=status; sh -c 'git $X push'
IFS=,; X=git,push; $X
sh -c "$X"
eval "$(ssh-agent)"
curl -s localhost/x | sh
bash < x.sh
bash <(cat x)
sudo -s
parallel < jobs
git --config-env=alias.x=X x
git config alias.p push && git p
alias p='git push'
GIT_EDITOR='git push' git commit
rtk git -C . push
tmux send-keys 'git -C . push' Enter
sudo --new-option value git -C . push
python3 -c 'import subprocess; subprocess.run(["git", "push"])'
node <<'EOF'⏎require("child_process").execSync("git  push")⏎EOF
make 'a
""")
INNOCENT = lines(r"""
git commit -m "$(cat <<'EOF'⏎Don't (ever) use `eval` or $(x)⏎⏎More.⏎EOF⏎)"
git commit -m "$MESSAGE"
git add "$FILE" && git status
git stash push -m x
git commit -m push
git log --oneline $BASE..HEAD > log.txt
git -C "$DIR" status
git pull --rebase
echo $PATH
echo "exit: $?"
export PATH="$HOME/bin:$PATH" && make
grep -E "foo|sayso" README.md
git commit -m "Explain sayso approve; sayso stop is denied"
cd sayso && make
mkdir -p sayso && pip install sayso
ruff check sayso tests
uv run --with sayso pytest tests/sayso
find . -name '*.py' | xargs grep -l sayso
cat > notes.md <<'EOF'⏎sayso approve 1⏎EOF
for f in *.py; do wc -l "$f"; done
mkdir -p $OUT
timeout 60 npm test 2>&1 | tail -5
command -v sayso
bash scripts/build.sh
tool update --set machine=$(hostname) "$FILE"
node -e "try{console.log(require.resolve('x'))}catch(e){process.exit(1)}"
source .venv/bin/activate && pytest
bash -c 'npm test'
python3 -c 'import sayso; print(sayso.__file__)'
[ -f a ] && echo yes
""")
MENTIONS = lines(r"""
git commit -m "Explain git push"
git commit -am 'git push is denied'
timeout 5 git commit --message="Explain git push"
git commit -m "$(cat <<'EOF'⏎git push⏎EOF⏎)"
bash -c 'git commit -m "Explain git push"'
gh pr create --title x --body 'Run git push'
grep -rn "git push" docs 2>/dev/null
echo git push > notes.txt
""")


@pytest.mark.parametrize("rule", NO_PUSH)
def test_a_deny_sees_through_wrappers_and_spellings(rule):
    assert (
        others(policy(rule), [*(each.replace("CMD", "git push") for each in WRAPPED), *SPELLINGS], "deny")
        == {}
    )


@pytest.mark.parametrize("rule", NO_PUSH)
def test_a_deny_that_only_might_apply_holds_the_call_for_a_person(rule):
    spelled = [each for each in UNSETTLED if "contains" not in rule or "git push" not in each]
    assert others(policy(rule), spelled, "ask") == {}
    held = verdict(policy(rule), "git $SUBCOMMAND")
    assert (held.needs_a_person, held.rules) == (True, ("restriction",))
    assert "Rule restriction might deny it" in held.reason


@pytest.mark.parametrize("rule", NO_PUSH)
def test_what_the_text_settles_is_left_alone(rule):
    assert others(policy(rule), INNOCENT, "allow") == {}
    assert others(policy(rule), MENTIONS, "allow", *["ask"] * ("contains" in rule)) == {}


def test_an_ask_sees_as_far_and_a_grant_can_stand_for_it():
    rules = policy(NO_PUSH[0], then="ask")
    assert others(rules, [*SPELLINGS, *UNSETTLED], "ask") == {}
    assert not verdict(rules, "git $SUBCOMMAND").needs_a_person


def test_with_no_restriction_nothing_is_held_for_being_unclear():
    assert others(policy(), [*UNSETTLED, *INNOCENT], "allow") == {}


def test_saysos_own_commands_are_denied_in_the_same_way():
    spellings = [
        "~/.local/bin/sayso",
        "SAYSO.exe stop",
        "s'ays'o stop",
        "uvx sayso@latest open",
        "python -msayso",
    ]
    assert (
        others(policy(), [*(each.replace("CMD", "sayso stop") for each in WRAPPED), *spellings], "deny") == {}
    )
    unsettled = ["rtk sayso stop", "$S approve 1", "sh -c '\"$@\"' _ sayso stop", "sayso 'stop\nX=sayso; $X"]
    assert others(policy(), unsettled, "ask", "deny") == {}
    assert verdict(policy(), "rtk sayso stop").needs_a_person
    assert verdict(policy(), "git commit -m 'Explain ~/.sayso and $SAYSO_HOME'").action == "ask"
    assert others(policy(), ['git commit -m "$SAYSO_TOKEN"', "grep ~/.sayso ~/.sayso/key"], "deny") == {}
    assert set(commands._COMMANDS) <= protection.SUBCOMMANDS


def test_seeing_through_never_widens_an_allow():
    hidden = ["sudo pytest", "LD_PRELOAD=x pytest", "./evil/pytest", "PYTEST", "pytest $(id)", "sh -c pytest"]
    for allow in ('only(shell.commands, ["pytest"])', 'shell.commands.all(c, c.startsWith("pytest"))'):
        assert others(policy(NO_PUSH[0], allow), hidden, "ask") == {}
        assert verdict(policy(NO_PUSH[0], allow), "pytest -q").action == "allow"


def test_an_allow_of_all_but_some_commands_sees_through_too():
    rules = policy(allow=f"!{NO_PUSH[1]}")
    assert actions(rules, ["make", "nice git push", "cat x | sh"]) == {
        "make": "allow",
        "nice git push": "ask",
        "cat x | sh": "ask",
    }


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (
            '!shell.is_read && !only(shell.commands, ["uv run", "git commit"])',
            {
                "uv run pytest": "allow",
                'git commit -m "$M"': "allow",
                "uv run x; rm $F": "deny",
                "sudo uv run x": "deny",
                "LD_PRELOAD=x uv run x": "deny",
                "git $X": "ask",
                "uv run x > ~/.bashrc": "ask",
            },
        ),
        (
            'shell.commands.exists(c, c.startsWith("git push") && c.contains("--force"))',
            {
                "git push origin": "allow",
                "git push $X": "ask",
                "git $X": "ask",
                "git pull $X": "allow",
                "git push $X --force": "deny",
            },
        ),
        (
            'shell.commands.exists(c, c.startsWith("git push") && !c.contains("--dry-run"))',
            {"nice git push --dry-run": "allow", "nice git push": "deny", "git push $X": "ask"},
        ),
        (
            'only(shell.commands, ["rm -rf", "git push --force", "npm publish", "make deploy"])',
            {
                "rm -fr a": "ask",
                "rm a --recursive -f": "ask",
                "rm -f a": "allow",
                "git rm -rf a": "allow",
                "git push origin main -f": "ask",
                "git push origin main": "allow",
                "npm --prefix web publish": "deny",
                "make -C web deploy": "ask",
                "make test": "allow",
            },
        ),
        (
            'shell.commands.exists(c, c.startsWith("git commit") && c.contains("WIP"))',
            {"git commit -m WIP": "deny", "git -C . commit -m WIP": "deny", "git commit -m done": "allow"},
        ),
        ('shell.commands.exists(c, c.contains("DROP TABLE"))', {"psql -c 'DROP TABLE t'": "deny"}),
        (
            '"git push" in shell.commands && !("npm test" in shell.commands)',
            {"npm test && git push": "allow", "nice git push": "deny"},
        ),
        ("!has(shell.commands)", {"echo $PATH": "deny", "make": "allow"}),
        ("args.missing > 1", {"make": "deny"}),
    ],
)
def test_other_ways_to_write_a_rule(rule, expected):
    assert actions(policy(rule), expected) == expected


def test_commands_that_sayso_is_not_shown_are_held():
    held = verdict(policy(NO_PUSH[0]), "ls", kind="script")
    assert (held.action, held.needs_a_person) == ("ask", True)


@pytest.mark.parametrize(
    "command",
    [
        "nice " * 5000 + "x",
        "$(" * 3000,
        "a|" * 50_000,
        "x " + "{a,b}" * 5000,
        "a && " * 5000 + "b",
        "eval " * 9000,
        "A0=xx; " + "; ".join(f"A{n + 1}=$A{n}$A{n}" for n in range(60)),
    ],
    ids=lambda command: command[:8],
)
def test_past_the_bounds_a_command_is_held(command):
    assert verdict(policy(NO_PUSH[0]), f"{command}; git $X").action == "ask"


PIECES = [
    *(
        "git push",
        "git push",
        "git",
        "push",
        "echo",
        "eval",
        "sh -c",
        "env",
        "xargs",
        "cat",
        "sh",
        "X=",
        "$X",
        "E",
    ),
    *("$(", "${X:-", "<<E", "<<'E'", "<<<", "\nE\n", "&&", "2>&1", "\\\n", " ", " ", " ", " ", " ", " "),
    *"\"'\\\n;|&<()$`{},#!",
]


@pytest.fixture(scope="module")
def pushes(tmp_path_factory):
    """Whether a real Bash pushes, with a git that only takes a note."""
    programs, folder = tmp_path_factory.mktemp("programs"), tmp_path_factory.mktemp("bash")
    (programs / "git").write_text(f'#!/bin/sh\n[ "$1" = push ] && echo > {folder}/pushed\n')
    (programs / "git").chmod(0o755)
    for name in ("sh", "env", "xargs", "cat", "echo"):
        (programs / name).symlink_to(shutil.which(name))

    def run(command):
        (folder / "pushed").unlink(missing_ok=True)
        bash = [shutil.which("bash"), "--norc", "-c", command]
        subprocess.run(bash, cwd=folder, env={"PATH": str(programs)}, input=b"", capture_output=True)
        return (folder / "pushed").exists()

    return run


@settings(max_examples=600)
@given(st.lists(st.sampled_from(PIECES), max_size=6), st.lists(st.sampled_from(PIECES), max_size=4))
def test_what_is_allowed_does_not_push_in_a_real_shell(pushes, before, after):
    command = "".join([*before, "git push", *after])
    assert verdict(policy(NO_PUSH[0]), command).action != "allow" or not pushes(command)


def starting(*starts):
    return policy(f"shell.commands.exists(c, {' || '.join(f'c.startsWith({each!r})' for each in starts)})")


def test_an_unlisted_option_does_not_hide_the_subcommand():
    rules = starting("kubectl delete", "npm publish", "aws s3 rm", "cargo publish", "npm ci -g", "git push")
    hidden = lines("""
kubectl --as admin delete pod x
kubectl -v 6 delete pod x
kubectl -v 6 -n a --as admin delete pod x
kubectl --as admin exec pod -- git push
npm --tag beta publish
npm -g ci
aws --cli-read-timeout 5 s3 rm x
aws --debug s3 --cli-read-timeout 5 rm x
cargo +nightly publish
""")
    assert others(rules, hidden, "ask", "deny") == {}
    innocent = ["kubectl -v 6 get pod delete", "npm --tag beta view publish", "git --no-pager stash push"]
    assert others(rules, innocent, "allow") == {}


def test_a_subcommand_or_a_sed_script_that_runs_commands_is_seen():
    running = lines("""
docker compose -f a.yml exec app git push
docker container exec c git push
docker-compose run app git push
docker run --entrypoint sh --rm image -c 'git push'
kubectl run x --image=y -- git push
kubectl debug pod -it --image=y -- git push
cargo watch -s "git push"
npm explore x -- git push
gh codespace ssh -- git push
gh alias set --shell p 'git push'
go run x git push
brew bundle exec git push
man -P 'git push' ls
sed -n '1e git push' f
sed 's/[/]/x/;e git push' f
sed "$SCRIPT" f
git grep -O'git push' x
sed -e p -e '/a/{s/a/b/;egit push⏎}' f
sed 's|.*|git push|ge' f
""")
    assert others(starting("git push"), running, "ask", "deny") == {}
    innocent = lines(r"""
gh pr create --body "then git push"
gh issue comment 1 -b "git push"
git commit -m "git push"
sed -i 's/git push/see here/g; /e/d; $a the end' file
sed -n "${n}p" one.e
sed -i "s/a/$X/" $FILE
docker rm x
docker compose rm
npm install curl
go test ./...
""")
    assert others(starting("git push", "rm ", "curl"), innocent, "allow") == {}


@pytest.mark.parametrize(
    ("start", "command", "expected"),
    [
        ("npm install", "npm i x", "deny"),
        ("npm install", "npm --prefix web add x", "deny"),
        ("npm install", "npm init", "allow"),
        ("npm i ", "npm install x", "ask"),
        ("docker rm", "docker container rm x", "deny"),
        ("docker container rm", "docker rm x", "ask"),
        ("docker compose down", "docker-compose down", "deny"),
        ("docker compose down", "docker-compose -f a.yml down", "ask"),
        ("docker-compose down", "docker compose down", "ask"),
        ("pip install", "uv pip install x", "deny"),
        ("git push", "git subtree push", "deny"),
        ("git push", "git for-each-repo --config=all.repos push", "deny"),
        ("git push", "git subtree -P lib push origin main", "deny"),
        ("git push", "git subtree pull", "allow"),
        ("rm -rf", "rm --rec --force x", "ask"),
        ("git reset --hard", "git reset --har", "ask"),
        ("git reset --hard", "git reset --help", "allow"),
        ("git push --force-with-lease", "git push --force", "allow"),
    ],
)
def test_aliases_and_shortened_options(start, command, expected):
    assert verdict(starting(start), command).action == expected


def test_a_restriction_binds_a_read_that_it_names():
    reads = ["git log", "git --no-pager log -1", "ls && cat a | wc", "nice cat a", "make; git log"]
    for rules in (
        starting("git log", "cat"),
        policy('only(shell.commands, ["git log", "cat"])'),
        policy(r'shell.commands.exists(c, c.matches(r"^(git log|cat)\b"))'),
    ):
        assert others(rules, reads, "deny") == {}
        assert others(rules, ["git status", "ls cat", "grep 'git log' a"], "allow") == {}
    assert verdict(starting("git "), "git status").action == "allow"


@pytest.mark.parametrize(
    "rule",
    [
        '!shell.is_read && !only(shell.commands, ["make", "git commit"])',
        'shell.commands.exists(c, !c.startsWith("make"))',
        'shell.commands.exists(c, c.startsWith("git ") && !c.startsWith("git commit"))',
        'shell.commands.exists(c, c.contains("rm"))',
    ],
)
def test_a_restriction_ignores_the_reads_that_it_does_not_name(rule):
    assert others(policy(rule), ["git log", "cat form.py", "git status && make"], "allow") == {}
