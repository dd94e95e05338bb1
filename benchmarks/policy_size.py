"""What a call costs under 1,000 rules, beside 10, in one run: python benchmarks/policy_size.py

The call is a read that a rule's condition touches, so the service judges and logs each one. The rules are
spread over a hundred tools, or in the worst case all have a condition on this very tool.
"""

import os
import random
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from relay import COMMANDS, SAYSO, Driver

POLICIES = {
    "10 rules": ["echo"] * 10,
    "1,000 rules on 100 tools": ["echo"] * 10 + [f"tool{n % 99}" for n in range(990)],
    "1,000 rules on this tool": ["echo"] * 1000,
}


def start(stack, tools):
    home = stack.enter_context(tempfile.TemporaryDirectory())
    rules = (
        f"  - {{name: r{n}, tool: {tool}, when: args.size > {1000 + n}, then: ask}}"
        for n, tool in enumerate(tools)
    )
    Path(home, "policy.yaml").write_text("\n".join(["rules:", *rules]))
    os.environ["SAYSO_HOME"] = home
    stack.callback(subprocess.run, [SAYSO, "stop"], capture_output=True, env=dict(os.environ))
    driver = Driver(COMMANDS["sayso"])
    stack.callback(driver.close)
    driver.time_read(100)
    return driver


def main():
    random.seed(1)
    times = {name: [] for name in POLICIES}
    with ExitStack() as stack:
        drivers = {name: start(stack, tools) for name, tools in POLICIES.items()}
        for _ in range(30):
            for name in random.sample(list(drivers), len(drivers)):
                times[name] += [drivers[name].time_read(100) for _ in range(20)]
    medians = {name: statistics.median(each) for name, each in times.items()}
    print("| Policy | A call | Beside 10 rules |\n|---|---|---|")
    for name, median in medians.items():
        print(f"| {name} | {median * 1000:.2f} ms | {median / medians['10 rules']:.2f}x |")
    sys.exit(max(medians.values()) > 2 * medians["10 rules"])


if __name__ == "__main__":
    main()
