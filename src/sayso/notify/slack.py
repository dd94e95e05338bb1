"""Messages to Slack, through its Web API.

Whatever Sayso did not word itself goes into rich text, where Slack reads no markup and no mention.
"""

import html
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException
from typing import TYPE_CHECKING, Any

from sayso.config.channels import Slack
from sayso.core import display, limits
from sayso.core.jsontext import Object
from sayso.notify.notice import Notice, Undelivered, missing_extra

if TYPE_CHECKING:
    from slack_sdk import WebClient

APPROVE, REJECT = "sayso_approve", "sayso_reject"
# The library's own lines quote addresses and answers.
SILENT = logging.Logger("slack", logging.CRITICAL + 1)

_STATUS_CHARS = 1000
# Slack would fetch any address in a call's arguments, and that alone can have an effect.
_NO_UNFURLING = {"unfurl_links": False, "unfurl_media": False}
_GONE = ("message_not_found", "channel_not_found", "cant_update_message", "edit_window_closed", "is_inactive")
_ADVICE = {
    "not_in_channel": "Invite the app to the channel.",
    "channel_not_found": "Check the channel's id, and invite the app to it.",
    "invalid_auth": "Check the tokens.",
    "missing_scope": "The bot token needs chat:write, and the app-level token connections:write.",
}


class Refused(Undelivered):
    def __init__(self, code: str, pause: float) -> None:
        super().__init__(f"Slack answered {code}. {_ADVICE.get(code, '')}".strip(), pause)
        self.code = code


def post(channel: Slack, notice: Notice) -> str:
    """Returns a handle on the message."""
    answer = _send_blocks(channel, notice, "chat.postMessage", channel=channel.channel, **_NO_UNFURLING)
    return f"{answer['channel']} {answer['ts']}"


def tell(channel: Slack, user: str, notice: Notice) -> None:
    """In the app's direct messages."""
    _send_blocks(channel, notice, "chat.postMessage", channel=user, **_NO_UNFURLING)


def update(channel: Slack, handle: str, notice: Notice) -> bool:
    """False if the message is out of reach for good, as when someone has deleted it."""
    conversation, timestamp = handle.split()
    try:
        _send_blocks(channel, notice, "chat.update", channel=conversation, ts=timestamp)
    except Refused as refusal:
        if refusal.code not in _GONE:
            raise
        return False
    return True


def follow_up(channel: Slack, handle: str, notice: Notice) -> None:
    """A reply that the whole channel sees, since an update alerts nobody."""
    conversation, timestamp = handle.split()
    where = {"channel": conversation, "thread_ts": timestamp, "reply_broadcast": True}
    _call(channel, "chat.postMessage", **where, **_plain(notice.title), **_NO_UNFURLING)


def whisper(channel: Slack, conversation: str, user: str, text: str) -> None:
    blocks = [_rich(_part("section", text))]
    _call(channel, "chat.postEphemeral", channel=conversation, user=user, blocks=blocks, **_plain(text))


def check_app_token(channel: Slack) -> None:
    with as_undelivered():
        client(channel).apps_connections_open(app_token=channel.app_token or "")


def client(channel: Slack) -> "WebClient":
    try:
        from slack_sdk import WebClient
    except ImportError:
        raise missing_extra("slack") from None
    # The outbox does the retrying.
    return WebClient(
        channel.bot_token, channel.api_url, limits.NOTICE_TIMEOUT, logger=SILENT, retry_handlers=[]
    )


@contextmanager
def as_undelivered() -> Iterator[None]:
    try:
        from slack_sdk.errors import SlackApiError, SlackClientError
    except ImportError:
        raise missing_extra("slack") from None
    try:
        yield
    except SlackApiError as error:
        code = str(error.response.get("error"))
        headers = {name.lower(): value for name, value in getattr(error.response, "headers", {}).items()}
        pause = str(headers.get("retry-after"))
        raise Refused(
            code if re.fullmatch(r"[a-z_]{1,60}", code) else "with an error",
            int(pause) if pause.isdecimal() else 0,
        ) from None
    except (SlackClientError, OSError, HTTPException) as error:
        raise Undelivered(f"Slack could not be reached ({type(error).__name__}).") from None


def _call(channel: Slack, method: str, /, **fields: Any) -> Any:
    with as_undelivered():
        return client(channel).api_call(method, json=fields)


def _send_blocks(channel: Slack, notice: Notice, method: str, /, **fields: Any) -> Any:
    fields |= _plain(notice.title)
    try:
        return _call(channel, method, blocks=_blocks(channel, notice), **fields)
    except Refused as refusal:
        # Slack also limits a message as a whole, and does not say to what.
        if refusal.code not in ("msg_blocks_too_long", "msg_too_long", "invalid_blocks"):
            raise
    bare = notice._replace(details="", gap="Slack cannot show this call.")
    return _call(channel, method, blocks=_blocks(channel, bare), **fields)


def _plain(text: str) -> Object:
    """What Slack shows in an alert."""
    return {"text": html.escape(text, quote=False), "parse": "none", "link_names": False}


def _blocks(channel: Slack, notice: Notice) -> list[Object]:
    notice = notice.within(limits.SLACK_DETAILS_CHARS)
    parts = [_part("section", notice.title, style={"bold": True})]
    if notice.details:
        parts.append(_part("preformatted", notice.details))
    parts += [
        _part("section", display.shortened(text, _STATUS_CHARS))
        for text in (notice.gap, notice.status)
        if text
    ]
    can_decide_here = notice.digest and channel.app_token and not (notice.gap or notice.needs_passkey)
    label = "See all of it and decide in Sayso" if notice.digest and not can_decide_here else "Open in Sayso"
    parts.append(_part("section", label, type="link", url=notice.url))
    blocks = [_rich(part) for part in parts]
    if can_decide_here:
        buttons = [
            {
                "type": "button",
                "action_id": action,
                "text": {"type": "plain_text", "text": text},
                "style": style,
                "value": f"{notice.request_id} {notice.digest} {notice.preview or 'none'}",
            }
            for action, text, style in ((APPROVE, "Approve", "primary"), (REJECT, "Reject", "danger"))
        ]
        blocks.append({"type": "actions", "elements": buttons})
    return blocks


def _rich(part: Object) -> Object:
    return {"type": "rich_text", "elements": [part]}


def _part(kind: str, text: str, **more: Any) -> Object:
    return {"type": f"rich_text_{kind}", "elements": [{"type": "text", "text": text, **more}]}
