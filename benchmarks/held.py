"""A relay and its service with 1,000 calls held, beside a pair with none."""

import time
from functools import partial

import psutil
from driver import Driver, through
from harness import Node, medians
from sql import POLICY

HELD, IDLE_SECONDS = 1000, 24


def cpu_seconds(*processes):
    return sum(sum(psutil.Process(process.pid).cpu_times()[:2]) for process in processes)


def measure(stack, report):
    nodes = {"loaded": Node(stack, POLICY), "unloaded": Node(stack, POLICY)}
    drivers = {name: stack.enter_context(Driver(through(node))) for name, node in nodes.items()}
    node, relay = nodes["loaded"], drivers["loaded"]
    relay.send(b"".join(relay.call_line("write", number=number) for number in range(HELD)))
    relay.time_query()  # It is judged after all of them.

    for what, read, block_size in (("passing", Driver.time_read, 100), ("SQL", Driver.time_query, 20)):
        times = medians({name: partial(read, driver) for name, driver in drivers.items()}, 60, block_size)
        report.compare(
            f"{HELD:,} calls held: a {what} read, to none held", times["loaded"], times["unloaded"], 1.2
        )

    time.sleep(2)
    before = cpu_seconds(node.process, relay.process)
    time.sleep(IDLE_SECONDS)
    share = (cpu_seconds(node.process, relay.process) - before) / IDLE_SECONDS
    report.target(f"{HELD:,} calls held: idle CPU of relay and service", 100 * share, 0.5, "%")
    assert len(list(node.admin.requests("pending"))) == HELD
