"""A store with 100,000 finished requests and 1,000,000 log entries, beside an empty one."""

from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from urllib.parse import urlsplit
from uuid import uuid4

import log
import seeding
from harness import Node, medians, scratch_folder, submission, timed

from sayso.config.home import Home
from sayso.core.protocol import CloseRelay, Register, Submit, Wait

REQUESTS = 100_000


class Store:
    def __init__(self, stack, count):
        home = Home(scratch_folder(stack))
        self.request_id = seeding.seed(home, count)
        seeding.index(home)
        self.node = Node(stack, home=home)
        self.key = self.node.new_key("writer")
        self.gate = self.node.gate("writer", seeding.FILES, self.key)
        self.browser = stack.enter_context(closing(HTTPConnection(urlsplit(self.node.url).netloc)))

    def submit(self):
        assert (
            self.gate.send(Submit(submission=submission(str(uuid4()), path=str(uuid4()))))["status"]
            == "pending"
        )

    def new_relay(self):
        gate = self.node.gate("writer", seeding.FILES, self.key)
        gate.send(Register(tools=[], complete=True))
        assert gate.send(Wait(cursor=-1, running=[], seconds=0))["requests"] == []
        gate.send(CloseRelay())

    def page(self, path):
        self.browser.request("GET", path, headers={"Authorization": f"Bearer {self.node.token}"})
        response = self.browser.getresponse()
        assert response.read() and response.status == 200

    def receipt(self):
        assert self.node.admin.get(f"/requests/{self.request_id}/receipt")["entries"]


def measure(stack, report):
    stores = {"large": Store(stack, REQUESTS), "empty": Store(stack, 0)}
    actions = {
        "submit": Store.submit,  # This also fills the queue and the first page of the history.
        "a new relay": Store.new_relay,
        "the inbox": partial(Store.page, path="/"),
        "the history": partial(Store.page, path="/history"),
        "a receipt": Store.receipt,
    }
    for what, action in actions.items():
        times = medians({name: partial(timed, action, store) for name, store in stores.items()}, 20, 5)
        report.compare(f"Large store: {what}, to an empty one", times["large"], times["empty"], 1.5)
    log.compare(stack, report, "Large store", stores["large"].node, Store(stack, REQUESTS // 10).node)
