"""The provider's keys, and OpenID Connect's code flow with PKCE. Any node can finish what another began."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import httpx2

from sayso.config.addresses import is_safe_for_secrets
from sayso.config.sign_in import Oidc
from sayso.core.errors import Unauthenticated, Unavailable
from sayso.core.jsontext import Object

try:
    from authlib.common.errors import AuthlibBaseError
    from authlib.integrations.httpx_client import OAuth2Client
    from authlib.oidc.core import CodeIDToken
    from joserfc import jwt
    from joserfc.errors import JoseError
    from joserfc.jwk import KeySet
    from joserfc.jws import JWSRegistry
except ImportError:
    raise Unavailable("Signing in by a provider needs Sayso's `oidc` extra. Install it.") from None

_TIMEOUT = 10
_LEEWAY = 120
_ALGORITHMS = [f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)] + ["EdDSA"]
_MALFORMED = (ValueError, KeyError, TypeError, AttributeError)


class Attempt(NamedTuple):
    """The browser keeps it in a cookie, which ties the provider's answer to the browser that asked."""

    state: str
    nonce: str
    verifier: str

    @classmethod
    def new(cls) -> "Attempt":
        return cls(*(secrets.token_hex(32) for _ in cls._fields))


class Signer:
    """The provider's name for itself, and the keys that it publishes now."""

    def __init__(self, metadata: Object) -> None:
        self.issuer: str = metadata["issuer"]
        if not is_safe_for_secrets(metadata["jwks_uri"]):
            raise Unavailable("The provider publishes its keys at an address that is not https://.")
        self._keys = KeySet.import_key_set(_fetch(metadata["jwks_uri"]))  # type: ignore[arg-type]

    def decode(self, token: str) -> jwt.Token:
        return jwt.decode(
            token, self._keys, registry=JWSRegistry(algorithms=_ALGORITHMS, strict_check_header=False)
        )

    def signed(self, token: str) -> tuple[Object, Object] | None:
        """The header and the claims of a stranger's token, if one of these keys has signed it."""
        try:
            decoded = self.decode(token)
        except (JoseError, RecursionError, *_MALFORMED):
            return None
        return decoded.header, decoded.claims


def signer_of(oidc: Oidc) -> Signer:
    with _asking(oidc):
        return Signer(_metadata_of(oidc))


def address_for(oidc: Oidc, callback: str, attempt: Attempt) -> str:
    with _talking(oidc, callback) as (client, metadata):
        url, _ = client.create_authorization_url(
            metadata["authorization_endpoint"], attempt.state, attempt.verifier, nonce=attempt.nonce
        )
        return str(url)


def claims_for(oidc: Oidc, callback: str, attempt: Attempt, code: str) -> Object:
    with _talking(oidc, callback) as (client, metadata):
        token = client.fetch_token(metadata["token_endpoint"], code=code, code_verifier=attempt.verifier)
        signed = Signer(metadata).decode(token["id_token"])
        claims = CodeIDToken(
            signed.claims,
            signed.header,
            {"iss": {"values": [metadata["issuer"]]}, "aud": {"values": [oidc.client_id]}},
            {"nonce": attempt.nonce, "client_id": oidc.client_id, "access_token": token["access_token"]},
        )
        claims.validate(leeway=_LEEWAY)
        # Some providers give groups and addresses only there.
        if "userinfo_endpoint" in metadata and not {oidc.groups_claim, "email"} <= claims.keys():
            more = client.get(metadata["userinfo_endpoint"]).raise_for_status().json()
            if more["sub"] == claims["sub"]:
                return {**more, **claims}
        return dict(claims)


@contextmanager
def _talking(oidc: Oidc, callback: str) -> Iterator[tuple[OAuth2Client, Object]]:
    with _asking(oidc):
        metadata = _metadata_of(oidc)
        takes_basic = "client_secret_basic" in metadata.get(
            "token_endpoint_auth_methods_supported", ["client_secret_basic"]
        )
        method = "client_secret_basic" if takes_basic else "client_secret_post"
        with OAuth2Client(
            oidc.client_id,
            oidc.client_secret,
            token_endpoint_auth_method=method if oidc.client_secret else "none",
            scope=" ".join(dict.fromkeys(["openid", *oidc.scopes])),
            redirect_uri=callback,
            code_challenge_method="S256",
            timeout=_TIMEOUT,
        ) as client:
            try:
                yield client, metadata
            except (AuthlibBaseError, JoseError) as error:
                raise Unauthenticated(
                    f"The provider's answer was not accepted ({error.error}). Sign in again."
                ) from None


def _metadata_of(oidc: Oidc) -> Object:
    metadata = _fetch(f"{oidc.issuer.rstrip('/')}/.well-known/openid-configuration")
    if metadata["issuer"].rstrip("/") != oidc.issuer.rstrip("/"):
        raise Unavailable(
            f"The provider calls itself {metadata['issuer']}. Give that as `issuer` in config.yaml."
        )
    return metadata


@contextmanager
def _asking(oidc: Oidc) -> Iterator[None]:
    try:
        yield
    except (httpx2.HTTPError, httpx2.InvalidURL, JoseError, *_MALFORMED) as error:
        raise Unavailable(
            f"The provider at {oidc.issuer} does not answer as it should ({type(error).__name__}). Try again."
        ) from None


def _fetch(url: str) -> Object:
    document: Object = httpx2.get(url, timeout=_TIMEOUT).raise_for_status().json()
    return document
