"""The service's own log, on standard error. As JSON, it also has a line for each HTTP request."""

import json
import logging
import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sayso.core import times

_access = logging.getLogger("sayso.access")


def write_json() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    # Only Sayso's own: at this level, HTTP clients log addresses, and those can hold a secret.
    logging.getLogger("sayso").setLevel(logging.INFO)


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": times.iso(record.created),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **getattr(record, "facts", {}),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


class AccessLog:
    """Names the route's pattern. The path, query and headers that were sent could hold a secret."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not _access.isEnabledFor(logging.INFO):
            await self._app(scope, receive, send)
            return
        started, status = time.monotonic(), 500

        async def send_noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, send_noting_status)
        finally:
            facts = {
                "method": scope.get("method"),
                "route": getattr(scope.get("route"), "path", None),
                "status": status,
                "seconds": round(time.monotonic() - started, 4),
                "actor": scope.get("state", {}).get("actor"),
                "peer": (scope.get("client") or [None])[0],
            }
            _access.info("request", extra={"facts": facts})
