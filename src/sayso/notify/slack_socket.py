"""Button presses from Slack, over Socket Mode, which needs no public address. The service checks each."""

from collections.abc import Callable
from typing import Any, NamedTuple

from sayso.config.channels import Slack
from sayso.core import jsontext
from sayso.core.jsontext import Object
from sayso.notify import slack
from sayso.notify.notice import Undelivered


class Press(NamedTuple):
    user: str
    conversation: str
    approves: bool
    request_id: str
    digest: str
    preview: str


class Socket:
    def __init__(self, channel: Slack, on_press: Callable[[Press], None]) -> None:
        self._channel = channel
        self._on_press = on_press
        self._client: Any = None

    def keep_open(self) -> None:
        """Connects, unless it is connected."""
        with slack.as_undelivered():
            from slack_sdk.socket_mode import SocketModeClient

            if self._client is None:
                # Reconnecting is left to the caller, who can tell people why it fails.
                self._client = SocketModeClient(
                    self._channel.app_token or "",
                    slack.SILENT,
                    slack.client(self._channel),
                    auto_reconnect_enabled=False,
                )
                self._client.socket_mode_request_listeners.append(self._receive)
            self._client.connect_to_new_endpoint()
        if not self._client.is_connected():
            raise Undelivered("Slack's socket could not be opened.")

    def close(self) -> None:
        if self._client is not None:
            self._client.close()

    def _receive(self, client: Any, envelope: Any) -> None:
        # Slack wants this within three seconds, however long the decision takes.
        client.send_socket_mode_response({"envelope_id": envelope.envelope_id})
        if envelope.type == "interactive" and (press := _press_in(envelope.payload)):
            self._on_press(press)


def _press_in(payload: Object) -> Press | None:
    user, conversation = (jsontext.object_at(payload, key).get("id") for key in ("user", "channel"))
    match payload, user, conversation:
        case (
            {"type": "block_actions", "actions": [{"action_id": action, "value": str(value)}]},
            str(),
            str(),
        ) if action in (slack.APPROVE, slack.REJECT):
            request_id, digest, preview = [*value.split(" "), "none", "none"][:3]
            return Press(user, conversation, action == slack.APPROVE, request_id, digest, preview)
    return None
