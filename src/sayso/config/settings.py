"""config.yaml: how the service itself behaves."""

import re
from typing import Any, Literal

from pydantic import Field, field_validator, model_validator

from sayso.config import yamlfile
from sayso.config.audit import Audit
from sayso.config.channels import Channel, ChannelName
from sayso.config.home import Home
from sayso.config.servers import Gateway, Served, ServerName
from sayso.config.sign_in import SignIn
from sayso.config.watcher import FileWatcher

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
    """The settings in force. While config.yaml has a mistake, those are the last that had none."""

    def __init__(self, home: Home) -> None:
        self._name = str(home.config)
        self._settings = Settings()
        self.last_problem: str | None = None
        self._watcher = FileWatcher(home.config, self._adopt, self._refuse)

    def last_good(self) -> Settings:
        self._watcher.check()
        return self._settings

    def problem(self) -> str | None:
        self._watcher.check()
        return self.last_problem

    def last_seen(self) -> Settings:
        """With no look at the file. The service's timers look twice a second."""
        return self._settings

    def _adopt(self, text: str) -> None:
        self._settings, self.last_problem = yamlfile.Document(self._name, text, Settings).value, None

    def _refuse(self, error: yamlfile.InvalidFile) -> None:
        self.last_problem = str(error)
