"""Scenarios for neighbours.py: calls and schemas that are costly to judge or to show."""

import uuid
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

from harness import submission

from sayso.core.call import Server
from sayso.core.protocol import Submit

SERVER = Server("first", "0" * 64, "first")


def submitter(node, schema=None, tool="write"):
    """Returns a function that makes a new call of the first agent, which must be held."""
    gate = node.gate("first", SERVER)
    definition = {"name": tool, "inputSchema": schema or {"type": "object", "additionalProperties": True}}

    def submit(**arguments):
        waiter = str(uuid.uuid4())
        state = gate.send(Submit(submission=submission(waiter, tool, definition, number=waiter, **arguments)))
        assert state["status"] == "pending", state
        return state

    return submit


def page(node, path):
    with closing(HTTPConnection(urlsplit(node.url).netloc)) as browser:
        browser.request("GET", path, headers={"Authorization": f"Bearer {node.token}"})
        response = browser.getresponse()
        assert response.status == 200
        return response.read().decode()


def ordinary_calls(scene):
    """small calls that are held, for comparison"""
    submit = submitter(scene.start())
    return lambda: submit(items=[1, 2, 3])


SCENARIOS = [ordinary_calls]
