"""Finds the commands that install packages, and the packages that they name."""

import re
from typing import NamedTuple

from sayso.policy.shell import options, wrappers
from sayso.policy.shell.runs import Run
from sayso.policy.shell.words import UNKNOWN
from sayso.policy.shell.wrappers import each_of

_NODE = (
    "-w --workspace --prefix --registry --cache --loglevel --tag --omit --include -C --dir -F --filter --cwd"
)
_PYTHON = (
    "-r --requirement --requirements -c --constraint -i --index --index-url --extra-index-url --default-index "
    "-f --find-links -t --target --prefix --root --python -p --group -G --extra -E --optional --package --source "
    "--directory --project"
)
# Each with its options that take a value.
_INSTALLERS = {
    **each_of(
        "npm install, npm ci, npm update, pnpm install, pnpm add, pnpm update, yarn add, yarn install, "
        "yarn upgrade, yarn up, yarn global add, bun install, bun i, bun add, bun update",
        _NODE,
    ),
    **each_of(
        "pip install, pip download, pipx install, uv add, uv sync, uv lock, uv tool install, poetry add, "
        "poetry install, poetry update, pipenv install, pdm add, pdm install",
        _PYTHON,
    ),
    **each_of("conda install, mamba install, micromamba install", "-n --name -c --channel -p --prefix"),
    **each_of(
        "cargo add, cargo install, cargo fetch, cargo update", "-F --features -p --package --git --registry"
    ),
    **each_of("gem install, bundle install, bundle add, bundle update", "-v --version -s --source --group"),
    **each_of("go get, go mod download, go mod tidy, composer install, composer require", ""),
    **each_of("brew install, brew upgrade, apt install, apt-get install, dnf install, apk add", ""),
}
_FOLDERS = {
    "npm": "--prefix -C",
    "pnpm": "--prefix -C --dir",
    **each_of("yarn, bun", "--cwd"),
    "uv": "--project",
    "poetry": "-C -P --project",
}
# These fetch a package in order to run it. `npx` does so only when it is told to.
_FETCHERS = frozenset({"npx", "uvx", "uv tool run", "pipx run", "pnpm dlx", "yarn dlx"})
_SOURCES = (
    "--registry -i --index --index-url --extra-index-url --default-index -f --find-links --git --source"
)


class Install(NamedTuple):
    command: str
    packages: list[str]
    """As they are written. With none and no `lists`, it takes those of the project's own files."""
    lists: list[str]
    sources: list[str]
    is_global: bool
    folder: str = ""
    """Where its options tell it to work."""
    members: tuple[str, ...] = ()
    """The parts of a project with several packages that its options pick."""


def of(run: Run, as_written: Run | None = None) -> Install | None:
    """`as_written` is the alias that `run` spells out, which has the options before the subcommand."""
    texts = [word.text for word in run.canonical]
    if run.is_sure and "--offline" not in texts and (fetcher := wrappers.start_among(texts, _FETCHERS)):
        given = options.split(run.canonical[fetcher.count(" ") + 1 :], wrappers.WRAPPERS[fetcher].valued, 0)
        named = given.values("--package --from --spec --with" + " -p" * (fetcher == "npx"))
        packages = [word.text for word in (*named, *given.operands[:1])]
        is_fetched = fetcher != "npx" or given.has("-y --yes") or any("@" in each[1:] for each in packages)
        return (
            Install(fetcher, packages, [], [word.text for word in given.values(_SOURCES)], False)
            if is_fetched
            else None
        )
    name = "yarn" if texts == ["yarn"] else wrappers.start_among(texts, _INSTALLERS)
    if name is None or not run.is_sure or "--offline" in texts:
        return None
    program = name.split()[0]
    valued = _INSTALLERS.get(name, _NODE)
    if program == "pnpm":  # Its `-w` takes no value.
        valued = valued.removeprefix("-w --workspace ")
    valued += f" {_FOLDERS.get(program, '')}"
    found = options.split(run.canonical[name.count(" ") + 1 :], valued)
    written = (as_written or run).command
    every = options.split(written.words[1:], valued)
    # `Run.folders` has followed a `--directory` before the subcommand.
    folders = [*every.values(_FOLDERS.get(program, "")), *found.values("--directory")]
    is_moved = any(re.match(r"(?i)npm_config_(prefix|dir|workspace)", each) for each in written.assignments)
    return Install(
        name,
        [word.text for word in found.operands],
        [word.text for word in found.values("-r --requirement --requirements")],
        [word.text for word in every.values(_SOURCES)],
        every.has("-g --global --user --system") or "global" in name,
        UNKNOWN if is_moved else folders[-1].text if folders else "",
        tuple(word.text for word in every.values("-w --workspace -F --filter") if "--filter" in valued),
    )
