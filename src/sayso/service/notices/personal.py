"""Letters to one person, by mail and in Slack: of their credentials, their votes and their groups."""

from typing import NamedTuple

from sayso.core import jsontext
from sayso.store import outbox
from sayso.store.people import Principal
from sayso.store.transaction import Transaction

PERSONAL, SIGN_IN = "personal", "sign_in"


class Message(NamedTuple):
    title: str
    text: str
    path: str
    """Of the page that it points to."""
    email: str | None
    slack_id: str | None = None
    ceremony: str | None = None
    """Of a sign-in by mail. Its code is made only as it is sent, so the outbox holds none."""


def tell(transaction: Transaction, person: Principal, title: str, text: str, path: str = "/account") -> None:
    """At the address and the Slack id in `person`, which may be those from before a change."""
    if person.email or person.slack_id:
        message = Message(title, text, path, person.email, person.slack_id)
        outbox.add(transaction, None, PERSONAL, None, person.name, jsontext.dump(message))
