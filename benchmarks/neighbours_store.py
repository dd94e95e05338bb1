"""Scenarios for neighbours.py: what can happen to the store in one agent's write."""

import sys
import time
from contextlib import closing
from uuid import uuid4

import seeding
from harness import PROJECT, submission

from sayso.check.postgres import private_cluster
from sayso.core import limits
from sayso.core.errors import Unavailable
from sayso.core.protocol import Submit

sys.path.append(str(PROJECT))
from tests.support.stuck_pooler import StuckPooler


def silent_connection(scene):
    """a connection to PostgreSQL that goes silent in mid-write"""
    url = scene.stack.enter_context(private_cluster(is_durable=True))
    pooler = scene.stack.enter_context(closing(StuckPooler(url)))
    gate = scene.start(database_url=pooler.url).gate("first", seeding.FILES)

    def write():
        submit, started = Submit(submission=submission(waiter := str(uuid4()), path=waiter)), time.monotonic()
        pooler.stick_at("INSERT INTO requests", "end")
        try:
            gate.send(submit)
        except Unavailable as error:
            assert "was silent" in str(error), error
        else:
            raise AssertionError("The write met no silence.")
        assert gate.send(submit)["status"] == "pending"
        assert time.monotonic() - started < limits.OUTAGE

    return write


SCENARIOS = [silent_connection]
