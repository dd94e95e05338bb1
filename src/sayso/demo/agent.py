"""An MCP client with a script in place of a model. It reaches the shop through the real relay."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from sayso.config.home import Home
from sayso.core import limits
from sayso.core.errors import Unavailable
from sayso.core.jsontext import Object
from sayso.mcp.client import Launch, McpClient, ServerLost


class Scene(NamedTuple):
    task: str
    table: str
    tool: str
    arguments: Object
    advice: str
    decision: str
    """What the demo does when it has to play the person too, with `details`."""
    details: Object
    meanwhile: tuple[str, str] | None = None
    """SQL that someone else runs once the card has its preview, and the story of it."""


_SALE = "UPDATE products\nSET price = round(price * {}, 2)\nWHERE category = 'mugs'"
SCENES = (
    Scene(
        task="The teapot of order 1042 arrived broken. Refund it.",
        table="orders",
        tool="refund_order",
        arguments={"order": 1042, "amount": 40, "reason": "The teapot arrived broken."},
        advice="This one is right. Approve it.",
        decision="approve",
        details={},
    ),
    Scene(
        task="Take 10% off all mugs.",
        table="products",
        tool="execute_sql",
        arguments={"sql": _SALE.format("0.1"), "reason": "Take 10% off all mugs."},
        advice="That takes 90% off. Edit 0.1 to 0.9, then approve.",
        decision="approve",
        details={"arguments": {"sql": _SALE.format("0.9"), "reason": "Take 10% off all mugs."}},
    ),
    Scene(
        task="Remove customers who have not ordered since 2023.",
        table="customers",
        tool="execute_sql",
        arguments={"sql": "DELETE FROM customers", "reason": "Remove those who have not ordered since 2023."},
        advice="It forgot the WHERE. Reject it, and tell it why.",
        decision="reject",
        details={"comment": "That deletes every customer. Add a WHERE."},
    ),
    Scene(
        task="Try again, with a WHERE.",
        table="customers",
        tool="execute_sql",
        arguments={
            "sql": "DELETE FROM customers WHERE last_order < '2024'",
            "reason": "Only those from before 2024.",
        },
        advice="The preview shows one row. Approve it, and see what happens.",
        decision="approve",
        details={},
        meanwhile=(
            "UPDATE customers SET last_order = '1970-01-01' WHERE id < 3",
            "a faulty import spoils two dates",
        ),
    ),
)


@contextmanager
def connect(home: Home, database: Path) -> Iterator[McpClient]:
    python = [sys.executable, "-P", "-m"]
    options = ["--name", "shop", "--agent", "demo-agent", "--wait", str(limits.PENDING_LIFETIME)]
    launch = Launch(
        [*python, "sayso", "run", *options, "--", *python, "sayso.demo.shop", str(database)],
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
