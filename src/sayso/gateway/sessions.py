"""MCP sessions, before 2026-07-28. An id holds its client's `initialize`, so any node can start its server afresh."""

import hmac
import secrets
from base64 import urlsafe_b64decode, urlsafe_b64encode
from contextvars import ContextVar

from sayso.core import jsontext
from sayso.core.errors import InvalidInput
from sayso.core.jsontext import Object
from sayso.core.roles import Actor

_MOST_BYTES = 2000  # proxies limit a header's size

worker: ContextVar[int] = ContextVar("worker", default=0)
"""Which of its node's workers this process is. An id begins with that."""


def new(agent: Actor, server: str, params: Object) -> str:
    info = jsontext.object_at(params, "clientInfo")
    kept = {**params, "clientInfo": {key: info[key] for key in ("name", "version") if key in info}}
    if len(text := jsontext.dump(kept)) > _MOST_BYTES:
        raise InvalidInput(f"The client's capabilities are larger than {_MOST_BYTES} bytes.")
    body = f"{worker.get():02x}{secrets.token_hex(11)}.{urlsafe_b64encode(text).decode().rstrip('=')}"
    return f"{body}.{_tag(agent, server, body)}"


def worker_of(session: bytes, workers: int) -> int | None:
    """The one worker that serves this session, also if another node began it."""
    try:
        return int(session[:2], 16) % workers
    except ValueError:
        return None


def params_of(agent: Actor, server: str, session: str) -> Object | None:
    """None unless it is a session of this key with this server."""
    body, _, tag = session.rpartition(".")
    if not hmac.compare_digest(tag.encode(), _tag(agent, server, body).encode()):
        return None
    try:
        params = jsontext.parse(urlsafe_b64decode(body.partition(".")[2] + "=="))
    except (ValueError, InvalidInput):
        return None
    return params if isinstance(params, dict) else None


def _tag(agent: Actor, server: str, body: str) -> str:
    """Ties a session to its key. It is no secret: whoever has the key could initialize with anything."""
    return hmac.digest(str(agent.token).encode(), f"{server} {body}".encode(), "sha256")[:12].hex()
