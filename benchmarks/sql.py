"""A SQL read, which the service parses, judges and logs, beside shugo's plain read."""

import peers
from driver import Driver, through
from harness import Node, medians

POLICY = "servers: {tiny: {sql: {tool: query, argument: sql, dialect: postgres}}}"


def measure(stack, report):
    node = Node(stack, POLICY)
    relay, shugo = (stack.enter_context(Driver(path)) for path in (through(node), peers.shugo(stack)))
    times = medians({"Sayso": relay.time_query, "shugo": shugo.time_read}, 60, 50)
    node.check_logged(relay.reads)
    report.compare(
        "SQL read judged by the service, to shugo's plain read", times["Sayso"], times["shugo"], 0.5
    )
