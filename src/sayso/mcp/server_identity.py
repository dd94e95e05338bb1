"""A server's identity, from its command or its URL."""

import re
import shlex

from sayso.core import display, limits
from sayso.core.call import Server, checked_name, digest_of
from sayso.core.redaction import MASK, URL, masked_command, masked_url

_LAUNCHER = re.compile(
    r"npx|npm|pnpm|yarn|bunx?|deno|node|tsx|uvx?|pipx|py(thon[\d.]*)?|docker|podman|env|cmd|(ba)?sh"
)
_NOT_A_NAME = {
    "run",
    "exec",
    "dlx",
    "tool",
    "index",
    "main",
    "__main__",
    "cli",
    "dist",
    "build",
    "src",
    "bin",
    "c",
}
_DECORATION = re.compile(r"^(mcp[-_])?(server[-_])?|([-_]mcp)?([-_]server)?$")
_EXTENSION = re.compile(r"\.(py|[cm]?js|ts|exe|cmd|bat|sh)$")

_NOT_A_HOST_NAME = {"www", "api", "mcp", "app", "server", "co", "com", "localhost"}


def identify(command: list[str], directory: str, name: str | None) -> Server:
    label = f"{shlex.join(masked_command(command))} (in {directory})".replace(f"'{MASK}'", MASK)
    return Server(
        name=checked_name(name, "a server") if name is not None else _guess_name(command),
        fingerprint=digest_of([command, directory]),
        label=display.shortened(display.visible_line(label), 2000),
    )


def identify_remote(url: str, name: str | None, written: str | None = None) -> Server:
    """`written` is the URL before its variables were replaced, and is what people are shown."""
    label = masked_url(written or url)
    return Server(
        name=checked_name(name, "a server") if name is not None else _guess_remote_name(label),
        fingerprint=digest_of([url]),
        label=display.shortened(display.visible_line(label), 2000),
    )


def _guess_remote_name(masked: str) -> str:
    """`https://mcp.linear.app/mcp` is "linear", and `http://127.0.0.1:8000/shop/mcp` is "shop"."""
    found = re.match(URL, masked)
    assert found is not None
    labels = found["host"].lower().partition(":")[0].split(".")
    words = [*reversed(labels[:-1] or labels), *reversed(found["path"].split("/"))]
    likely = (word for word in words if re.fullmatch(r"(?!v\d|sse$)[A-Za-z][\w.-]*", word, re.ASCII))
    return next(filter(None, (_name_in(word) for word in likely if word not in _NOT_A_HOST_NAME)), "remote")


def _guess_name(command: list[str]) -> str:
    """`npx -y @modelcontextprotocol/server-filesystem /docs` is "filesystem"."""
    program = _name_in(command[0])
    if not _LAUNCHER.fullmatch(program):
        return program or "server"
    words = [
        word for word in masked_command(command)[1:] if not re.search(r"^-|(?<!=)=(?!=)|://|\s|\*", word)
    ]
    likely = [word for word in words if re.search("mcp|server", word.lower())]
    names = map(_name_in, [*likely[:1], *words] if program in ("docker", "podman") else words)
    return next((name for name in names if name and not _LAUNCHER.fullmatch(name)), program)


def _name_in(word: str) -> str:
    unversioned = re.sub(r"(?<=\w)(@|==|:)[\w.^~-]+$", "", word)
    for part in reversed(re.split(r"[/\\]", unversioned)):
        stem = _EXTENSION.sub("", part.lower().lstrip("@"))
        name = re.sub(r"[^\w.-]+", "-", _DECORATION.sub("", stem)).strip("-.")
        if name and name != "mcp" and name not in _NOT_A_NAME:
            return name[: limits.NAME_CHARS]
    return ""
