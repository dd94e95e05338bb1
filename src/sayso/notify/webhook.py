"""One POST, signed by the Standard Webhooks scheme."""

import base64
import hmac

from sayso.core import limits


def send(url: str, secret: str, message_id: str, body: bytes, now: float) -> str | None:
    """Returns why it failed, in words that hold nothing of the address, which can be a secret."""
    import httpx2

    key, timestamp = base64.b64decode(secret.removeprefix("whsec_")), str(int(now))
    signature = hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    headers = {
        "Content-Type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": timestamp,
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }
    try:
        with httpx2.stream(
            "POST", url, content=body, headers=headers, timeout=limits.WEBHOOK_TIMEOUT, follow_redirects=False
        ) as response:
            return None if response.is_success else f"The receiver answered HTTP {response.status_code}."
    except (httpx2.HTTPError, httpx2.InvalidURL, OverflowError) as error:
        return f"The receiver could not be reached ({type(error).__name__})."
