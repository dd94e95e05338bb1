"""The simulator behind HTTP, in both eras and as HTTP+SSE. Effects are still counted in its journal.

A session has a simulator process of its own. In the newer era each connection has one, so ids never meet.
"""

import json
import queue
import secrets
import select
import socket
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

VERSION = "io.modelcontextprotocol/protocolVersion"
PAGE = b"<html><body>Oops: page-secret</body></html>"


class Seen(NamedTuple):
    verb: str
    path: str
    headers: dict
    message: dict


class Loopback(ThreadingHTTPServer):
    """Serves from a thread of the test's process until `close`."""

    request_queue_size = 512

    def __init__(self, handler, tls=None):
        super().__init__(("127.0.0.1", 0), handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.origin = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.connections = set()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def process_request_thread(self, request, address):
        self.connections.add(request)
        with suppress(OSError):
            self.finish_request(request, address)
        self.shutdown_request(request)
        self.connections.discard(request)

    def hang_up(self):
        for connection in list(self.connections):
            with suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def close(self):
        self.shutdown()
        self.server_close()
        self.hang_up()

    def __exit__(self, *_):
        self.close()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", headers=()):
        if not isinstance(body, bytes):
            body, headers = json.dumps(body).encode(), {"Content-Type": "application/json", **dict(headers)}
        self.start(status, {"Content-Length": len(body), **dict(headers)})
        self.wfile.write(body)

    def start(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()


class Session:
    def __init__(self, command):
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        self.open = {}
        self.unasked = queue.Queue()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        """Queues hold (line, whether it is a reply), and None once the simulator has ended."""
        for line in self.process.stdout:
            with suppress(ValueError, AttributeError):
                message = json.loads(line)
                is_reply = "method" not in message and "id" in message
                token = message.get("params", {}).get("progressToken")
                related = [
                    lines
                    for request, lines in list(self.open.values())
                    if (request["id"] == message["id"] if is_reply else token in (None, _token_of(request)))
                ]
                (related[-1] if related else self.unasked).put((line.rstrip(), is_reply))
        for lines in [self.unasked, *(lines for _, lines in list(self.open.values()))]:
            lines.put(None)

    def send(self, body):
        self.process.stdin.write(body + b"\n")
        self.process.stdin.flush()

    def end(self):
        self.process.kill()
        self.process.wait()
        self._reader.join()
        self.process.stdout.close()
        with suppress(OSError):
            self.process.stdin.close()


def _token_of(request):
    return request.get("params", {}).get("_meta", {}).get("progressToken")


class HttpServer(Loopback):
    """`style` is "stream", "json" (pretty-printed) or "sse" (the transport of 2024-11-05).

    Each of `faults` spoils one `tools/call`: a status or (status, body, headers) in place of running it, or
    "drop", "page", "502", "cut" or "resume" once it has run. `guard(handler)` may answer in the server's place.
    """

    def __init__(self, simulator, style="stream", modern=True, guard=None, tls=None):
        self.simulator, self.style, self.modern, self.guard = simulator, style, modern, guard
        self.sessions, self.resumable = {}, {}
        self.seen, self.faults, self.abandoned = [], [], []
        super().__init__(_McpHandler, tls)
        self.url = f"{self.origin}/mcp"

    def posts(self, method):
        return [seen for seen in self.seen if seen.message.get("method") == method]

    def expire_sessions(self):
        while self.sessions:
            with suppress(KeyError):
                self.sessions.popitem()[1].end()

    def close(self):
        super().close()
        self.expire_sessions()


class _McpHandler(Handler):
    own_session = None

    def finish(self):
        if self.own_session:
            self.own_session.end()
        super().finish()

    def admits(self, message):
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.seen.append(Seen(self.command, self.path, headers, message))
        return not (self.server.guard and self.server.guard(self))

    def session(self):
        name = self.headers.get("mcp-session-id") or self.path.partition("?session=")[2]
        session = self.server.sessions.get(name)
        if session and session.process.poll() is None:
            return session
        error = {"code": -32000, "message": "Session not found" if name else "No session ID"}
        return self.answer(404 if name else 400, {"jsonrpc": "2.0", "id": None, "error": error})

    def new_session(self):
        name = secrets.token_hex(8)
        self.server.sessions[name] = Session(self.server.simulator.command)
        return name, self.server.sessions[name]

    def do_DELETE(self):
        if self.admits({}) and self.session():
            self.server.sessions.pop(self.headers["mcp-session-id"]).end()
            self.answer(200)

    def do_GET(self):
        if not self.admits({}):
            return
        if self.server.style == "sse":
            name, session = self.new_session()
            self.start_stream(f"event: endpoint\ndata: /messages?session={name}\n\n".encode())
            self.stream(session.unasked, until_reply=False)
        elif lines := self.server.resumable.pop(self.headers.get("last-event-id"), None):
            self.start_stream()
            self.stream(lines)
        elif session := self.session():
            self.start_stream()
            self.stream(session.unasked, until_reply=False)

    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["content-length"]))
        message, headers = json.loads(body), {}
        method = message.get("method")
        if not self.admits(message):
            return None
        fault = server.faults.pop(0) if server.faults and method == "tools/call" else None
        if isinstance(fault, int | tuple):
            return self.answer(*((fault, PAGE) if isinstance(fault, int) else fault))
        if server.style == "sse" and not self.path.startswith("/messages"):
            return self.answer(405)
        if server.modern and VERSION in (message.get("params") or {}).get("_meta", {}):
            if self.headers.get("mcp-method") != method:
                return self.answer(400, {"jsonrpc": "2.0", "error": {"code": -32020, "message": "Mismatch"}})
            session = self.own_session = self.own_session or Session(server.simulator.command)
        elif method == "initialize" and server.style != "sse":
            headers["Mcp-Session-Id"], session = self.new_session()
        elif not (session := self.session()):
            return None
        if method is None or "id" not in message or server.style == "sse":
            session.send(body)
            return self.answer(202)
        lines = queue.Queue()
        session.open[message["id"]] = message, lines
        session.send(body)
        if fault:
            return self.spoil(fault, lines)
        is_answered = self.reply(lines, headers, session)
        session.open.pop(message["id"], None)
        if not is_answered:
            server.abandoned.append(message)
        return None

    def reply(self, lines, headers, session):
        if self.server.style == "stream":
            self.start_stream(headers=headers)
            return self.stream(lines)
        while (item := self.next(lines)) and not item[1]:
            session.unasked.put(item)
        if item:
            pretty = b"{\r\n  " + item[0][1:-1] + b"\n}\n"
            self.answer(200, pretty, {"Content-Type": "application/json", **headers})
        return bool(item)

    def spoil(self, fault, lines):
        if fault == "resume":
            self.server.resumable["event-1"] = lines
            self.start_stream(b"id: event-1\nretry: 10\ndata:\n\n")
        elif self.next(lines) and fault == "cut":
            self.start_stream(b'data: {"jsonrpc": "2.0", "id"')
        elif fault != "drop":
            self.answer(
                502 if fault == "502" else 200, PAGE, {"Content-Type": "text/html", "Connection": "close"}
            )
        self.close_connection = True

    def next(self, lines):
        """None once the simulator or the client has gone."""
        while True:
            with suppress(queue.Empty):
                if item := lines.get(timeout=0.02):
                    return item
                break
            if select.select([self.connection], [], [], 0)[0]:
                break
        self.close_connection = True
        return None

    def start_stream(self, first=b": hello\n\n", headers=()):
        self.start(
            200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked", **dict(headers)}
        )
        self.chunk(first)

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def stream(self, lines, until_reply=True):
        while item := self.next(lines):
            self.chunk(b"event: message\r\ndata: " + item[0] + b"\r\n\r\n")
            if item[1] and until_reply:
                self.chunk(b"")
                return True
        return False
