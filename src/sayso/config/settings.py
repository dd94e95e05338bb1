"""config.yaml: how the service itself behaves."""

import re
import time
from typing import Any, Literal

from pydantic import Field, field_validator, model_validator

from sayso.config import yamlfile
from sayso.config.audit import Audit
from sayso.config.channels import Channel, ChannelName
from sayso.config.home import Home
from sayso.config.servers import Gateway, Served, ServerName
from sayso.config.sign_in import SignIn
from sayso.core.errors import InvalidInput

# File times are coarse, so a file that changed this recently may change again under the same stamp.
_SETTLING_SECONDS = 2

_ADDRESS = re.compile(
    r"https?://([\w.-]+|\[[0-9a-f:]+\])(:\d{1,5})?([/?][\w.~:/?@!$&'()*+,;=%-]*)?", re.ASCII
)


class Webhooks(yamlfile.Section):
    secret: yamlfile.Expanded = Field(repr=False)
    allow: list[str]
    """The addresses under which an agent's `webhook_url` must lie."""

    @field_validator("secret")
    @classmethod
    def _is_a_key(cls, secret: str) -> str:
        if not re.fullmatch(r"whsec_([A-Za-z0-9+/]{4}){8,22}([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?", secret):
            raise ValueError("write whsec_ and then the output of `openssl rand -base64 32`")
        return secret

    @field_validator("allow")
    @classmethod
    def _are_addresses(cls, allow: list[str]) -> list[str]:
        if not all(_ADDRESS.fullmatch(address) for address in allow):
            raise ValueError("write whole addresses, such as https://hooks.example.com/sayso")
        return allow

    def allows(self, url: str) -> bool:
        """Only plain addresses, on which every parser agrees about the host."""
        if not _ADDRESS.fullmatch(url) or re.search(r"/\.\.?(/|\?|$)|%2[ef]|%5c", url, re.IGNORECASE):
            return False
        return any(re.match(re.escape(address.rstrip("/")) + r"($|[/?])", url) for address in self.allow)


class Settings(yamlfile.Section):
    version: Literal[1] = 1
    open_browser: bool = True
    public_url: yamlfile.Expanded | None = None
    rate_limit: int | None = Field(default=None, ge=1)
    """Requests a second, for each key or token."""
    webhooks: Webhooks | None = None
    servers: dict[ServerName, Served] = {}
    gateway: Gateway = Gateway()
    audit: Audit = Audit()
    sign_in: SignIn = SignIn()
    notify: dict[ChannelName, Channel] = {}

    @model_validator(mode="before")
    @classmethod
    def _without_empty_sections(cls, given: Any) -> Any:
        """A section whose items are all commented out has no value."""
        sections = ("servers", "gateway", "audit", "sign_in", "notify")
        if isinstance(given, dict):
            return {key: value for key, value in given.items() if value is not None or key not in sections}
        return given


def load(home: Home) -> Settings:
    return yamlfile.Document(str(home.config), yamlfile.read_text(home.config) or "", Settings).value


class Follower:
    """config.yaml as it stands. It is parsed again only when its text has changed."""

    def __init__(self, home: Home) -> None:
        self._file = home.config
        self._state: tuple[str | None, Settings, str | None] = (None, Settings(), None)
        self._settled: tuple[object, tuple[str | None, Settings, str | None]] = (None, self._state)

    def last_good(self) -> Settings:
        return self._current()[1]

    def problem(self) -> str | None:
        return self._current()[2]

    def _current(self) -> tuple[str | None, Settings, str | None]:
        """The gateway asks at every call, so a file that has long been as it is now is not read again."""
        try:
            status = self._file.stat()
        except OSError:
            return self._read()
        stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        settled_stamp, state = self._settled
        if stamp != settled_stamp:
            is_settled = time.time() - max(status.st_mtime, status.st_ctime) > _SETTLING_SECONDS
            state = self._read()
            if is_settled and state[2] is None:
                self._settled = stamp, state
        return state

    def _read(self) -> tuple[str | None, Settings, str | None]:
        seen, good, _ = self._state
        text = None
        try:
            text = yamlfile.read_text(self._file) or ""
            if text != seen:
                self._state = text, yamlfile.Document(str(self._file), text, Settings).value, None
        except InvalidInput as error:
            self._state = text, good, str(error)
        return self._state
