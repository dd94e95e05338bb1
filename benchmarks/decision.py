"""From a person's approval to the result at the client, beside shugo."""

import random
import subprocess
import time
from functools import partial
from pathlib import Path

import peers
from driver import Driver, check, through
from harness import Node, eventually, medians

SHUGO_POLL = 0.25


def hold(driver, look):
    driver.send(driver.call_line("write", number=driver.sent))
    held = eventually(look)
    time.sleep(random.uniform(0, SHUGO_POLL))  # A person does not keep step with a poll.
    return held


def time_sayso(driver, admin):
    """The clock starts before the decision is sent, so it includes storing it."""
    request = hold(driver, lambda: next(admin.requests("pending"), None))
    started = time.perf_counter()
    admin.decide(request["id"], "approve")
    reply = driver.receive()
    elapsed = time.perf_counter() - started
    check(reply, driver.sent, 100)
    return elapsed


def time_shugo(driver, variables):
    """The clock starts when its command has written the decision's file."""
    home = Path(variables["SHUGO_HOME"])
    file = hold(driver, lambda: next(home.glob("pending/[!.]*.json"), None))
    with subprocess.Popen(
        [peers.program("shugo"), "approve", file.stem], env=variables, stdout=subprocess.DEVNULL
    ):
        reply = driver.receive()
        ended = time.time()
    check(reply, driver.sent, 100)
    return ended - (home / "approved" / file.name).stat().st_mtime


def measure(stack, report):
    node, peer = Node(stack), peers.shugo(stack)
    relay, shugo = (stack.enter_context(Driver(path)) for path in (through(node), peer))
    paths = {
        "Sayso": partial(time_sayso, relay, node.admin),
        "shugo": partial(time_shugo, shugo, peer.variables),
    }
    times = medians(paths, 45)
    report.compare("Decision to result, to shugo", times["Sayso"], times["shugo"], 0.15)
