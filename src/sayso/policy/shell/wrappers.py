"""What is known of programs that run other commands. A program in none of these tables may or may not."""

from collections.abc import Container, Sequence
from typing import Literal, NamedTuple, TypeVar

_T = TypeVar("_T")


class Wrapper(NamedTuple):
    """Options are given as one text, with spaces between them."""

    valued: str = ""
    """The options that take a value, besides those below. Any other is tried with and without a value."""
    operands: int = 0
    """How many operands of its own come before the command."""
    rest: Literal["command", "script", "nothing"] = "command"
    """What its other operands are. A script is joined by spaces, and given to a shell."""
    script: str = ""
    """The options whose value is a script."""
    start: str = ""
    """The options whose value starts the command."""
    folder: str = ""
    """The options whose value is where the command runs."""
    idle: str = ""
    """The options with which it runs nothing."""
    opens_shell: bool = False
    """With no command, it starts a shell that reads its input."""
    appends: bool = False
    """It gives the command more arguments, which the line does not show."""
    placeholder: str = ""
    """The options whose value stands for such an argument."""


def each_of(names: str, value: _T) -> dict[str, _T]:
    return dict.fromkeys((name.strip() for name in names.split(",")), value)


_UV = (
    "--with -w --with-editable --with-requirements --from --python -p --project --package --extra --group "
    "--no-group --only-group --env-file --index --index-url -i --default-index --config-file --cache-dir --color"
)
_NPM = "-p --package -w --workspace --prefix --registry --cache --loglevel --userconfig"
_SSH = "-b -c -D -E -e -F -I -i -J -L -l -m -O -o -p -R -S -W -w"
_CONTAINER = (
    "-e --env --env-file -u --user -w --workdir -v --volume --mount -p --publish --name --network --platform "
    "-l --label -m --memory --cpus"
)

WRAPPERS: dict[str, Wrapper] = {
    # The grammar takes a keyword for a program after `time` and `coproc`.
    **each_of("!, {, if, then, elif, else, while, until, do, coproc, noglob, nocorrect", Wrapper()),
    **each_of("builtin, nohup, setsid, busybox, toybox, unbuffer, chronic, fakeroot, valgrind", Wrapper()),
    **each_of(
        "torsocks, tsocks, eatmydata, dbus-run-session, setpriv, prlimit, firejail, numactl", Wrapper()
    ),
    **each_of("pipenv run, pdm run, hatch run, rye run, bundle exec, yarn exec, rbenv exec", Wrapper()),
    **each_of("pyenv exec, asdf exec, corepack, git bisect run, poetry run", Wrapper()),
    **each_of("timeout, gtimeout", Wrapper("-k --kill-after -s --signal", operands=1)),
    **each_of(
        "env, genv", Wrapper("-u --unset -a --argv0 -P", start="-S --split-string", folder="-C --chdir")
    ),
    **each_of("cross-env, dotenv, dotenv run", Wrapper("-e -f -v")),
    "command": Wrapper(idle="-v -V"),
    "exec": Wrapper("-a"),
    "eval": Wrapper(rest="script"),
    "trap": Wrapper(rest="script", idle="-l -p"),
    **each_of("nice, gnice", Wrapper("-n --adjustment")),
    **each_of("time, gtime", Wrapper("-f --format -o --output")),
    "sudo": Wrapper(
        "-u --user -g --group -p --prompt -C --close-from -R --chroot -r --role -t --type -T --command-timeout -U",
        folder="-D --chdir",
        idle="-l --list -v --validate -K",
        opens_shell=True,
    ),
    **each_of("doas, pkexec, run0", Wrapper("-u --user -C", opens_shell=True)),
    **each_of("gosu, su-exec, chroot, direnv exec, repeat, faketime", Wrapper(operands=1)),
    "su": Wrapper(
        "-s --shell -g -G", rest="nothing", script="-c --command --session-command", opens_shell=True
    ),
    "runuser": Wrapper("-u --user -g -G -s --shell", script="-c --command"),
    "sg": Wrapper(operands=1, rest="script", script="-c"),
    **each_of("stdbuf, gstdbuf", Wrapper("-i --input -o --output -e --error")),
    "flock": Wrapper("-w --wait --timeout -E --conflict-exit-code", operands=1, script="-c --command"),
    "watch": Wrapper("-n --interval -q --equexit", rest="script"),
    "ionice": Wrapper("-c --class -n --classdata", idle="-p --pid -P -u"),
    "chrt": Wrapper("-T -P -D", operands=1, idle="-p --pid"),
    "taskset": Wrapper(operands=1, idle="-p --pid"),
    "script": Wrapper("-E -o -T -O -I -B -m", operands=1, script="-c --command", opens_shell=True),
    **each_of("strace, ltrace", Wrapper("-e -o -p -s -u -E -P")),
    **each_of("unshare, nsenter", Wrapper("-t --target -S -G", opens_shell=True)),
    "systemd-run": Wrapper("-p --property -u --unit -E --setenv"),
    "caffeinate": Wrapper("-t -w"),
    "xvfb-run": Wrapper("-n -s --server-args -e -f"),
    **each_of("proxychains, proxychains4", Wrapper("-f")),
    "sshpass": Wrapper("-p -f -d"),
    "ssh": Wrapper(_SSH, operands=1, rest="script", idle="-N -G -V", opens_shell=True),
    **each_of(
        "xargs, gxargs",
        Wrapper(
            "-a --arg-file -d --delimiter -E -L -n --max-args -P --max-procs -s --max-chars",
            appends=True,
            placeholder="-I -J",
        ),
    ),
    "parallel": Wrapper(
        "-j --jobs -P -n -N -L -S --sshlogin -a --arg-file -d --colsep --joblog --halt --timeout --delay",
        rest="script",
        appends=True,
        placeholder="-I",
    ),
    **each_of("entr, watchexec", Wrapper("-e -w -i", rest="script")),
    **each_of("uv run, uv tool run, uvx", Wrapper(_UV, folder="--directory")),
    "pipx run": Wrapper("--spec --python --index-url --pip-args"),
    **each_of("conda run, mamba run, micromamba run", Wrapper("-n --name -p --prefix", folder="--cwd")),
    "pixi run": Wrapper("-e --environment --manifest-path"),
    **each_of("npx, npm exec, npm x", Wrapper(_NPM, script="-c --call")),
    **each_of("pnpm exec, pnpm dlx, pnpx, yarn dlx, bunx, bun x", Wrapper("-p --package")),
    "nix-shell": Wrapper(rest="nothing", script="--run --command"),
    **each_of(
        "docker exec, docker run, podman exec, podman run, docker compose exec, docker compose run",
        Wrapper(_CONTAINER, operands=1, start="--entrypoint"),
    ),
    "kubectl exec": Wrapper("-c --container -n --namespace --context", operands=1),
    **each_of("python, pypy, py", Wrapper("-W -X -c", start="-m", idle="-c")),
    "tar": Wrapper(rest="nothing", script="--to-command -I --use-compress-program"),
    "rsync": Wrapper(rest="nothing", script="-e --rsh --rsync-path"),
    "rg": Wrapper("-e --regexp", rest="nothing", script="--pre"),
    "sort": Wrapper(rest="nothing", script="--compress-program"),
    "man": Wrapper(rest="nothing", script="-P --pager"),
    "git submodule foreach": Wrapper(rest="script"),
    "git rebase": Wrapper("--onto -s -X", rest="nothing", script="-x --exec"),
    "git grep": Wrapper("-e", rest="nothing", script="-O --open-files-in-pager"),
    "git difftool": Wrapper(rest="nothing", script="-x --extcmd"),
    "git filter-branch": Wrapper(
        rest="nothing",
        script="--setup --env-filter --tree-filter --index-filter --parent-filter --msg-filter --commit-filter",
    ),
    **each_of(
        "git fetch, git pull, git clone, git ls-remote, git push, git archive",
        Wrapper(rest="nothing", script="--upload-pack --receive-pack --exec"),
    ),
}

SHELLS = frozenset({"sh", "bash", "zsh", "dash", "ash", "ksh", "mksh", "rbash", "fish", "csh", "tcsh"})

EXECUTING = {
    **each_of("find, gfind", ("-exec", "-execdir", "-ok", "-okdir")),
    **each_of("fd, fdfind", ("-x", "--exec", "-X", "--exec-batch")),
}
"""After one of these words a command follows, up to `;` or `+`."""

INTERPRETERS = frozenset(
    "python pypy py node nodejs bun deno tsx perl ruby php lua awk gawk mawk osascript pwsh powershell expect "  # noqa: SIM905
    "at batch crontab".split()
)
"""Their arguments and their input are code, in which any string may be a command."""

GLOBAL_OPTIONS = {
    "git": "-C -c --git-dir --work-tree --namespace --config-env --super-prefix --attr-source",
    "git submodule": "",
    "git for-each-repo": "--config",
    "git subtree": "-P --prefix -m --message -b --branch --onto --annotate",
    "gh": "-R --repo",
    "go": "-C",
    "brew": "",
    "npm": _NPM,
    "pnpm": "-C --dir -F --filter",
    "yarn": "--cwd",
    "uv": f"{_UV} --directory",
    "poetry": "-C --directory -P --project",
    "cargo": "-C --config --color -Z",
    **each_of("docker, podman", "-c --context -H --host --config -l --log-level"),
    **each_of(
        "kubectl, helm", "-n --namespace --context --kube-context --kubeconfig --cluster --user -s --server"
    ),
    **each_of("terraform, tofu", ""),
    "aws": "--profile --region --output --endpoint-url",
}
"""Programs with subcommands, and those of the options before the subcommand that take a value."""

ALIASES = {
    **each_of("npm i, npm in, npm ins, npm inst, npm insta, npm instal, npm isntall, npm add", "npm install"),
    **each_of("npm un, npm unlink, npm remove, npm rm, npm r", "npm uninstall"),
    **each_of("npm pu, npm pub, npm publ, npm publi, npm publis", "npm publish"),
    "npm run-script": "npm run",
    "pnpm i": "pnpm install",
    "uv pip": "pip",
    "docker-compose": "docker compose",
    "docker container": "docker",
    **each_of("docker container ls, docker container list", "docker ps"),
    "docker container remove": "docker rm",
    **each_of("docker image rm, docker image remove", "docker rmi"),
    **{f"docker image {name}": f"docker {name}" for name in ("build", "pull", "push", "tag")},
    **each_of("helm del, helm delete, helm un", "helm uninstall"),
    "git stage": "git add",
    "git for-each-repo": "git",
    **each_of("git subtree push, git send-pack", "git push"),
}
"""Starts of commands, and the usual way to write each."""

_INERT_SUBCOMMANDS = {
    "brew": "info install list search uninstall upgrade",
    "cargo": "add build check clippy doc fmt install new remove search tree update",
    "docker": "build cp image images inspect kill logs network ps pull push rm rmi start stop tag volume",
    "docker compose": "build cp down kill logs ps pull push restart rm start stop up",
    "gh": "api gist issue label pr project release repo run search secret variable workflow",
    "go": "doc get list mod",
    "kubectl": "apply config cp delete describe get logs rollout scale",
    "npm": "audit ci info install ls outdated publish search uninstall update view",
    "uv": "add init lock remove sync tree venv",
}
INERT = frozenset(
    "[ apt apt-get basename cat cd chmod chown cmp comm cp curl cut df diff dirname du echo egrep false fgrep "  # noqa: SIM905
    "file git grep head help jq kill ln ls man mkdir mv nl paste pgrep pip pkill printf ps readlink realpath rg "
    "rm rmdir sed sort stat tac tail tar tee test touch tr tree true type uniq wc wget whereis which".split()
) | {f"{program} {name}" for program, names in _INERT_SUBCOMMANDS.items() for name in names.split()}
"""Programs that do not run their arguments, except where a table above says so, and in a `sed` script."""


def start_among(texts: Sequence[str], table: Container[str]) -> str | None:
    """The longest start of a command that is in one of these tables."""
    return next((name for count in (3, 2, 1) if (name := " ".join(texts[:count])) in table), None)


def unaliased(texts: Sequence[str]) -> list[str]:
    name = start_among(texts, ALIASES)
    return [*ALIASES[name].split(), *texts[name.count(" ") + 1 :]] if name else list(texts)
