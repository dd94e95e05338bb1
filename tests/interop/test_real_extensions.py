"""The official SDK's Skills, and an extension of the server's own, through both entrances."""

import json
import sys

import pytest

from tests.support.peers import eventually

pytestmark = pytest.mark.both_entrances

SKILLS, SEARCH = "io.modelcontextprotocol/skills", "com.example/search"
NAMING = json.dumps({"servers": {"wiki": {"extensions": {SEARCH: ["search/query"]}}}})
SERVER = f"""
import sys
from pathlib import Path
from mcp.extensions.skills.server import Skills
from mcp.server.extension import Extension, MethodBinding
from mcp.server.mcpserver import MCPServer
from mcp.types import RequestParams

class Search(Extension):
    identifier = "{SEARCH}"

    def methods(self):
        async def query(context, params):
            return dict(hits=3)

        return [MethodBinding("search/query", RequestParams, query)]

MCPServer("wiki", extensions=[Skills(Path(sys.argv[1])), Search()]).run()
"""


@pytest.mark.quick_gateway
def test_skills_pass_and_another_extension_passes_while_the_policy_names_it(sayso, files):
    (files / "refunds").mkdir()
    (files / "refunds" / "SKILL.md").write_text("---\nname: refunds\ndescription: How to refund.\n---\n")
    (script := sayso.folder / "wiki.py").write_text(SERVER)
    client = sayso.relay([sys.executable, script, files], "--name", "wiki", modern=True)

    def advertised():
        return client.request("server/discover")["capabilities"]["extensions"].keys()

    def search():
        return client.reply(client.start("search/query"))

    assert advertised() == {SKILLS}
    (skill,) = client.request("skills/list")["skills"]
    assert client.request("skills/get", uri=skill["uri"])["skill"] == skill
    folder = client.request("resources/directory/read", uri="skill://refunds")
    assert [each["uri"] for each in folder["resources"]] == [skill["uri"]]
    assert search()["error"]["code"] == -32601

    sayso.write_policy(NAMING)
    eventually(lambda: advertised() == {SKILLS, SEARCH})
    assert search()["result"]["hits"] == 3

    sayso.write_policy("version: 1")
    eventually(lambda: "error" in search())
    assert advertised() == {SKILLS}
