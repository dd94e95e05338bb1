"""Whatever the provider signs is refused with a reason, unless it is unexpired, for this resource and names someone."""

import json

from sayso.config.sign_in import Oidc
from sayso.core.errors import Forbidden, Unauthenticated
from sayso.service.people import access_tokens
from tests.fuzz import envelope

RESOURCE = "https://sayso.example.com/mcp/files"
OIDC = Oidc(issuer="https://login.example.com", client_id="sayso", roles={"approver": ["staff"]})
CLAIMS = {"sub": "u", "aud": [RESOURCE], "exp": 2, "nbf": 0, "scope": "x", "groups": ["staff"], "name": "F"}
SEEDS = [
    json.dumps({"header": {"typ": kind}, "claims": {**CLAIMS, **more}}).encode()
    for kind in ("JWT", "at+jwt")
    for more in ({}, {"aud": "sayso", "nonce": "n"}, {"email": "f@example.com", "email_verified": True})
]
mutate = envelope.mutate


def check(data):
    try:
        token = json.loads(data)
        header, claims = {**token["header"]}, {**token["claims"], "iss": OIDC.issuer}
    except (ValueError, KeyError, TypeError, RecursionError):
        return False
    try:
        access_tokens.read(OIDC, RESOURCE, header, claims, 1)
    except (Unauthenticated, Forbidden):
        return False
    audiences = claims["aud"] if isinstance(claims["aud"], list) else [claims["aud"]]
    assert {RESOURCE, f"{RESOURCE}/"} & {str(each).lower() for each in audiences}
    assert claims["exp"] > 1 and claims["sub"] and "cnf" not in claims
    return True
