"""The smallest useful stdio MCP server, so that a measurement shows the relay and not the server."""

import json
import sys

TOOLS = [
    {"name": "echo", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}},
    {"name": "query", "inputSchema": {"type": "object", "properties": {"sql": {"type": "string"}}}},
    {"name": "write", "inputSchema": {"type": "object", "properties": {"number": {"type": "integer"}}}},
]
INFO = {"name": "tiny", "version": "1"}
RESULTS = {
    "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": INFO},
    "tools/list": {"tools": TOOLS},
    "ping": {},
}
texts = {}

for line in sys.stdin.buffer:
    message = json.loads(line)
    if "id" not in message:
        continue
    member = b"result"
    if message["method"] == "tools/call":
        size = message["params"]["arguments"].get("size", 100)
        if size not in texts:
            texts[size] = json.dumps({"content": [{"type": "text", "text": "x" * size}]}).encode()
        value = texts[size]
    elif message["method"] in RESULTS:
        value = json.dumps(RESULTS[message["method"]]).encode()
    else:
        member, value = b"error", b'{"code":-32601,"message":"Method not found"}'
    sys.stdout.buffer.write(
        b'{"jsonrpc":"2.0","id":%s,"%s":%s}\n' % (json.dumps(message["id"]).encode(), member, value)
    )
    sys.stdout.buffer.flush()
