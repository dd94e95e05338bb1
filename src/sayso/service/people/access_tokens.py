"""Whether a token that the provider has signed is an access token for this resource, and whom it names."""

from sayso.config.sign_in import Oidc
from sayso.core.errors import Forbidden, Unauthenticated
from sayso.core.jsontext import Object
from sayso.service.people import oidc_claims
from sayso.service.people.oidc_claims import Claimed

_CLOCK_SKEW = 120
_RFC_9068_TYPES = ("at+jwt", "application/at+jwt")


def read(oidc: Oidc, resource: str, header: Object, claims: Object, now: float) -> Claimed:
    expiry, start = claims.get("exp"), claims.get("nbf", now)
    if not (isinstance(expiry, int | float) and now < expiry):
        raise Unauthenticated("This token has expired, or names no expiry. Get a new one.")
    if not (isinstance(start, int | float) and start <= now + _CLOCK_SKEW):
        raise Unauthenticated("This token is not valid yet. Check the clocks of Sayso and the provider.")
    given = claims.get("aud")
    audiences = {each for each in (given if isinstance(given, list) else [given]) if isinstance(each, str)}
    names_resource = _canonical(resource) in map(_canonical, audiences)
    if not names_resource and audiences.isdisjoint(oidc.agents.audiences):
        raise Unauthenticated(
            f"This token is not for {resource}. Ask the provider for one with that resource, or ask an admin "
            "to put the provider's audience for Sayso under `sign_in.oidc.agents.audiences`."
        )
    if not _is_access_token(
        header, claims, may_be_for_a_client=not names_resource or oidc.client_id in audiences
    ):
        raise Unauthenticated("This is an ID token, or of some other kind. Send an access token.")
    if "cnf" in claims:
        raise Unauthenticated("This token is bound to a key of its client. Sayso takes only bearer tokens.")
    subject = claims.get(oidc.agents.subject_claim)
    if not (subject and isinstance(subject, str)):
        raise Forbidden(
            "This token names no person. An agent that works for nobody needs a key from an admin."
        )
    return oidc_claims.read(oidc, {**claims, "sub": subject})


def _canonical(url: str) -> tuple[str, str]:
    """The scheme and the host are the same in any case."""
    origin, _, name = url.removesuffix("/").partition("/mcp/")
    return origin.lower(), name


def _is_access_token(header: Object, claims: Object, may_be_for_a_client: bool) -> bool:
    """Few providers say so as RFC 9068 asks. Keycloak has `typ` among the claims, and Cognito `token_use`."""
    kind = str(header.get("typ", "jwt")).lower()
    if kind != "jwt":
        return kind in _RFC_9068_TYPES
    if (said := claims.get("typ", claims.get("token_use"))) is not None:
        return str(said).lower() in ("bearer", "access")
    if not claims.keys().isdisjoint(("nonce", "at_hash", "c_hash", "events")):
        return False
    # An ID token need have none of those, but it is for a client, and grants no scope.
    return not may_be_for_a_client or "scope" in claims or "scp" in claims
