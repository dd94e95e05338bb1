"""Measures Sayso beside the floor and its peers, and exits with 1 if a target is missed. Run scripts/test first."""

import argparse
import compileall
import importlib
import os
import random
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import chart
import peers
from harness import PROJECT, Report

import sayso
from sayso.config import agent_shell

PARTS = (
    "relay",
    "sql",
    "gateway",
    "crowd",
    "hook",
    "decision",
    "held",
    "policy_size",
    "neighbours",
    "check",
    "writes",
    "cycles",
    "store",
    "inbox",
    "search",
    "database",
    "workspace",
)
WITH_PEERS = {"relay", "sql", "gateway", "decision"}


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; by default all")
    parser.add_argument("--python", default="3.12", help="for the peers: a version from 3.12 on, or a path")
    parser.add_argument(
        "--chart", type=Path, default=PROJECT / "docs/speed.svg", help="written by the part relay"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"There is no part {min(unknown)}. Choose from {', '.join(PARTS)}.")
    return arguments


def main():
    arguments = parse_arguments()
    parts = arguments.parts or PARTS
    random.seed(1)
    unwanted = ("SAYSO_", "CLAUDE_", "PYTHONDONTWRITE", *agent_shell.MARKERS)
    for name in [name for name in os.environ if name.startswith(unwanted)]:
        del os.environ[name]
    compileall.compile_dir(Path(sayso.__file__).parent, quiet=1)
    if WITH_PEERS & set(parts):
        peers.install(arguments.python)

    report = Report()
    try:
        for part in parts:
            started = time.monotonic()
            with ExitStack() as stack:
                importlib.import_module(part).measure(stack, report)
            print(f"{part} took {time.monotonic() - started:.0f} s.", file=sys.stderr)
    finally:
        report.print_targets()
        if report.charted:
            arguments.chart.write_text(chart.draw(report.charted), encoding="utf-8")
    sys.exit(not all(target.is_met for target in report.targets))


if __name__ == "__main__":
    main()
