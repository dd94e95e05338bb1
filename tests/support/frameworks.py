"""Runs the example agents of the frameworks."""

import asyncio
import importlib
import inspect
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.peers import PATIENCE


@pytest.fixture
def in_its_home(sayso, monkeypatch):
    sayso.environment["LANGSMITH_TRACING"] = sayso.environment["LANGCHAIN_TRACING_V2"] = "false"
    for name in ("SAYSO_URL", "SAYSO_AGENT_KEY"):
        monkeypatch.delenv(name, raising=False)
    for name in ("SAYSO_HOME", "BROWSER", "LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(name, sayso.environment[name])
    monkeypatch.setenv("SAYSO_DATABASE_URL", sayso.home.database_url or "")
    monkeypatch.chdir(sayso.folder)
    sayso.pending()  # starts the service the quick way


def load(framework):
    # Imported late, so that collecting other tests does not pay for three frameworks.
    return importlib.import_module(f"examples.{framework}_refund")


def run(example, **options):
    result = example.main(**options)
    return asyncio.run(result) if inspect.iscoroutine(result) else result


def run_in_another_process(example):
    done = subprocess.run(
        [sys.executable, example.__file__], capture_output=True, text=True, timeout=2 * PATIENCE
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def refunds():
    ledger = Path("refunds.txt")
    return ledger.read_text().splitlines() if ledger.exists() else []


def statuses(sayso):
    return [request["status"] for request in sayso.admin.get("/requests")["requests"]]
