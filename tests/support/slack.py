"""A double of Slack on loopback, after its documentation: four Web API methods, and Socket Mode."""

import http.server
import itertools
import json
import threading
import uuid
from contextlib import suppress

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from tests.support.peers import PATIENCE, eventually

BOT_TOKEN, APP_TOKEN = "xoxb-1-bot0secret", "xapp-1-app0secret"
CHANNELS = ("C0GENERAL", "C0FINANCE")
# Not in the documentation: users report `msg_blocks_too_long` from about this size.
MOST_BLOCK_BYTES = 13_000


def parts_of(value):
    if isinstance(value, dict):
        yield value
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from parts_of(inner)


def words_of(message):
    return "\n".join(part["text"] for part in parts_of(message) if isinstance(part.get("text"), str))


def buttons_of(message):
    return {part["text"]["text"]: part for part in parts_of(message) if part.get("type") == "button"}


def links_of(message):
    return [part["url"] for part in parts_of(message) if part.get("type") == "link"]


def _breaks_a_limit(part):
    match part.get("type"):
        case "text" | "plain_text" | "mrkdwn":
            return not 1 <= len(part["text"]) <= 3000
        case "button":
            return len(part["text"]["text"]) > 75 or len(part["value"]) > 2000 or len(part["action_id"]) > 255
        case "actions":
            return len(part["elements"]) > 25
    return False


class SlackDouble:
    def __init__(self):
        self.messages = []
        self.whispers = []
        self.bodies = []
        self.outage = None
        """The error that every method answers with."""
        self.may_answer = threading.Event()
        """While it is clear, a new message is stored but the call hangs."""
        self.may_answer.set()
        self._sockets = []
        self._acknowledged = set()
        self._counter = itertools.count(1)
        double = self

        class Api(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                is_json = self.headers.get_content_type() == "application/json"
                double.bodies.append(body.decode())
                answer = double._answer(
                    self.path.removeprefix("/api/"),
                    self.headers.get("Authorization"),
                    json.loads(body) if is_json and body else {},
                )
                is_limited = answer.get("error") == "ratelimited"
                self.send_response(429 if is_limited else 200)
                self.send_header("Content-Type", "application/json; charset=utf-8")
                if is_limited:
                    self.send_header("Retry-After", "1")
                self.end_headers()
                self.wfile.write(json.dumps({"ok": "error" not in answer, **answer}).encode())

            def log_message(self, *_):
                pass

        self._api = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Api)
        self._socket_server = serve(self._serve_socket, "127.0.0.1", 0, close_timeout=0.2)
        for server in (self._api, self._socket_server):
            threading.Thread(target=server.serve_forever, daemon=True).start()

    def channel(self, channel=CHANNELS[0], **more):
        """Its entry under `notify`."""
        tokens = {"bot_token": BOT_TOKEN, "app_token": APP_TOKEN}
        url = f"http://127.0.0.1:{self._api.server_port}/api/"
        return {"type": "slack", "channel": channel, **tokens, "api_url": url, **more}

    def _answer(self, method, authorization, fields):
        if self.outage:
            return {"error": self.outage}
        if authorization != f"Bearer {APP_TOKEN if method == 'apps.connections.open' else BOT_TOKEN}":
            return {"error": "invalid_auth"}
        if method == "apps.connections.open":
            port = self._socket_server.socket.getsockname()[1]
            return {"url": f"ws://127.0.0.1:{port}/link/?ticket={uuid.uuid4()}"}
        blocks = fields.get("blocks", [])
        if fields["channel"] not in CHANNELS and not fields["channel"].startswith(
            "U"
        ):  # a member's own messages
            return {"error": "channel_not_found"}
        if len(blocks) > 50 or any(map(_breaks_a_limit, parts_of(blocks))):
            return {"error": "invalid_blocks"}
        if len(json.dumps(blocks)) > MOST_BLOCK_BYTES:
            return {"error": "msg_blocks_too_long"}
        match method:
            case "chat.postMessage":
                message = {**fields, "ts": f"1700000000.{next(self._counter):06}"}
                self.messages.append(message)
                self.may_answer.wait(PATIENCE)
                return {"channel": message["channel"], "ts": message["ts"]}
            case "chat.update":
                for message in self.messages:
                    if (message["channel"], message["ts"]) == (fields["channel"], fields["ts"]):
                        message.update(fields)
                        return {"channel": message["channel"], "ts": message["ts"]}
                return {"error": "message_not_found"}
            case "chat.postEphemeral":
                self.whispers.append(fields)
                return {"message_ts": f"1700000000.{next(self._counter):06}"}
        return {"error": "unknown_method"}

    def _serve_socket(self, socket):
        socket.send(json.dumps({"type": "hello", "num_connections": len(self._sockets) + 1}))
        self._sockets.append(socket)
        with suppress(ConnectionClosed):
            for text in socket:
                self._acknowledged.add(json.loads(text)["envelope_id"])
        self._sockets.remove(socket)

    def about(self, request_id, channel=CHANNELS[0]):
        return [
            message
            for message in self.messages
            if message["channel"] == channel and any(link.endswith(request_id) for link in links_of(message))
        ]

    def await_one(self, request_id, channel=CHANNELS[0]):
        """The message, which later updates change in place."""
        (message,) = eventually(lambda: self.about(request_id, channel))
        return message

    def press(self, user, button, channel=CHANNELS[0]):
        payload = {
            "type": "block_actions",
            "user": {"id": user, "team_id": "T0TEAM"},
            "team": {"id": "T0TEAM"},
            "channel": {"id": channel},
            "actions": [{**button, "block_id": "b1", "action_ts": "1700000001.000001"}],
        }
        envelope = {"envelope_id": str(uuid.uuid4()), "type": "interactive", "payload": payload}
        eventually(lambda: self._sockets)[-1].send(
            json.dumps({**envelope, "accepts_response_payload": False})
        )
        eventually(lambda: envelope["envelope_id"] in self._acknowledged)

    def answer_to(self, user, button):
        """Presses, and returns what only that user is then told."""
        before = len(self.whispers)
        self.press(user, button)
        (whisper,) = eventually(lambda: self.whispers[before:])
        assert whisper["user"] == user
        return words_of(whisper["blocks"])

    def drop_sockets(self):
        for socket in list(self._sockets):
            socket.close()
        eventually(lambda: not self._sockets)

    def close(self):
        self.may_answer.set()
        self._socket_server.shutdown()
        self._api.shutdown()
        self._api.server_close()
