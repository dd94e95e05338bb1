"""The twin of `RawClient` for the gateway."""

import json
import socket
import threading
from contextlib import suppress
from http.client import HTTPConnection, HTTPException
from urllib.parse import urlsplit

from tests.support.peers import PATIENCE, RawClient


class GatewayClient(RawClient):
    """Speaks Streamable HTTP. A send returns with its answer's headers, so messages keep their order."""

    def __init__(self, url, key, errors, modern=False):
        self._begin(modern)
        self._url, self._errors = urlsplit(url), errors
        self._headers = {
            "Authorization": f"Bearer {key}",
            "Accept": "application/json, text/event-stream",
            "Content-Type": "application/json",
        }
        self._streams = {}

    def _exchange(self, method, body=None, headers=None):
        connection = HTTPConnection(self._url.netloc, timeout=2 * PATIENCE)
        with suppress(ConnectionError):  # An oversized body is refused before its end.
            connection.request(method, self._url.path, body, {**self._headers, **(headers or {})})
        return connection.sock, connection.getresponse()

    def send(self, **message):
        headers = {}
        if self.modern:
            params = message.get("params", {})
            headers = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": message["method"]}
            if name := params.get("name") or params.get("taskId"):
                headers["Mcp-Name"] = name
        self.send_bytes(json.dumps({"jsonrpc": "2.0", **message}).encode(), headers, message.get("id"))

    def send_bytes(self, data, headers=None, call_id=None):
        stream, response = self._exchange("POST", data, headers)
        if session := response.getheader("Mcp-Session-Id"):
            self._headers |= {"Mcp-Session-Id": session, "MCP-Protocol-Version": "2025-11-25"}
        if response.getheader("Content-Type") == "text/event-stream":
            self._streams[stream] = call_id
            threading.Thread(target=self._read_events, args=(response,), daemon=True).start()
        elif body := response.read():
            self._receive(body + b"\n")

    def _read_events(self, response):
        with response, suppress(OSError, HTTPException):
            for line in response:
                if line.startswith(b"data: ") and line.endswith(b"\n"):
                    self._receive(line.removeprefix(b"data: "))

    def _hang_up(self, streams):
        for stream in streams:
            with suppress(OSError):
                stream.shutdown(socket.SHUT_RDWR)

    def cancel(self, call_id):
        if self.modern:
            self._hang_up(stream for stream, its_id in self._streams.items() if its_id == call_id)
        else:
            super().cancel(call_id)

    def stderr(self):
        return super().stderr() if self._errors.exists() else ""

    def leave(self):
        if not self.modern:
            assert self._exchange("DELETE")[1].status == 200

    def close(self):
        self.leave()
        self.kill()

    def kill(self):
        self._hang_up(self._streams)
