"""Which calls of a known server's hinted tools are reads."""

import pytest

from sayso.config import known_servers
from sayso.core.call import Call, Server
from sayso.policy.judge import judge
from sayso.policy.pins import Pin
from sayso.policy.rules import Policy
from tests.support.peers import tool

MONGO, KUBERNETES, PLAYWRIGHT = "MongoDB MCP Server", "kubernetes", "Playwright"
MATCH, OUT = {"$match": {"pipeline": "sales"}}, {"$out": "copy"}


def verdict(server_name, name, arguments, hint=True):
    writes = known_servers.hidden_writes(known_servers.recognise(server_name, [name]), name)
    call = Call("agent", Server("any", "", ""), name, tool(name, hint), arguments)
    return judge(Policy(), call, Pin(hint, hidden_writes=writes))


def of_aggregate(pipeline):
    return [{"name": "aggregate", "arguments": {"pipeline": pipeline}}]


@pytest.mark.parametrize(
    ("server_name", "name", "arguments", "words"),
    [
        (MONGO, "aggregate", {"pipeline": [MATCH, OUT]}, "with $out it can replace"),
        (MONGO, "aggregate-db", {"pipeline": [{"$merge": {"into": "copy"}}]}, "$merge"),
        (
            MONGO,
            "aggregate",
            {"pipeline": [{"$facet": {"a": [{"$unionWith": {"pipeline": [OUT]}}]}}]},
            "$out",
        ),
        (MONGO, "aggregate", {"pipeline": [{"$out\0": "copy"}]}, "$out"),
        (MONGO, "aggregate", {"pipeline": '[{"$out": "copy"}]'}, "not a list of stages"),
        (MONGO, "aggregate", {"pipeline": ['{"$out": "copy"}']}, "not a list of stages"),
        (MONGO, "aggregate", {"pipeline": [], "Pipeline": "[]"}, "not a list of stages"),
        (MONGO, "explain", {"method": of_aggregate([OUT])}, "$out"),
        (MONGO, "explain", {"method": "[]"}, "not a list of stages"),
        (MONGO, "export", {"exportTarget": of_aggregate([OUT])}, "$out"),
        (MONGO, "atlas-connect-cluster", {}, "database user"),
        (KUBERNETES, "kubectl_context", {"operation": "set", "name": "prod"}, "another cluster"),
        (KUBERNETES, "kubectl_context", {"operation": ["get"]}, "`operation`"),
        (KUBERNETES, "kubectl_context", {"operation": "get", "Operation": "set"}, "`operation`"),
        (PLAYWRIGHT, "browser_snapshot", {"filename": "README.md"}, "overwrite a file"),
        (PLAYWRIGHT, "browser_find", {"filename": 0}, "`filename`"),
        (PLAYWRIGHT, "browser_take_screenshot", {"_meta": {"cwd": "/srv"}}, "another folder"),
        ("Playwright w/ extension", "browser_pdf_save", {"filename": "a.pdf"}, "`filename`"),
        ("chrome_devtools", "take_screenshot", {"filePath": "a.png"}, "`filePath`"),
        ("Atlassian MCP", "confluence_download_attachment", {"download_path": "a"}, "`download_path`"),
        (None, "aggregate", {"pipeline": [OUT]}, "$out"),
    ],
)
def test_a_writing_or_unclear_form_is_held_and_says_why(server_name, name, arguments, words):
    found = verdict(server_name, name, arguments)
    assert (found.action, found.is_read) == ("ask", False)
    assert words in found.reason


@pytest.mark.parametrize(
    ("server_name", "name", "arguments"),
    [
        (
            MONGO,
            "aggregate",
            {"pipeline": [MATCH, {"$group": {"_id": "$out", "a": {"$mergeObjects": "$a"}}}]},
        ),
        (MONGO, "explain", {"method": of_aggregate([MATCH])}),
        (MONGO, "explain", {"method": [{"name": "find", "arguments": {"filter": {"out": 1}}}]}),
        (MONGO, "find", {"filename": "a"}),
        (KUBERNETES, "kubectl_context", {"operation": "list"}),
        (KUBERNETES, "kubectl_context", {"operation": "get", "name": "set"}),
        (PLAYWRIGHT, "browser_snapshot", {"depth": 2}),
        (PLAYWRIGHT, "browser_take_screenshot", {"filename": ""}),
        ("a warehouse", "aggregate", {"pipeline": "monthly"}),
    ],
)
def test_a_harmless_form_is_a_read_only_by_its_hint(server_name, name, arguments):
    assert verdict(server_name, name, arguments).is_read
    assert verdict(server_name, name, arguments, hint=False).action == "ask"
