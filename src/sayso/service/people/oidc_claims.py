"""What a sign-in provider's claims say of a person, in Sayso's terms."""

import re
from typing import NamedTuple

from sayso.config.sign_in import Oidc
from sayso.core import jsontext
from sayso.core.call import digest_of, is_name
from sayso.core.jsontext import Object
from sayso.core.roles import Role
from sayso.service.people import directory


class Claimed(NamedTuple):
    subject: str
    names: list[str]
    """Names for a newcomer, the best first."""
    email: str | None
    verified_email: str | None
    groups: list[str] | None
    """None where the provider does not say."""
    role: Role | None
    has_too_many_groups: bool = False
    """Entra then leaves the claim out, and names another source for it."""


def read(oidc: Oidc, claims: Object) -> Claimed:
    email = claims.get("email")
    email = email if isinstance(email, str) and directory.is_email(email) else None
    is_verified = oidc.trust_email or claims.get("email_verified") is True
    theirs = _groups_in(claims, oidc.groups_claim)
    held = {group.casefold() for group in theirs or ()}
    # An auditor decides nothing, so that role is never outweighed by approver.
    ranked = (
        Role(role)
        for role in ("admin", "auditor", "approver")
        if {"*", *held} & set(map(str.casefold, oidc.roles.get(role, ())))
    )
    renamed = {name.casefold(): key for name, key in oidc.groups.items()}
    keys = (renamed.get(group.casefold(), group.removeprefix("/")) for group in theirs or ())
    names = [
        name
        for key in ("preferred_username", "email", "name", "sub")
        if isinstance(claims.get(key), str) and is_name(name := re.sub(r"\s+", ".", claims[key].strip()))
        if not directory.is_reserved(name)
    ]
    subject = digest_of([claims["iss"], claims["sub"]])
    return Claimed(
        subject=subject,
        names=names or [f"person-{subject[:8]}"],
        email=email,
        verified_email=email if is_verified else None,
        groups=None if theirs is None else [key for key in keys if is_name(key)],
        role=next(ranked, None),
        has_too_many_groups=theirs is None
        and (
            oidc.groups_claim in jsontext.object_at(claims, "_claim_names")
            or (oidc.groups_claim == "groups" and "hasgroups" in claims)
        ),
    )


def _groups_in(claims: Object, claim: str) -> list[str] | None:
    """A claim's name may hold dots, as a URL does, or lead into objects, as `realm_access.roles` does."""
    value = claims.get(claim)
    if value is None:
        value = claims
        for step in claim.split("."):
            value = value.get(step) if isinstance(value, dict) else None
    if isinstance(value, str):
        return [value]
    return [group for group in value if isinstance(group, str)] if isinstance(value, list) else None
