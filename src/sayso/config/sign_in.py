"""The `sign_in` section of config.yaml."""

from typing import Literal
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from sayso.config.yamlfile import Expanded, Section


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

    @field_validator("issuer")
    @classmethod
    def _is_private(cls, issuer: str) -> str:
        parts = urlsplit(issuer)
        is_local = parts.scheme == "http" and parts.hostname in ("127.0.0.1", "localhost", "::1")
        if not (is_local or (parts.scheme == "https" and parts.hostname)):
            raise ValueError("write the provider's https:// address")
        return issuer.removesuffix("/.well-known/openid-configuration")


class SignIn(Section):
    oidc: Oidc | None = None
