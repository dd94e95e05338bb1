"""The official conformance suite, through the gateway to a server that passes it directly."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.support.needs import NODE_22
from tests.support.peers import NODE

pytestmark = pytest.mark.nodejs

SUITE = NODE / "node_modules" / "@modelcontextprotocol" / "conformance"
SERVER = [sys.executable, "-S", str(Path(__file__).parent.parent / "support" / "conformance_server.py")]
SCORED = {"2025-11-25": 30, "2026-07-28": 37}


@pytest.fixture
def direct(sayso):
    return sayso.spawn([*SERVER, "--http"], stdout=subprocess.PIPE, text=True).stdout.readline().strip()


@pytest.mark.parametrize("version", SCORED)
@pytest.mark.parametrize("way", ["gateway to stdio", "gateway to HTTP", "direct"])
@pytest.mark.spare(when=lambda case: case["way"] == "direct")  # That tests only the fixture.
def test_every_scenario_passes(sayso, request, way, version):
    if way == "direct":
        url, key = request.getfixturevalue("direct"), "unused"
    else:
        sayso.write_policy("{version: 1, rules: [{name: everything, server: fixture, then: allow}]}")
        served = (
            {"command": SERVER} if way == "gateway to stdio" else {"url": request.getfixturevalue("direct")}
        )
        url, key = sayso.offer("fixture", **served), sayso.new_token("suite", "agent")

    results = sayso.folder / "results"
    options = ["--url", url, "--requirements", version, "--output-dir", results]
    suite = subprocess.run(
        [NODE_22, "--import", NODE / "bearer.js", SUITE / "dist" / "index.js", "server", *options],
        env={**sayso.environment, "AGENT_KEY": key},
        capture_output=True,
        text=True,
    )

    # A folder is named server-SCENARIO-TIME.
    checks = {
        file.parent.name.removeprefix("server-")[: -len("-2026-01-01T00-00-00-000Z")]: json.loads(
            file.read_text()
        )
        for file in results.glob("*/checks.json")
    }
    failures = [
        f"{scenario}: {check['id']}: {check.get('errorMessage')}"
        for scenario in checks
        for check in checks[scenario]
        if check["status"] == "FAILURE"
    ]
    assert not failures, "\n".join(failures)  # The unscored header and task scenarios too.
    scored = YAML(typ="safe").load(SUITE / "requirements" / f"{version}.yaml")["server"]
    passed = [name for name in scored if any(check["status"] == "SUCCESS" for check in checks.get(name, ()))]
    assert (len(passed), suite.returncode) == (SCORED[version], 0), suite.stdout + suite.stderr
