"""The `sign_in` section of config.yaml."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from sayso.config.addresses import is_safe_for_secrets
from sayso.config.yamlfile import Expanded, Section


class Agents(Section):
    """The provider's access tokens at the gateway."""

    servers: list[str] = ["*"]
    """Globs for the servers that take them."""
    audiences: list[Annotated[Expanded, Field(min_length=1)]] = []
    """For a provider that cannot name a server's address in `aud`. Each stands for all of those servers."""
    scopes: list[str] | None = None
    """What clients ask the provider for. By default, what a sign-in does."""
    subject_claim: str = "sub"
    """The claim that holds what an ID token has as `sub`."""


class Oidc(Section):
    issuer: Expanded
    client_id: Expanded
    client_secret: Expanded | None = Field(None, repr=False)
    label: str = "single sign-on"
    scopes: list[str] = ["openid", "profile", "email"]
    trust_email: bool = False
    """For a provider that controls its addresses, and does not say `email_verified`."""
    groups_claim: str = "groups"
    roles: dict[Literal["admin", "approver", "auditor"], list[str]] = {}
    """The provider's groups that give each role. Without any, only people who were added can sign in."""
    groups: dict[str, str] = {}
    """Sayso's name for a group of the provider, where the two differ."""
    agents: Agents = Agents()

    @field_validator("issuer")
    @classmethod
    def _is_https(cls, issuer: str) -> str:
        if not is_safe_for_secrets(issuer):
            raise ValueError("write the provider's https:// address")
        return issuer.removesuffix("/.well-known/openid-configuration")


class SignIn(Section):
    oidc: Oidc | None = None
