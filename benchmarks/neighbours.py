"""A second agent's judged reads while the first does something costly, beside their usual time.

A scenario is a function in the `SCENARIOS` of a module in `MODULES`. Its docstring names it in the report. It is
given a `Scene`, starts the service with `scene.start`, and returns the action that is repeated during the reads.
The action checks its own outcome. NEIGHBOURS=word runs only the scenarios with that word in their names.
"""

import importlib
import json
import multiprocessing
import os
import statistics
import time
from contextlib import ExitStack

from driver import Driver, through
from harness import Node, duration

MODULES = [
    "neighbours_calls",
    "neighbours_http",
    "neighbours_gateway",
    "neighbours_store",
    "neighbours_sql",
]
SECONDS = 2
JUDGED = {"name": "judged", "agent": "second", "tool": "echo", "when": "args.size > 1000", "then": "ask"}


class Scene:
    def __init__(self, stack):
        self.stack = stack

    def start(self, *rules, servers=None, gateway_servers=None, **options):
        """`rules` and `servers` go into the policy, and the rest to `Node`."""
        options |= {"servers": gateway_servers} if gateway_servers else {}
        policy = {"rules": [JUDGED, *rules], "servers": servers or {}}
        self.node = Node(self.stack, json.dumps(policy), **options)
        return self.node


def read_on_command(route, commands):
    """In a process of its own, so that the first agent's work in the benchmark does not delay it."""
    with Driver(route) as driver:
        while commands.recv():
            times = [driver.time_read()]
            while not commands.poll():
                times.append(driver.time_read())
            commands.recv()
            commands.send(times)


def start_reader(stack, node):
    """Returns a function that repeats an action, and gives the times of the reads that were made meanwhile."""
    processes = multiprocessing.get_context("spawn")
    commands, theirs = processes.Pipe()
    route = through(node, "--agent", "second")
    process = processes.Process(target=read_on_command, args=(route, theirs), daemon=True)
    process.start()
    theirs.close()
    stack.callback(process.join)
    stack.callback(lambda: process.is_alive() and commands.send(False))

    def reads_during(action, seconds):
        commands.send(True)
        deadline = time.monotonic() + seconds
        try:
            while time.monotonic() < deadline:
                action()
        finally:
            commands.send(None)
        return commands.recv()

    return reads_during


def idle():
    time.sleep(0.1)


def compare(scenario, report):
    with ExitStack() as stack:
        scene = Scene(stack)
        action = scenario(scene)
        reads_during = start_reader(stack, scene.node)
        for _ in range(2):  # The first may be over before the reader has started.
            reads_during(idle, 0.3)
        usual = reads_during(idle, 1)
        during = reads_during(action, SECONDS)
    # Means, since a median would hide one read that waited for all of the action.
    usual_time, time_during = statistics.mean(usual), statistics.mean(during)
    basis = f"{duration(time_during)} to {duration(usual_time)}; at most {duration(max(during))}"
    report.target(f"Another agent's read beside {scenario.__doc__}", time_during / usual_time, 3, basis=basis)


def measure(stack, report):
    for module in MODULES:
        for scenario in importlib.import_module(module).SCENARIOS:
            if os.environ.get("NEIGHBOURS", "") in f"{module}.{scenario.__name__}":
                compare(scenario, report)
