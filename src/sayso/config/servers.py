"""The `servers` and `gateway` sections of config.yaml: what the service serves at /mcp/NAME."""

import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from sayso.config import yamlfile
from sayso.config.yamlfile import Seconds, Section
from sayso.core import jsontext, limits
from sayso.core.call import is_name


def _expandable(text: str) -> str:
    if "\0" in yamlfile.expand(text):
        raise ValueError("this cannot hold a NUL character")
    return text


def _name(name: str) -> str:
    if not is_name(name):
        raise ValueError("a server's name has only letters, digits and . _ @ + -")
    return name


Template = Annotated[
    str,
    BeforeValidator(lambda value: jsontext.dump(value).decode() if type(value) in (int, bool) else value),
    AfterValidator(_expandable),
]
"""Kept with its `${NAME}`s, so that it can be shown."""
ServerName = Annotated[str, AfterValidator(_name)]


class Composio(Section):
    key: Template = Field(repr=False)
    user: Template
    """The operator sets it, so that every node acts for the same connected accounts."""
    url: Template | None = None


class Served(Section):
    command: list[Template] | None = Field(None, min_length=1)
    env: dict[str, Template] = Field({}, repr=False)
    cwd: Template | None = None
    url: Template | None = Field(None, repr=False)
    headers: dict[str, Template] = Field({}, repr=False)
    composio: Composio | None = None
    database: Template | None = Field(None, repr=False)
    wait: float | None = Field(None, ge=0, le=limits.LONGEST_WAIT)

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> "Served":
        if [self.command, self.url, self.composio, self.database].count(None) != 3:
            raise ValueError("give either `command` or `url`, or `database`, or `composio`")
        if (self.headers and not self.url) or ((self.env or self.cwd) and not self.command):
            raise ValueError("`headers` go with `url`, and `env` and `cwd` with `command`")
        if self.url and not yamlfile.expand(self.url).lower().startswith(("http://", "https://")):
            raise ValueError("`url` must start with http:// or https://")
        return self

    @property
    def is_local(self) -> bool:
        return bool(self.command or self.database)

    def given(self) -> list[tuple[str, str]]:
        """All that the server is given, by the name of its variable or header."""
        named = [
            *self.env.items(),
            *self.headers.items(),
            ("key", self.composio.key if self.composio else ""),
        ]
        named += [("", text) for text in (*(self.command or ()), self.url or "")]
        named += [(name, f"${{{name}}}") for _, text in named for name in re.findall(r"\$\{(\w+)\}", text)]
        return [(name, yamlfile.expand(text)) for name, text in named]


class Gateway(Section):
    max_upstreams: int | None = Field(default=None, ge=1)
    """By default, there may be many more to remote servers than to local ones."""
    max_upstreams_per_key: int = Field(default=limits.UPSTREAMS_PER_KEY, ge=1)
    idle: Seconds = limits.UPSTREAM_IDLE
