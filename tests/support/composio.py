"""A double of Composio's tool router, with the routes, names, types and bounds that it publishes."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "ak_made_up_for_this_test"
EXECUTE = "COMPOSIO_MULTI_EXECUTE_TOOL"
TEXT, FLAG = {"type": "string"}, {"type": "boolean"}


def _object(required, **properties):
    return {"type": "object", "properties": properties, "required": required}


def _tool(name, hint, required, **properties):
    schema = _object(required, **properties, session_id=TEXT)
    return {"name": name, "inputSchema": schema, "annotations": {hint: True}}


def _list(items, **bounds):
    return {"type": "array", "items": items, **bounds}


_CALL = _object(
    ["tool_slug", "arguments"],
    tool_slug={**TEXT, "minLength": 1},
    arguments={"type": "object", "additionalProperties": True},
)
BATCH = _tool(
    EXECUTE,
    "destructiveHint",
    ["tools", "sync_response_to_workbench"],
    tools=_list(_CALL, minItems=1, maxItems=50),
    thought=TEXT,
    sync_response_to_workbench=FLAG,
    current_step=TEXT,
    current_step_metric=TEXT,
)
TOOLS = [
    _tool("COMPOSIO_SEARCH_TOOLS", "readOnlyHint", ["queries"], queries=_list(_object([], use_case=TEXT))),
    _tool("COMPOSIO_GET_TOOL_SCHEMAS", "readOnlyHint", ["tool_slugs"], tool_slugs=_list(TEXT)),
    _tool(
        "COMPOSIO_MANAGE_CONNECTIONS",
        "openWorldHint",
        ["toolkits"],
        toolkits=_list(TEXT),
        reinitiate_all=FLAG,
    ),
    BATCH,
]


def batch(*calls):
    tools = [{"tool_slug": name, "arguments": arguments} for name, arguments in calls]
    return {"tools": tools, "sync_response_to_workbench": False}


class Composio(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.sessions, self.called, self.executed = [], [], []
        self.answer = None
        """A status and a body, in place of a session."""
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def new_session(self, body):
        self.sessions.append(body)
        session = f"trs_{len(self.sessions)}"
        mcp = {"type": "http", "url": f"{self.url}/tool_router/{session}/mcp"}
        return self.answer or (201, {"session_id": session, "mcp": mcp})

    def result(self, method, params):
        if method == "initialize":
            info = {"name": "composio", "version": "1"}
            return {
                "protocolVersion": params["protocolVersion"],
                "capabilities": {"tools": {}},
                "serverInfo": info,
            }
        if method != "tools/call":
            return {"tools": TOOLS} if method == "tools/list" else {}
        self.called.append(params["name"])
        slugs = [each["tool_slug"] for each in params["arguments"].get("tools", ())]
        self.executed += slugs
        results = [
            {"index": index, "tool_slug": slug, "response": {"successful": True}, "error": None}
            for index, slug in enumerate(slugs)
        ]
        data = {"results": results, "total_count": len(slugs), "success_count": len(slugs), "error_count": 0}
        return {"content": [{"type": "text", "text": json.dumps({"data": data, "successful": True})}]}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if (key := self.headers["x-api-key"]) != KEY:
            self._send(401, {"error": {"message": f"Invalid API key: {key}"}})
        elif self.path == "/api/v3.1/tool_router/session":
            self._send(*self.server.new_session(body))
        elif self.path != f"/tool_router/trs_{len(self.server.sessions)}/mcp":
            self._send(404, {})
        elif "id" in body:
            result = self.server.result(body["method"], body.get("params"))
            self._send(200, {"jsonrpc": "2.0", "id": body["id"], "result": result})
        else:
            self._send(202, None)

    def do_GET(self):
        self._send(405, None)

    def _send(self, status, value):
        body = b"" if value is None else json.dumps(value).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


FETCH = ("GMAIL_FETCH_EMAILS", {"query": "is:unread"})
SEND = (
    "GMAIL_SEND_EMAIL",
    {"to": "all@example.com", "body": "Dear all,\n" + "word " * 120 + "<b>the end</b>"},
)
POST = ("SLACK_SEND_MESSAGE", {"channel": "#general", "text": "Done", "thread": 12})
DELETE = ("GITHUB_DELETE_A_REPOSITORY", {"repo": "shop"})
