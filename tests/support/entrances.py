"""Runs the relay's tests through the gateway too.

In a module marked `both_entrances`, `Installation.relay` gives a stdio relay once and a client of the gateway once.
A test marked `stdio_only` has no gateway form. Only those marked `always_both` run in it by default, and all the
others with TEST_GATEWAY=all.
"""

import os

import pytest


def pytest_configure(config):
    for marker in ("both_entrances", "always_both", "stdio_only(reason)"):
        config.addinivalue_line("markers", f"{marker}: see tests/support/entrances.py")


def pytest_generate_tests(metafunc):
    marks = {mark.name for mark in metafunc.definition.iter_markers()}
    if "both_entrances" in marks and "entrance" in metafunc.fixturenames:
        is_chosen = "always_both" in marks or os.environ.get("TEST_GATEWAY") == "all"
        entrances = ["stdio", "gateway"] if is_chosen and "stdio_only" not in marks else ["stdio"]
        metafunc.parametrize("entrance", entrances, indirect=True, scope="module")


@pytest.fixture(scope="module")
def entrance(request):
    return getattr(request, "param", "stdio")
