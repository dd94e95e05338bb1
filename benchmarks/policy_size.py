"""A read that a rule's condition touches, so that the service judges it, under 1,000 rules beside 10."""

from driver import Driver, through
from harness import Node, medians

POLICIES = {
    "10 rules": ["echo"] * 10,
    "1,000 rules on 100 tools": ["echo"] * 10 + [f"tool{n % 99}" for n in range(990)],
    "1,000 rules on this tool": ["echo"] * 1000,
}


def start(stack, tools):
    rules = (
        f"  - {{name: r{n}, tool: {tool}, when: args.size > {1000 + n}, then: ask}}"
        for n, tool in enumerate(tools)
    )
    return stack.enter_context(Driver(through(Node(stack, "\n".join(["rules:", *rules])))))


def measure(stack, report):
    times = medians({name: start(stack, tools).time_read for name, tools in POLICIES.items()}, 30, 20)
    few = times.pop("10 rules")
    for name, seconds in times.items():
        report.compare(f"A judged read under {name}, to 10 rules", seconds, few, 2)
