"""An MCP client with a script in place of a model. It reaches the shop through the real relay."""

import itertools
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from sayso.config.home import Home
from sayso.core import jsontext, limits
from sayso.core.errors import Unavailable
from sayso.core.jsontext import Object
from sayso.core.version import VERSION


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


class Agent:
    def __init__(self, home: Home, database: Path) -> None:
        python = [sys.executable, "-P", "-m"]
        options = ["--name", "shop", "--agent", "demo-agent", "--wait", str(limits.PENDING_LIFETIME)]
        self._relay = subprocess.Popen(
            [*python, "sayso", "run", *options, "--", *python, "sayso.demo.shop", str(database)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=database.parent,
            env={**os.environ, "SAYSO_HOME": str(home.path)},
        )
        self._ids = itertools.count()
        info = {"name": "sayso-demo", "version": VERSION}
        self._start("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info})
        self.result()
        self._send({"method": "notifications/initialized"})

    def start_call(self, tool: str, arguments: Object) -> None:
        self._start("tools/call", {"name": tool, "arguments": arguments})

    def result(self) -> Object:
        assert self._relay.stdout is not None
        reply = jsontext.parse_foreign(self._relay.stdout.readline() or b"{}")
        if "result" not in reply:
            raise Unavailable("The demo's relay has stopped.")
        return jsontext.object_at(reply, "result")

    def close(self) -> None:
        self._relay.communicate()

    def _start(self, method: str, params: Object) -> None:
        self._send({"id": next(self._ids), "method": method, "params": params})

    def _send(self, message: Object) -> None:
        assert self._relay.stdin is not None
        self._relay.stdin.write(jsontext.dump({"jsonrpc": "2.0", **message}) + b"\n")
        self._relay.stdin.flush()
