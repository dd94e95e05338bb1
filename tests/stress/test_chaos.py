"""Writes through real relays, while relay, service and server are killed or frozen and the store's disk fills.

CHAOS_WRITES=10000 gives the full run; pass `-s --timeout 0` with it. CHAOS_SEED picks other faults.
"""

import os
import random
import signal
import subprocess
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import psutil
import pytest

from sayso.core import lifecycle, limits
from sayso.core.errors import Conflict, Unavailable
from tests.support.nursery import QuickInstallation
from tests.support.peers import eventually, held

pytestmark = pytest.mark.slow

WRITES = int(os.environ.get("CHAOS_WRITES", 70))
SEED = int(os.environ.get("CHAOS_SEED", 1))
IS_LONG = WRITES >= 1000
AGENTS = 2
AT_ONCE = 8
FATES = ["allowed"] * 7 + ["approved"] * 6 + ["edited"] * 3 + ["rejected"] * 3 + ["undecided"]
FREEZES = ["frozen relay", "frozen service", "frozen server", "frozen and replaced relay"]
FAULTS = [(each,) for each in ("disk", "server", "relay", "service", *FREEZES)]
FAULTS_TOGETHER = [
    ("relay", "service"),
    ("server", "service"),
    ("disk", "relay"),
    ("disk", "service"),
    ("frozen and replaced relay", "service"),
]
POLICY = """
rules:
  - name: small
    when: args.amount < 10
    then: allow
"""


class Agent:
    """A client that starts its relay again when that has ended."""

    def __init__(self, sayso, name):
        self._sayso, self._name, self._lock = sayso, name, threading.Lock()
        self.server = sayso.simulator()
        self.client, self.restarts, self.given_up_on = None, -1, None

    def _has_ended(self, client):
        return client.process.poll() is not None or client is self.given_up_on

    def call(self, tool, arguments):
        """None if the relay ended before it answered."""
        with self._lock:
            if self.client is None or self._has_ended(self.client):
                self.client = self._sayso.relay(self.server, "--agent", self._name, wait=0, modern=True)
                self.restarts += 1
            client = self.client
            try:
                call_id = client.start_call(tool, arguments)
            except OSError:
                return None
        eventually(lambda: client.has_reply(call_id) or self._has_ended(client), 120)
        if not client.has_reply(call_id) and client is not self.given_up_on:
            client.wait()
        return client.reply(call_id).get("result") if client.has_reply(call_id) else None

    def servers(self):
        with suppress(psutil.NoSuchProcess):
            children = psutil.Process(self.client.process.pid).children()
            return [server for server in children if server.cmdline() == self.server.command]
        return []


@contextmanager
def frozen(processes):
    def signal_all(number):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    signal_all(signal.SIGSTOP)
    try:
        yield
    finally:
        signal_all(signal.SIGCONT)


class Disk:
    """The long run has a small file system of its own, if it may mount one. Otherwise the service may not write."""

    def __init__(self, sayso):
        self._sayso, self._folder = sayso, sayso.home.path
        self._folder.mkdir()
        mount = ["mount", "-t", "tmpfs", "-o", "size=256m,mode=700", "tmpfs", self._folder]
        self.is_own = IS_LONG and subprocess.run(mount, capture_output=True).returncode == 0

    @contextmanager
    def full(self):
        if self.is_own:
            assert self._folder.is_mount()
            with suppress(OSError), (self._folder / "filler").open("wb", buffering=0) as filler:
                while True:
                    filler.write(bytes(limits.MIB))
            try:
                yield
            finally:
                (self._folder / "filler").unlink()
        else:
            service = psutil.Process(eventually(self._sayso.status)["pid"])
            room = service.rlimit(psutil.RLIMIT_FSIZE)
            service.rlimit(psutil.RLIMIT_FSIZE, (0, room[1]))
            yield
            with suppress(psutil.NoSuchProcess):
                service.rlimit(psutil.RLIMIT_FSIZE, room)

    def close(self):
        if self.is_own:
            subprocess.run(["umount", "--lazy", self._folder], check=True)


class Run:
    def __init__(self, sayso, disk):
        self._sayso, self._disk, self._dice = sayso, disk, random.Random(SEED)
        self.agents = [Agent(sayso, f"agent{n}") for n in range(AGENTS)]
        self.fates = [self._dice.choice(FATES) for _ in range(WRITES)]
        self.started, self.faults = 0, Counter()
        self.ids, self.told, self.lost_answers, self.refusals = {}, {}, Counter(), 0

    def asked(self, n):
        return {"n": n, "amount": 1 if self.fates[n] == "allowed" else 100}

    def approved(self, n):
        return {"n": n, "amount": 50} if self.fates[n] == "edited" else self.asked(n)

    def live(self, n):
        self.started += 1
        agent = self.agents[n % AGENTS]
        restarts = agent.restarts
        status = eventually(lambda: self._hear(n, "write", self.asked(n)), 300)
        if self.fates[n] != "allowed":
            assert status == "pending"
            if self.fates[n] == "undecided":
                return
            eventually(lambda: self._decide(n), 300)

        def has_ended():
            status = self._hear(n, "sayso_resume", {"id": self.ids[n]})
            # A killed relay's claim takes half a minute to lapse, which only the long run waits for.
            is_left = status == "running" and agent.restarts > restarts and not IS_LONG
            return is_left or status not in (None, *lifecycle.OPEN)

        if status in lifecycle.OPEN:
            eventually(has_ended, 300)

    def _hear(self, n, tool, arguments):
        """The status that the agent is told, if any."""
        result = self.agents[n % AGENTS].call(tool, arguments)
        if result is None:
            self.lost_answers[n] += 1
            return None
        request = held(result) if result.get("isError") else {"status": "succeeded"}
        if request["status"] == "unavailable":
            self.refusals += 1
            time.sleep(0.1)
            return None
        if request.get("id"):
            assert self.ids.setdefault(n, request["id"]) == request["id"]
        self.told[n] = request["status"]
        return request["status"]

    def _decide(self, n):
        decision = "reject" if self.fates[n] == "rejected" else "approve"
        edit = {"arguments": self.approved(n)} if self.fates[n] == "edited" else {}
        try:
            with suppress(Conflict):  # An earlier try was stored, and its answer lost.
                self._sayso.admin.twin().decide(self.ids[n], decision, **edit)
        except Unavailable:
            self.refusals += 1
            time.sleep(0.1)
            return False
        return True

    def wreak(self, has_failed):
        faults = FAULTS
        if IS_LONG:
            faults = (FAULTS * 2 + FAULTS_TOGETHER) * (WRITES // 1000)
            self._dice.shuffle(faults)
        moments = sorted(self._dice.sample(range(2 * AT_ONCE, WRITES - AT_ONCE), len(faults)))
        for moment, fault in zip(moments, faults, strict=True):
            eventually(lambda moment=moment: self.started >= moment or has_failed(), 400)
            if has_failed():
                return
            time.sleep(self._dice.uniform(0, 0.03))
            self._strike(fault, self._dice.choice(self.agents))
            self.faults.update(fault)

    def _strike(self, fault, agent):
        if fault[0] == "disk":
            seconds = self._dice.choice([1] * 7 + [limits.OUTAGE + 1]) if IS_LONG else 0.3
            eventually(self._sayso.status)  # On a full disk, a service that was just killed cannot start.
            with self._disk.full():
                time.sleep(seconds / 2)
                if fault[1:]:
                    self._strike(fault[1:], agent)
                time.sleep(seconds / 2)
            return
        for victim in fault:
            if victim == "service":
                eventually(self._sayso.status)
                self._sayso.kill_service()
            elif victim == "relay":
                agent.client.kill()
            elif victim == "server":
                for server in agent.servers():
                    with suppress(psutil.NoSuchProcess):
                        server.kill()
            elif victim == "frozen and replaced relay":
                self._replace_frozen(agent)
            else:
                self._freeze(victim, agent)

    def _freeze(self, victim, agent):
        processes = {
            "frozen relay": lambda: [agent.client.process],
            "frozen service": lambda: [psutil.Process(eventually(self._sayso.status)["pid"])],
            "frozen server": agent.servers,
        }[victim]()
        with frozen(processes):
            time.sleep(
                self._dice.choice([1] * 5 + [limits.CHALLENGE + 2] * 4 + [limits.LEASE + 5])
                if IS_LONG
                else 0.3
            )

    def _replace_frozen(self, agent):
        """Its client gives up on it, repeats every open call through a new relay, and only later ends the old one."""
        client = agent.client
        with frozen([client.process]):
            time.sleep(0.5)
            agent.given_up_on = client
            time.sleep(2 * limits.CHALLENGE)
            client.kill()


@pytest.fixture
def run(tmp_path):
    sayso = QuickInstallation(tmp_path)
    disk = Disk(sayso)
    try:
        sayso.write_policy(POLICY)
        assert sayso.pending() == []
        yield sayso, Run(sayso, disk)
        sayso.close()
        sayso.verify_log()
        # A server whose relay was killed complains of its pipe, in the relay's log.
        crashes = [crash for log in sayso.crashes() for crash in log.split("Traceback")[1:]]
        assert [crash for crash in crashes if "simulator.py" not in crash] == []
    finally:
        sayso.close()
        disk.close()


def test_no_write_is_lost_run_twice_or_run_unapproved(run):
    sayso, run = run
    failures = []
    with ThreadPoolExecutor(AT_ONCE) as pool:
        lives = [pool.submit(run.live, n) for n in range(WRITES)]
        for life in lives:
            life.add_done_callback(
                lambda life: life.cancelled() or not life.exception() or failures.append(life)
            )
        try:
            run.wreak(lambda: failures)
            for life in [*failures, *lives]:
                life.result()
        finally:
            pool.shutdown(cancel_futures=True)

    if IS_LONG:
        eventually(lambda: not list(sayso.admin.requests("running")), 2 * limits.LEASE)
    stored = {request["id"]: request for request in sayso.admin.requests(None)}
    statuses, effects = defaultdict(Counter), defaultdict(list)
    for request in stored.values():
        statuses[request["arguments"]["n"]][request["status"]] += 1
    for agent in run.agents:
        for arguments in agent.server.calls():
            effects[arguments["n"]].append(arguments)

    assert sorted(statuses) == list(range(WRITES))
    assert all(stored[request_id]["arguments"]["n"] == n for n, request_id in run.ids.items())
    for n, fate in enumerate(run.fates):
        its, told = statuses[n], run.told[n]
        story = (n, fate, told, its, effects[n])
        assert its.total() == 1, story
        assert all(effect == run.approved(n) for effect in effects[n]), story
        sent = its["succeeded"] + its["unknown"] + its["running"]
        assert max(its["succeeded"], told == "succeeded") <= len(effects[n]) <= sent, story
        if fate in ("rejected", "undecided"):
            assert told == stored[run.ids[n]]["status"] == ("rejected" if fate == "rejected" else "pending")
            assert sent == 0, story
        else:
            assert told in ("succeeded", "failed", "unknown", "running"), story

    counts = Counter(len(each) for each in effects.values())
    # A fault can spoil only the writes that are under way.
    spoiled = sum(told in ("failed", "unknown", "running") for told in run.told.values())
    assert spoiled <= AT_ONCE * run.faults.total() and counts[1] > WRITES / 3
    assert sum(agent.restarts for agent in run.agents) > 0
    print(f"{Counter(run.fates)}\n{sum(statuses.values(), Counter())}\n{run.faults}")
    print(f"Writes by their number of effects: {counts}. Entries: {len(sayso.log())}.")
    print(f"Answers lost: {run.lost_answers.total()}. Refusals in an outage: {run.refusals}.")
