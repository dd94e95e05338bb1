"""The inbox with 2,000 pending requests of one agent, beside a tenth of that."""

from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from urllib.parse import urlsplit

import seeding
from harness import Node, medians, scratch_folder, submission, timed

from sayso.config.home import Home
from sayso.service.requests import submissions

PENDING = 2000
PAGES = {
    "the first card": "/",
    "the news for an open page": "/inbox/live?newest=1000000",
    "the whole queue": "/queue",
}


class Flood:
    def __init__(self, stack, count):
        home = Home(scratch_folder(stack))
        with closing(seeding.open_store(home)) as service:
            for number in range(count):
                submissions.submit(service, seeding.AGENT, "relay", submission(str(number), path=str(number)))
        self.node = Node(stack, home=home)
        self.browser = stack.enter_context(closing(HTTPConnection(urlsplit(self.node.url).netloc)))

    def page(self, path):
        self.browser.request("GET", path, headers={"Authorization": f"Bearer {self.node.token}"})
        response = self.browser.getresponse()
        assert response.read() and response.status == 200


def measure(stack, report):
    floods = {"large": Flood(stack, PENDING), "small": Flood(stack, PENDING // 10)}
    for what, path in PAGES.items():
        times = medians({name: partial(timed, flood.page, path) for name, flood in floods.items()}, 20, 5)
        report.compare(f"2,000 pending: {what}, to 200", times["large"], times["small"], 2)
