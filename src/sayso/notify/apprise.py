"""Telegram, Teams, ntfy and the rest, through Apprise. They get names, an outline and a link, and no argument."""

import logging

from sayso.config.channels import Apprise
from sayso.notify.notice import Notice, Undelivered, missing_extra


def send(channel: Apprise, notice: Notice) -> None:
    try:
        import apprise
    except ImportError:
        raise missing_extra("apprise") from None

    # Its warnings quote the URL, which holds the token.
    logging.getLogger("apprise").setLevel(logging.CRITICAL + 1)
    services = apprise.Apprise()
    if not services.add(channel.url):
        raise Undelivered("Apprise cannot use this `url`. Compare it with the form in Apprise's manual.")
    body = "\n".join(filter(None, (notice.status, notice.url)))
    if not services.notify(body, notice.title, body_format=apprise.NotifyFormat.TEXT):
        raise Undelivered("Apprise could not deliver it. Try the `url` with `apprise -vv -b test URL`.")
