"""Writes that a rule allows, through real relays: beside the last release, and under a budget that is filling."""

import time
from contextlib import ExitStack, closing

import released
import seeding
from driver import Driver, through
from harness import SAYSO, Node, medians, rates, scratch_folder

from sayso.config.home import Home

AGENTS, SHARES = 8, 50_000
ALLOWED = "rules: [{name: all, tool: write, then: allow}]"
BUDGETED = "rules: [{name: all, tool: write, then: allow, budget: {sum: 1, limit: 1000000, per: 24h}}]"


def with_shares(stack, count):
    home = Home(scratch_folder(stack))
    seeding.seed(home, count)
    with closing(seeding.open_store(home)) as service, service.change() as transaction:
        transaction.write(
            "INSERT INTO shares SELECT id, :name, '1', :now FROM requests", name="budget:all", now=time.time()
        )
    seeding.index(home)
    node = Node(stack, BUDGETED, home)
    assert node.admin.get("/grants")["budgets"][0]["spent"] == count + 1
    return node


def allowed(stack, report):
    crowds = {}
    for name, program in (("now", SAYSO), ("released", released.program())):
        node = Node(stack, ALLOWED, program=program)
        drivers = [stack.enter_context(Driver(through(node, "--agent", f"agent-{n}"))) for n in range(AGENTS)]
        crowds[name] = [driver.time_write for driver in drivers]
    found = rates(crowds)
    report.compare_rates(
        f"Allowed writes of {AGENTS} agents, to the release", found["now"], found["released"], 3
    )


def measure(stack, report):
    with ExitStack() as crowd:
        allowed(crowd, report)

    nodes = {"full": with_shares(stack, SHARES), "empty": with_shares(stack, 0)}
    times = medians(
        {name: stack.enter_context(Driver(through(node))).time_write for name, node in nodes.items()}, 30, 10
    )
    report.compare(
        f"A write under a budget with {SHARES:,} shares, to none", times["full"], times["empty"], 1.2
    )
