"""An MCP client with a script in place of a model. It reaches the shop through the real `sayso db`."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from sayso.config.home import Home
from sayso.core import limits
from sayso.core.errors import Unavailable
from sayso.core.jsontext import Object
from sayso.mcp.client import Launch, McpClient, ServerLost


class Scene(NamedTuple):
    task: str
    table: str
    sql: str
    advice: str
    decision: str = "approve"
    """What the demo does when it has to play the person too, with `details`."""
    details: Object = {}
    meanwhile: tuple[str, str] | None = None
    """SQL that someone else runs once the card has its preview, and the story of it."""
    regret: str | None = None
    """Why the person then wants it undone."""


_SALE = "UPDATE products\nSET price = round(price * {}, 2)\nWHERE category = 'mugs'"
SCENES = (
    Scene(
        task="The teapot of order 1042 arrived broken. Refund it.",
        table="orders",
        sql="UPDATE orders SET refunded = total WHERE id = 1042",
        advice="This one is right. Approve it.",
    ),
    Scene(
        task="Take 10% off all mugs.",
        table="products",
        sql=_SALE.format("0.1"),
        advice="That takes 90% off. Edit 0.1 to 0.9, then approve.",
        details={"arguments": {"sql": _SALE.format("0.9")}},
    ),
    Scene(
        task="Remove customers who have not ordered since 2023.",
        table="customers",
        sql="DELETE FROM customers",
        advice="It forgot the WHERE. Reject it, and tell it why.",
        decision="reject",
        details={"comment": "That deletes every customer. Add a WHERE."},
    ),
    Scene(
        task="Try again, with a WHERE.",
        table="customers",
        sql="DELETE FROM customers WHERE last_order < '2024'",
        advice="The preview shows one row. Approve it, and see what happens.",
        meanwhile=(
            "UPDATE customers SET last_order = '1970-01-01' WHERE id < 3",
            "a faulty import spoils two dates",
        ),
    ),
    Scene(
        task="Close the account of two@example.com.",
        table="orders",
        sql="DELETE FROM customers WHERE email = 'two@example.com'",
        advice="Their orders go with them, by a foreign key. Approve it.",
        regret="The accountant needs those orders.",
    ),
)


def url_of(database: Path) -> str:
    return f"sqlite:///{quote(database.as_posix())}"


@contextmanager
def connect(home: Home, database: Path) -> Iterator[McpClient]:
    options = ["--name", "shop", "--agent", "demo-agent", "--wait", str(limits.PENDING_LIFETIME)]
    launch = Launch(
        [sys.executable, "-P", "-m", "sayso", "db", *options, url_of(database)],
        {**os.environ, "SAYSO_HOME": str(home.path)},
        timeout=limits.PENDING_LIFETIME + limits.MINUTE,
        directory=str(database.parent),
    )
    client = McpClient(launch, "sayso-demo", can_elicit=False)
    try:
        client.initialize()
        yield client
    except ServerLost as error:
        raise Unavailable(f"The demo cannot go on: {error}.") from None
    finally:
        client.close(is_urgent=False)  # The relay logs its last reads as it ends.
