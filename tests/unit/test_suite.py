"""The suite's own rules: where tests lie, and how they are chosen by what they need."""

import subprocess
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).parent.parent
FOLDERS = {"unit", "service", "database", "promises", "entrances", "cli", "browser", "interop", "stress"}
SAMPLE = """
import subprocess

import pytest

def test_plain(): pass

@pytest.mark.slow
def test_slow(): pass

@pytest.mark.go
def test_go(): pass

def test_by_fixture(nodejs): pass

def test_skipped(): pytest.skip("not today")

def test_undeclared():
    with pytest.raises(OSError):
        subprocess.run(["go"])
"""


def modules():
    return [file for file in TESTS.rglob("*.py") if "node_modules" not in file.parts]


def test_every_test_lies_in_one_of_the_folders():
    assert {file.relative_to(TESTS).parts[0] for file in modules() if file.match("test_*")} == FOLDERS


@pytest.fixture
def run(tmp_path):
    """Runs pytest on the sample, with nothing on PATH."""
    (tmp_path / "test_sample.py").write_text(SAMPLE)
    (tmp_path / "pytest.ini").touch()
    environment = {"PATH": "", "PYTHONPATH": str(TESTS.parent), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return lambda *arguments: subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "tests.support.needs", *arguments],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )


def test_the_quick_set_says_what_it_left_out_and_fails_a_test_that_hides_a_need(run):
    said = run().stdout
    assert "2 passed, 1 skipped, 3 deselected, 1 error" in said
    assert "Mark it @pytest.mark.go." in said
    assert [line.strip() for line in said.splitlines()[-5:-1]] == [
        "Left out 3 of the tests:",
        "1 that need Node.js",
        "1 that need Go",
        "1 that are slow",
    ]
    assert "scripts/test --all" in said.splitlines()[-1]


@pytest.mark.slow
def test_a_named_test_runs_if_the_machine_can_and_otherwise_says_what_it_lacks(run):
    assert "1 passed" in run("test_sample.py::test_slow").stdout
    lacking = run("test_sample.py::test_go")
    assert (lacking.returncode, "This machine lacks:\n  Go" in lacking.stdout) == (5, True)


@pytest.mark.slow
def test_all_names_everything_that_is_missing_and_leaves_out_and_skips_nothing(run):
    refused = run("--all")
    assert refused.returncode == 4
    assert all(name in refused.stderr for name in ("Chromium", "Node.js", "Go"))
    assert "no test may be skipped" in run("--all", "-k", "skipped").stdout
    assert run("--all", "-k", "plain or test_go").returncode == 1
