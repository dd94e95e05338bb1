"""Three nodes on one PostgreSQL, which are killed while people and agents race.

CLUSTER_REQUESTS=2000 gives the full run; pass `--timeout 0` with it.
"""

import http.client
import http.server
import os
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

from sayso.client.connection import Connection
from sayso.core.errors import Conflict, Unavailable
from tests.support.installation import Installation
from tests.support.peers import eventually, held

pytestmark = pytest.mark.slow

REQUESTS = int(os.environ.get("CLUSTER_REQUESTS", 48))
AGENTS = 2
AT_ONCE = 6
# What people do to a request, all at the same moment.
FATES = [("approve", "approve")] * 5 + [("approve", "reject")] * 3 + [("reject",), ()]


class Balancer(http.server.ThreadingHTTPServer):
    """Sends each HTTP request to a random node, and answers 502 if that one fails."""

    request_queue_size = 128

    def __init__(self, ports):
        super().__init__(("127.0.0.1", 0), Forwarder)
        self.ports, self.random = ports, random.Random(8)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.served = Counter()

    def handle_error(self, request, client_address):
        """Clients hang up on their polls."""


class Forwarder(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, answer = 502, b""
        for port in self.server.random.sample(self.server.ports, len(self.server.ports)):
            with closing(http.client.HTTPConnection("127.0.0.1", port)) as node:
                try:
                    node.connect()
                except OSError:
                    continue
                with suppress(OSError, http.client.HTTPException):
                    node.request(self.command, self.path, body, dict(self.headers))
                    response = node.getresponse()
                    status, answer = response.status, response.read()
                    self.server.served[port] += 1
                break
        self.wfile.write(b"HTTP/1.1 %d -\r\nContent-Length: %d\r\n\r\n%s" % (status, len(answer), answer))

    do_GET = do_POST = do_PUT = do_DELETE = forward


class Cluster:
    """The first two nodes share a home, and the third has its own."""

    def __init__(self, folder, database_url):
        self.sayso = Installation(folder, database_url=database_url)
        (folder / "elsewhere").mkdir()
        self.elsewhere = Installation(folder / "elsewhere", database_url=database_url)
        self.ports = []
        while len(self.ports) < 3:
            self.ports = list({*self.ports, Installation.free_port()})
        self.balancer = Balancer(self.ports)
        self.nodes = {}
        threading.Thread(target=self.balancer.serve_forever, daemon=True).start()

    def start(self, *indexes):
        for index in indexes:
            host = self.elsewhere if index == 2 else self.sayso
            options = ["--port", str(self.ports[index]), "--public-url", self.balancer.url]
            with (host.folder / f"node{index}.stderr").open("ab") as errors:
                self.nodes[index] = host.spawn([host.program, "serve", *options], stderr=errors)
        for index in indexes:
            eventually(lambda index=index: self.is_ready(index))

    def is_ready(self, index):
        assert self.nodes[index].poll() is None, f"node {index} has ended"
        with suppress(OSError), closing(http.client.HTTPConnection("127.0.0.1", self.ports[index])) as node:
            node.request("GET", "/readyz")
            return node.getresponse().status == 200
        return False

    def kill(self, index):
        self.nodes[index].kill()
        self.nodes[index].wait()

    def send(self, token, method, path, **fields):
        """Through the balancer, until a node answers."""

        def answer():
            with closing(Connection(self.balancer.url)) as connection, suppress(Unavailable):
                return [connection.send(method, path, fields, token)]
            time.sleep(0.1)
            return None

        return eventually(answer)[0]

    def everything(self, path, key, cursor, after=None):
        found = []
        while page := self.send(self.sayso.token, "GET", path, after=after, limit=1000)[key]:
            found += page
            after = page[-1][cursor]
        return found


@pytest.fixture
def cluster(tmp_path, postgres):
    cluster = Cluster(tmp_path, postgres.new_database())
    yield cluster
    cluster.sayso.close()
    cluster.elsewhere.close()
    cluster.balancer.shutdown()
    cluster.balancer.server_close()
    assert cluster.sayso.crashes() + cluster.elsewhere.crashes() == []


def test_no_request_is_lost_run_twice_or_run_unapproved(cluster, postgres):
    cluster.start(0, 1, 2)  # All at once, on an empty database.
    sayso, dice = cluster.sayso, random.Random(8)
    people = [sayso.new_token(name, "approver") for name in ("bo", "cy")]
    server = sayso.simulator()
    twins = []
    for agent in range(AGENTS):
        remote = {"SAYSO_URL": cluster.balancer.url, "SAYSO_AGENT_KEY": sayso.new_token(f"a{agent}", "agent")}
        twins.append([sayso.relay(server, wait=wait, **remote) for wait in (0, 2)])
    fates = [dice.choice(FATES) for _ in range(REQUESTS)]
    ids, acknowledged, done = {}, {}, []

    def decide(n, person, decision):
        with suppress(Conflict):
            cluster.send(person, "POST", f"/requests/{ids[n]}/{decision}")
            acknowledged.setdefault(n, set()).add(decision)

    def resume(n, relay):
        unfinished = {"approved", "running", "unavailable", *(["pending"] if fates[n] else [])}
        eventually(
            lambda: held(relay.result(relay.start_resume(ids[n]))).get("status") not in unfinished, 120
        )

    def live(n):
        relays = twins[n % AGENTS]
        ids[n] = eventually(lambda: held(relays[0].call("write", {"n": n}))["id"])
        with ThreadPoolExecutor(4) as racers:
            races = [racers.submit(resume, n, relay) for relay in relays[: 2 if fates[n] else 1]]
            races += [racers.submit(decide, n, *each) for each in zip(people, fates[n], strict=False)]
        done.append(n)
        for race in races:
            race.result()

    # Each node is killed in turn and then the database, at even steps through the run.
    faults = [0, 2, "database"] if REQUESTS < 200 else [0, 1, 2, "database"] * (REQUESTS // 200)
    with ThreadPoolExecutor(AT_ONCE) as agents:
        lives = [agents.submit(live, n) for n in range(REQUESTS)]
        try:
            for step, fault in enumerate(faults, 1):
                eventually(lambda step=step: len(done) >= step * REQUESTS // (len(faults) + 2), 180)
                if fault == "database":
                    with postgres.crashed():
                        assert not cluster.is_ready(1)
                else:
                    cluster.kill(fault)
                    cluster.start(fault)
            for each in lives:
                each.result()
        finally:
            agents.shutdown(cancel_futures=True)

    def settled():
        stored = {
            each["id"]: each["status"] for each in cluster.everything("/requests", "requests", "number")
        }
        return set(stored.values()) <= {"succeeded", "rejected", "pending"} and stored

    statuses = eventually(settled)
    effects = Counter(call["n"] for call in server.calls("write"))
    assert sorted(statuses) == sorted(ids.values())
    assert len(statuses) == REQUESTS
    ending = {"approve": "succeeded", "reject": "rejected"}
    for n, fate in enumerate(fates):
        status = statuses[ids[n]]
        assert status in ({ending[decision] for decision in fate} or {"pending"})
        assert {ending[decision] for decision in acknowledged.get(n, ())} <= {status}
        assert effects[n] == (status == "succeeded")

    log = cluster.everything("/log", "entries", "index", after=-1)
    assert [entry["index"] for entry in log] == list(range(len(log)))
    assert sum(entry["event"] == "request.running" for entry in log) == effects.total() > 0
    assert set(cluster.balancer.served) == set(cluster.ports)
    assert sayso.status()["pid"] in (cluster.nodes[0].pid, cluster.nodes[1].pid)
    print(f"{Counter(statuses.values())}, {effects.total()} effects, {Counter(faults)}")
