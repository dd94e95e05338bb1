"""What a passkey signs, and the check of its signature, for the service and for the offline verifier alike."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

from sayso.core import jsontext
from sayso.core.errors import Unverified

ID_CHARS = 32
_PARTS = ("clientDataJSON", "authenticatorData", "signature")
_COVERED = (
    *("request", "digest", "preview", "grants", "offer"),
    *("agent", "server", "tool", "definition", "is_read", "principal", "passkey"),
)


def challenge(event: str, actor: str, details: Mapping[str, Any], nonce: str) -> bytes:
    """It is made of the log's entry, so a signature fits no other."""
    covered = {name: details[name] for name in _COVERED if details.get(name) is not None}
    statement = {"sayso": 1, "event": event, "actor": actor, "nonce": nonce, **covered}
    return hashlib.sha256(jsontext.canonical(statement)).digest()


def fingerprint(public_key: str) -> str:
    return hashlib.sha256(public_key.encode()).hexdigest()[:ID_CHARS]


def parts_of(response: Mapping[str, Any]) -> dict[str, str]:
    """Of a browser's assertion, what the log keeps."""
    return {name: response[name] for name in _PARTS}


def verify(
    proof: Mapping[str, str],
    expected: bytes,
    public_key: str,
    site: str,
    origin: str | None = None,
    sign_count: int = 0,
) -> int:
    """Returns the authenticator's count. With no `origin`, any port of `site` will do, since a laptop's changes."""
    # Imported late, since most commands and many services never meet a passkey.
    from webauthn import base64url_to_bytes, verify_authentication_response
    from webauthn.helpers import parse_authenticator_data, parse_client_data_json

    try:
        client = parse_client_data_json(base64url_to_bytes(proof["clientDataJSON"]))
        if client.challenge != expected:
            raise Unverified("it was made for something else")
        is_of_site = re.fullmatch(rf"https?://{re.escape(site)}(:\d+)?", client.origin)
        if client.cross_origin or not is_of_site or origin not in (None, client.origin):
            raise Unverified("it was made on another site")
        if not parse_authenticator_data(base64url_to_bytes(proof["authenticatorData"])).flags.uv:
            raise Unverified("the device did not verify its user, by a PIN, a finger or a face")
        return verify_authentication_response(
            credential={"id": "AA", "rawId": "AA", "type": "public-key", "response": parts_of(proof)},
            expected_challenge=expected,
            expected_rp_id=site,
            expected_origin=client.origin,
            credential_public_key=base64url_to_bytes(public_key),
            credential_current_sign_count=sign_count,
            require_user_verification=True,
        ).new_sign_count
    except Unverified:
        raise
    except Exception:  # The library raises many kinds, with messages that quote what was sent.
        raise Unverified("it is not a new signature of that passkey") from None
