"""One POST, signed by the Standard Webhooks scheme."""

import base64
import hmac

from sayso.notify import http


def send(url: str, secret: str, message_id: str, body: bytes, now: float) -> str | None:
    """Returns why it failed, if it did."""
    key, timestamp = base64.b64decode(secret.removeprefix("whsec_")), str(int(now))
    signature = hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    headers = {
        "Content-Type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": timestamp,
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }
    return http.post(url, body, headers)
