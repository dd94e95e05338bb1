"""Installed outside the checkout, with only its declared dependencies, Sayso does its main job."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.git import git
from tests.support.installation import Installation
from tests.support.peers import PYTHON_BIN
from tests.support.terminal import do_the_main_job

pytestmark = pytest.mark.nodejs

PROJECT = Path(__file__).parent.parent.parent


def uv(*arguments):
    subprocess.run([PYTHON_BIN / "uv", "--quiet", "--system-certs", *arguments], check=True)


@pytest.fixture(params=["wheel", "git URL"])
def installed(request, tmp_path):
    source = tmp_path / "source"
    shutil.copytree(PROJECT / "src", source / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(PROJECT / name, source)
    if request.param == "wheel":
        uv("build", "--out-dir", tmp_path / "dist", source)
        (package,) = (tmp_path / "dist").glob("*.whl")
    else:
        for step in (["init", "-q"], ["add", "."], ["commit", "-q", "-m", "All"]):
            git(source, *step)
        package = f"git+{source.as_uri()}"
    environment = tmp_path / "environment"
    uv("venv", "--python", sys.executable, environment)
    uv("pip", "install", "--python", environment, "--constraint", PROJECT / "constraints.txt", package)
    shutil.rmtree(source)

    installation = Installation(tmp_path, str(environment / "bin" / "sayso"))
    yield installation
    installation.close()
    assert installation.crashes() == []


def test_the_main_job_and_the_demo_run(installed, files):
    do_the_main_job(installed, files)
    assert "7 writes held, and 4 committed" in installed.output("demo")
    for path in ("/sign-in", "/static/inbox.js"):
        assert installed.http("GET", path).status == 200
    for url, extra in (("postgresql://localhost/x", "postgres"), ("mysql://localhost/x", "mysql")):
        done = installed.run("db", url)
        assert (done.returncode, done.stderr.count("\n"), f"'.[{extra}]'" in done.stderr) == (1, 1, True)
