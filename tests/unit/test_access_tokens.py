"""Which of a provider's tokens the gateway takes, and how often it asks for the provider's keys."""

import asyncio
from base64 import urlsafe_b64encode

import pytest
from joserfc import jwt
from joserfc.jwk import ECKey, OctKey

from sayso.config.sign_in import Oidc
from sayso.core.call import digest_of
from sayso.core.errors import Forbidden, Unauthenticated, Unavailable
from sayso.service.people import access_tokens
from sayso.web.http.provider_keys import ProviderKeys
from tests.entrances.oauth_provider import Provider

ISSUER, RESOURCE = "https://login.example.com", "https://sayso.example.com/mcp/files"
PLAIN = {"iss": ISSUER, "sub": "u", "aud": RESOURCE, "exp": 1001}
SHARED = {"audiences": ["sayso", "api://gateway"]}


def read(claims, header=(), **agents):
    oidc = Oidc(issuer=ISSUER, client_id="sayso", agents=agents)
    given = {name: value for name, value in {**PLAIN, **claims}.items() if value is not None}
    return access_tokens.read(oidc, RESOURCE, dict(header), given, 1000)


TAKEN = {
    "RFC 9068": ({}, {"typ": "at+jwt"}, {}),
    "a host in capitals": ({"aud": "HTTPS://Sayso.Example.com/mcp/files/"}, {}, {}),
    "Auth0": ({"aud": [RESOURCE, f"{ISSUER}/userinfo"], "azp": "c"}, {"typ": "JWT"}, {}),
    "Keycloak": ({"typ": "Bearer", "nonce": "n", "aud": [RESOURCE, "account"]}, {"typ": "JWT"}, {}),
    "Entra": ({"aud": "sayso", "scp": "use", "nbf": 1010}, {"typ": "JWT"}, SHARED),
    "Okta": (
        {"aud": "api://gateway", "scp": ["use"], "sub": "a@example.com", "uid": "u"},
        {},
        {**SHARED, "subject_claim": "uid"},
    ),
}


@pytest.mark.parametrize(("claims", "header", "agents"), TAKEN.values(), ids=TAKEN)
def test_an_access_token_names_the_person_as_their_sign_in_does(claims, header, agents):
    assert read(claims, header, **agents).subject == digest_of([ISSUER, "u"])


REFUSED = {
    "expired": ({"exp": 1000}, {}, "expired"),
    "no expiry": ({"exp": None}, {}, "expired"),
    "an expiry in words": ({"exp": "2000"}, {}, "expired"),
    "not yet valid": ({"nbf": 2000}, {}, "not valid yet"),
    "no audience": ({"aud": None}, {}, "is not for"),
    "another server": ({"aud": RESOURCE + "2"}, {}, "is not for"),
    "a server in other capitals": ({"aud": RESOURCE.replace("files", "Files")}, {}, "is not for"),
    "the whole service": ({"aud": "https://sayso.example.com"}, {}, "is not for"),
    "an audience that is no text": ({"aud": [{RESOURCE: 1}]}, {}, "is not for"),
    "Entra's ID token": ({"aud": "sayso"}, {"typ": "JWT"}, "ID token"),
    "an ID token with the resource too": ({"aud": ["sayso", RESOURCE]}, {}, "ID token"),
    "an ID token with a nonce": ({"nonce": "n"}, {}, "ID token"),
    "Keycloak's ID token": ({"typ": "ID", "scope": "x"}, {}, "ID token"),
    "a grant for another provider": ({"scope": "x"}, {"typ": "oauth-id-jag+jwt"}, "other kind"),
    "bound to a key": ({"cnf": {"jkt": "x"}}, {"typ": "at+jwt"}, "bound to a key"),
}


@pytest.mark.parametrize(("claims", "header", "why"), REFUSED.values(), ids=REFUSED)
def test_any_other_token_is_refused(claims, header, why):
    with pytest.raises(Unauthenticated, match=why):
        read(claims, header, **SHARED)


def test_saysos_client_id_is_no_audience_unless_it_is_named():
    with pytest.raises(Unauthenticated, match="is not for"):
        read({"aud": "sayso", "scp": "use"})


def test_a_token_of_a_machine_names_nobody():
    with pytest.raises(Forbidden, match="names no person"):
        read({}, subject_claim="uid")


class Node:
    def __init__(self, provider):
        self.now, self.oidc = 0, Oidc(issuer=provider.origin + "/", client_id="sayso")
        self.keys = ProviderKeys(lambda: self.now)

    async def outcomes(self, *tokens):
        found = await asyncio.gather(
            *(self.keys.verify(self.oidc, each) for each in tokens), return_exceptions=True
        )
        return {type(each) for each in found}


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider


def test_forgeries_are_refused_and_cost_the_provider_one_request(provider):
    good, node = provider.token(RESOURCE), Node(provider)
    _, claims, signature = good.split(".")
    public = OctKey.import_key(provider.key.as_dict(private=False)["x"])
    forged = [
        *(provider.token(RESOURCE, key=ECKey.generate_key("P-256", auto_kid=True)) for _ in range(10)),
        provider.token(RESOURCE, {"kid": provider.key.kid}, ECKey.generate_key("P-256")),
        provider.token(RESOURCE, iss="https://elsewhere.example.com"),
        jwt.encode({"alg": "HS256", "kid": provider.key.kid}, {"iss": provider.origin}, public),
        *(
            f"{urlsafe_b64encode(header).decode().rstrip('=')}.{claims}.{ending}"
            for header in (b'{"alg":"none"}', b'{"alg":[]}', b'["alg"]', b'{"alg":"ES256","crit":1}', b"\xff")
            for ending in ("", signature)
        ),
        "..",
    ]

    async def run():
        assert await node.outcomes(good, good, good) == {tuple}
        assert provider.key_fetches == 1
        for _ in range(3):
            assert await node.outcomes(*forged) == {Unauthenticated}
        assert provider.key_fetches == 2
        assert await node.keys.issuer(node.oidc) == provider.origin

    asyncio.run(run())


def test_keys_outlast_a_short_outage_and_a_withdrawn_one_ends(provider):
    old, node = provider.token(RESOURCE), Node(provider)

    async def run():
        assert await node.outcomes(old) == {tuple}
        provider.is_down, node.now = True, 1000
        assert await node.outcomes(old) == {tuple}
        node.now = 4000
        assert await node.outcomes(old) == {Unavailable}

        provider.rotate()
        provider.is_down, node.now = False, 4020
        assert await node.outcomes(provider.token(RESOURCE)) == {tuple}
        assert await node.outcomes(old) == {Unauthenticated}

    asyncio.run(run())
