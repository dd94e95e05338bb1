"""The smallest useful HTTP MCP server of 2026-07-28. It prints its URL; `written` lists what `write` was given."""

import asyncio
import json
import re

READS = {"inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}
TOOLS = [
    {"name": "echo", **READS},
    {"name": "written", **READS},
    {"name": "write", "inputSchema": {"type": "object"}},
]
CACHING = {"ttlMs": 60_000, "cacheScope": "private"}
written = []


def result_of(method, params):
    if method == "tools/list":
        return {"tools": TOOLS, **CACHING}
    if method != "tools/call":
        return {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}, **CACHING}
    text = json.dumps(written) if params["name"] == "written" else params["arguments"]["text"]
    text *= params["arguments"].get("times", 1)
    if params["name"] == "write":
        written.append(text)
    return {"content": [{"type": "text", "text": text}]}


class Connection(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.received = transport, b""

    def data_received(self, data):
        self.received += data
        head, _, body = self.received.partition(b"\r\n\r\n")
        length = re.search(rb"(?i)content-length: *(\d+)", head)
        if length and len(body) == int(length[1]):
            self.received, message = b"", json.loads(body)
            result = {"resultType": "complete", **result_of(message["method"], message.get("params"))}
            reply = json.dumps({"jsonrpc": "2.0", "id": message.get("id"), "result": result}).encode()
            self.transport.write(
                b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%s"
                % (len(reply), reply)
            )


async def serve():
    server = await asyncio.get_running_loop().create_server(Connection, "127.0.0.1", 0, backlog=1024)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/mcp", flush=True)
    await server.serve_forever()


asyncio.run(serve())
