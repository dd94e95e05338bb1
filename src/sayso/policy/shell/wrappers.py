"""What is known of programs that run other commands. A program in none of these tables may or may not."""

from typing import Literal, NamedTuple, TypeVar

_T = TypeVar("_T")


class Wrapper(NamedTuple):
    """Options are given as one text, with spaces between them."""

    valued: str = ""
    """The options that take a value, beside those below. Any other is taken for a flag, and doubted."""
    operands: int = 0
    """How many of its own come before the command."""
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


def _each(names: str, value: _T) -> dict[str, _T]:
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
    **_each("!, {, if, then, elif, else, while, until, do, coproc, noglob, nocorrect", Wrapper()),
    **_each("builtin, nohup, setsid, busybox, toybox, unbuffer, chronic, fakeroot, valgrind", Wrapper()),
    **_each("torsocks, tsocks, eatmydata, dbus-run-session, setpriv, prlimit, firejail, numactl", Wrapper()),
    **_each("pipenv run, pdm run, hatch run, rye run, bundle exec, yarn exec, rbenv exec", Wrapper()),
    **_each("pyenv exec, asdf exec, corepack, git bisect run, poetry run", Wrapper()),
    **_each("timeout, gtimeout", Wrapper("-k --kill-after -s --signal", operands=1)),
    **_each("env, genv", Wrapper("-u --unset -a --argv0 -P", start="-S --split-string", folder="-C --chdir")),
    **_each("cross-env, dotenv, dotenv run", Wrapper("-e -f -v")),
    "command": Wrapper(idle="-v -V"),
    "exec": Wrapper("-a"),
    "eval": Wrapper(rest="script"),
    "trap": Wrapper(rest="script", idle="-l -p"),
    **_each("nice, gnice", Wrapper("-n --adjustment")),
    **_each("time, gtime", Wrapper("-f --format -o --output")),
    "sudo": Wrapper(
        "-u --user -g --group -p --prompt -C --close-from -R --chroot -r --role -t --type -T --command-timeout -U",
        folder="-D --chdir",
        idle="-l --list -v --validate -K",
        opens_shell=True,
    ),
    **_each("doas, pkexec, run0", Wrapper("-u --user -C", opens_shell=True)),
    **_each("gosu, su-exec, chroot, direnv exec, repeat, faketime", Wrapper(operands=1)),
    "su": Wrapper(
        "-s --shell -g -G", rest="nothing", script="-c --command --session-command", opens_shell=True
    ),
    "runuser": Wrapper("-u --user -g -G -s --shell", script="-c --command"),
    "sg": Wrapper(operands=1, rest="script", script="-c"),
    **_each("stdbuf, gstdbuf", Wrapper("-i --input -o --output -e --error")),
    "flock": Wrapper("-w --wait --timeout -E --conflict-exit-code", operands=1, script="-c --command"),
    "watch": Wrapper("-n --interval -q --equexit", rest="script"),
    "ionice": Wrapper("-c --class -n --classdata", idle="-p --pid -P -u"),
    "chrt": Wrapper("-T -P -D", operands=1, idle="-p --pid"),
    "taskset": Wrapper(operands=1, idle="-p --pid"),
    "script": Wrapper("-E -o -T -O -I -B -m", operands=1, script="-c --command", opens_shell=True),
    **_each("strace, ltrace", Wrapper("-e -o -p -s -u -E -P")),
    **_each("unshare, nsenter", Wrapper("-t --target -S -G", opens_shell=True)),
    "systemd-run": Wrapper("-p --property -u --unit -E --setenv"),
    "caffeinate": Wrapper("-t -w"),
    "xvfb-run": Wrapper("-n -s --server-args -e -f"),
    **_each("proxychains, proxychains4", Wrapper("-f")),
    "sshpass": Wrapper("-p -f -d"),
    "ssh": Wrapper(_SSH, operands=1, rest="script", idle="-N -G -V", opens_shell=True),
    **_each(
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
    **_each("entr, watchexec", Wrapper("-e -w -i", rest="script")),
    **_each("uv run, uv tool run, uvx", Wrapper(_UV, folder="--directory")),
    "pipx run": Wrapper("--spec --python --index-url --pip-args"),
    **_each("conda run, mamba run, micromamba run", Wrapper("-n --name -p --prefix", folder="--cwd")),
    "pixi run": Wrapper("-e --environment --manifest-path"),
    **_each("npx, npm exec, npm x", Wrapper(_NPM, script="-c --call")),
    **_each("pnpm exec, pnpm dlx, pnpx, yarn dlx, bunx, bun x", Wrapper("-p --package")),
    "nix-shell": Wrapper(rest="nothing", script="--run --command"),
    **_each("docker exec, docker run, podman exec, podman run", Wrapper(_CONTAINER, operands=1)),
    **_each("docker compose exec, docker compose run", Wrapper(_CONTAINER, operands=1)),
    "kubectl exec": Wrapper("-c --container -n --namespace --context", operands=1),
    **_each("python, pypy, py", Wrapper("-W -X -c", start="-m", idle="-c")),
    "tar": Wrapper(rest="nothing", script="--to-command -I --use-compress-program"),
    "rsync": Wrapper(rest="nothing", script="-e --rsh --rsync-path"),
    "rg": Wrapper("-e --regexp", rest="nothing", script="--pre"),
    "sort": Wrapper(rest="nothing", script="--compress-program"),
    "git submodule foreach": Wrapper(rest="script"),
    "git rebase": Wrapper("--onto -s -X", rest="nothing", script="-x --exec"),
    "git difftool": Wrapper(rest="nothing", script="-x --extcmd"),
    "git filter-branch": Wrapper(
        rest="nothing",
        script="--setup --env-filter --tree-filter --index-filter --parent-filter --msg-filter --commit-filter",
    ),
    **_each(
        "git fetch, git pull, git clone, git ls-remote, git push, git archive",
        Wrapper(rest="nothing", script="--upload-pack --receive-pack --exec"),
    ),
}

SHELLS = frozenset({"sh", "bash", "zsh", "dash", "ash", "ksh", "mksh", "rbash", "fish", "csh", "tcsh"})

EXECUTING = {
    **_each("find, gfind", ("-exec", "-execdir", "-ok", "-okdir")),
    **_each("fd, fdfind", ("-x", "--exec", "-X", "--exec-batch")),
}
"""After one of these words a command follows, up to `;` or `+`."""

INTERPRETERS = frozenset(
    "python pypy py node nodejs bun deno tsx perl ruby php lua awk gawk mawk osascript pwsh powershell expect "  # noqa: SIM905
    "at batch crontab".split()
)
"""Their arguments and their input are code, in which any string may be a command."""

GLOBAL_OPTIONS = {
    "git": "-C -c --git-dir --work-tree --namespace --config-env --super-prefix --attr-source",
    "gh": "-R --repo",
    "npm": _NPM,
    "pnpm": "-C --dir -F --filter",
    "yarn": "--cwd",
    "uv": f"{_UV} --directory",
    "poetry": "-C --directory -P --project",
    "cargo": "-C --config --color -Z",
    **_each("docker, podman", "-c --context -H --host --config -l --log-level"),
    **_each(
        "kubectl, helm", "-n --namespace --context --kube-context --kubeconfig --cluster --user -s --server"
    ),
    **_each("terraform, tofu", ""),
    "aws": "--profile --region --output --endpoint-url",
}
"""Programs with subcommands, and those of the options before the subcommand that take a value."""

INERT = frozenset(
    "[ apt apt-get basename brew cargo cat cd chmod chown cmp comm cp curl cut df diff dirname docker du echo "  # noqa: SIM905
    "egrep false fgrep file gh git go grep head help jq kill kubectl ln ls man mkdir mv nl npm paste pgrep pip "
    "pkill printf ps readlink realpath rg rm rmdir sed sort stat tac tail tar tee test touch tr tree true type "
    "uniq uv wc wget whereis which".split()
)
"""Their arguments are no commands, but where a table above says so."""
