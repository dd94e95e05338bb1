"""Other proxies, each from PyPI in an environment of its own, set up to pass `echo`."""

import json
import os
import shlex
import subprocess
import sys

from driver import Route
from harness import PROJECT, SERVER, scratch_folder

VERSIONS = {"mcp-action-firewall": "0.3.0", "shugo": "0.1.0", "mcp-airlock": "0.4.1", "fastmcp": "4.2.10"}
GATING = ("mcp-action-firewall", "shugo")
FASTMCP_PROXY = """
import sys
from fastmcp.client.transports import StdioTransport
from fastmcp.server import create_proxy
create_proxy(StdioTransport(sys.argv[1], sys.argv[2:])).run(show_banner=False)
"""


def program(peer, name=None):
    return str(PROJECT / ".tools/peers" / peer / "bin" / (name or peer))


def install(python):
    uv = [sys.executable, "-m", "uv", "--quiet", "--system-certs"]
    for peer, version in VERSIONS.items():
        environment = PROJECT / ".tools/peers" / peer
        if not (environment / "bin/python").exists():
            subprocess.run([*uv, "venv", "--python", python, environment], check=True)
        wanted = ["--python", environment, "--compile-bytecode", f"{peer}=={version}"]
        subprocess.run([*uv, "pip", "install", *wanted], check=True)


def firewall(stack):
    settings = scratch_folder(stack) / "firewall.json"
    settings.write_text(json.dumps({"global": {"allow_prefixes": ["echo"], "default_action": "block"}}))
    return Route([program("mcp-action-firewall"), "--target", shlex.join(SERVER), "--config", str(settings)])


def shugo(stack):
    """It holds `write`."""
    home = scratch_folder(stack)
    rules = [
        {"id": "reads", "match": {"tool": "echo"}, "decision": "allow"},
        {"id": "writes", "match": {"tool": "write"}, "decision": "escalate", "approval": {"channel": "cli"}},
    ]
    upstreams = {"tiny": {"command": SERVER[0], "args": SERVER[1:]}}
    (home / "guardrails.yaml").write_text(
        json.dumps({"version": "0.1", "upstreams": upstreams, "rules": rules})
    )
    command = [program("shugo"), "serve", "--config", str(home / "guardrails.yaml")]
    return Route(command, {**os.environ, "SHUGO_HOME": str(home)}, "tiny__")


def fastmcp(stack):
    variables = {"FASTMCP_CHECK_FOR_UPDATES": "off", "FASTMCP_HOME": str(scratch_folder(stack))}
    return Route([program("fastmcp", "python"), "-c", FASTMCP_PROXY, *SERVER], {**os.environ, **variables})


def over_stdio(stack):
    return {"mcp-action-firewall": firewall(stack), "shugo": shugo(stack), "FastMCP proxy": fastmcp(stack)}
