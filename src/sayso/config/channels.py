"""The `notify` section of config.yaml: the channels by which people hear of requests."""

import re
from email.utils import parseaddr
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from sayso.config.addresses import LOOPBACK_NAMES, is_safe_for_secrets
from sayso.config.yamlfile import Expanded, Section

WEBHOOK = "webhook"
"""The outbox's name for agents' webhooks."""
ADDRESS = r'^[^\x00-\x20\x7f@<>(),;:"\\\[\]]+@[^\x00-\x20\x7f@<>(),;:"\\\[\]]+$'


class _Channel(Section):
    groups: list[str] = Field(default_factory=list)
    """If given, the channel hears only of requests that ask one of these groups."""
    details: bool = True
    """False leaves only names and a link in a notice."""


class Email(_Channel):
    type: Literal["email"]
    host: Expanded
    port: int | None = Field(None, ge=1, le=65535)
    security: Literal["starttls", "tls", "none"] = "starttls"
    username: Expanded | None = None
    password: Expanded | None = Field(None, repr=False)
    sender: Expanded = Field(alias="from")
    sign_in_links: bool = True

    @field_validator("sender")
    @classmethod
    def _is_an_address(cls, sender: str) -> str:
        if not sender.isprintable() or not re.fullmatch(ADDRESS, parseaddr(sender)[1]):
            raise ValueError("write an address, such as sayso@example.com")
        return sender

    @model_validator(mode="after")
    def _protects_the_password(self) -> Self:
        if (self.username is None) != (self.password is None):
            raise ValueError("give both `username` and `password`, or neither")
        if self.password and self.security == "none" and self.host not in LOOPBACK_NAMES:
            raise ValueError("the password would travel in the clear. Set `security` to starttls or tls")
        return self


class Slack(_Channel):
    type: Literal["slack"]
    channel: Expanded
    bot_token: Expanded = Field(repr=False)
    app_token: Expanded | None = Field(None, repr=False)
    """For Socket Mode. Without it, messages have no buttons."""
    api_url: Expanded = "https://slack.com/api/"

    @field_validator("bot_token")
    @classmethod
    def _is_a_bot_token(cls, token: str) -> str:
        if not re.fullmatch(r"xoxb-[\w-]+", token, re.ASCII):
            raise ValueError("give the app's Bot User OAuth Token, which starts with xoxb-")
        return token

    @field_validator("app_token")
    @classmethod
    def _is_an_app_token(cls, token: str | None) -> str | None:
        if token is not None and not re.fullmatch(r"xapp-[\w-]+", token, re.ASCII):
            raise ValueError("give an app-level token, which starts with xapp-")
        return token

    @field_validator("api_url")
    @classmethod
    def _is_https(cls, url: str) -> str:
        if not is_safe_for_secrets(url):
            raise ValueError("write an https address, such as https://slack-gov.com/api/")
        return url.rstrip("/") + "/"


class Apprise(_Channel):
    type: Literal["apprise"]
    url: Expanded = Field(repr=False)


def _is_free(name: str) -> str:
    if name == WEBHOOK or not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,63}", name, re.ASCII):
        raise ValueError(f"name a channel with letters, digits and dashes, and not `{WEBHOOK}`")
    return name


ChannelName = Annotated[str, AfterValidator(_is_free)]
Channel = Annotated[Email | Slack | Apprise, Field(discriminator="type")]
