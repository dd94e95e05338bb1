"""The smallest useful stdio MCP server, so that a measurement shows the relay and not the server."""

import json
import sys

TOOLS = [
    {"name": "echo", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}},
    {"name": "write", "inputSchema": {"type": "object"}},
]
texts = {}

for line in sys.stdin.buffer:
    message = json.loads(line)
    if "id" not in message:
        continue
    if message["method"] == "tools/call":
        size = message["params"]["arguments"]["size"]
        if size not in texts:
            texts[size] = json.dumps({"content": [{"type": "text", "text": "x" * size}]}).encode()
        result = texts[size]
    elif message["method"] == "tools/list":
        result = json.dumps({"tools": TOOLS}).encode()
    else:
        info = {"name": "tiny", "version": "1"}
        result = json.dumps(
            {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}
        ).encode()
    sys.stdout.buffer.write(
        b'{"jsonrpc":"2.0","id":%s,"result":%s}\n' % (json.dumps(message["id"]).encode(), result)
    )
    sys.stdout.buffer.flush()
