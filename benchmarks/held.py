"""A relay and its service with 1,000 calls held, beside a pair with none."""

import time
from functools import partial

import psutil
import released
from driver import Driver, through
from harness import Node, medians
from sql import POLICY

from sayso.core import limits

HELD, IDLE_SECONDS = 1000, 24


def cpu_seconds(*processes):
    return sum(sum(psutil.Process(process.pid).cpu_times()[:2]) for process in processes)


def hold(relay):
    relay.send(b"".join(relay.call_line("write", number=number) for number in range(HELD)))
    relay.time_query()  # It is judged after all of them.
    return relay


def measure(stack, report):
    nodes = {"loaded": Node(stack, POLICY), "unloaded": Node(stack, POLICY)}
    drivers = {name: stack.enter_context(Driver(through(node))) for name, node in nodes.items()}
    node, relay = nodes["loaded"], hold(drivers["loaded"])

    for what, read, block_size in (("passing", Driver.time_read, 100), ("SQL", Driver.time_query, 20)):
        times = medians({name: partial(read, driver) for name, driver in drivers.items()}, 60, block_size)
        report.compare(
            f"{HELD:,} calls held: a {what} read, to none held", times["loaded"], times["unloaded"], 1.2
        )

    old_node = Node(stack, POLICY, program=released.program())
    pairs = [(node, relay), (old_node, hold(stack.enter_context(Driver(through(old_node)))))]
    # Until a poll has brought each relay the state of them all, and the service has indexed them for search.
    time.sleep(limits.MINUTE + limits.POLL)
    before = [cpu_seconds(service.process, driver.process) for service, driver in pairs]
    time.sleep(IDLE_SECONDS)
    now, old = (
        100 * (cpu_seconds(service.process, driver.process) - start) / IDLE_SECONDS
        for (service, driver), start in zip(pairs, before, strict=True)
    )
    name = f"{HELD:,} calls held: idle CPU of relay and service"
    report.target(name, now, 0.5, "%", f"the release takes {old:.2f}%")
    assert len(list(node.admin.requests("pending"))) == HELD
