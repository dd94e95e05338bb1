"""A quick server that keeps nothing. Its `read` answers with `kib` KiB, after `notices` of 64 KiB each."""

import json
import sys

KIB = b"x" * 1024
TOOLS = [{"name": "read", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}]
RESULTS = {
    "initialize": {"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": {"name": "flood"}},
    "tools/list": {"tools": TOOLS},
}
NOTICE = b'{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":1,"message":"%s"}}\n'

with open(1, "wb") as output:
    for message in map(json.loads, sys.stdin.buffer):
        if "id" not in message:
            continue
        arguments = message.get("params", {}).get("arguments", {})
        output.writelines(NOTICE % (KIB * 64) for _ in range(arguments.get("notices", 0)))
        output.write(b'{"jsonrpc":"2.0","id":%s,"result":' % json.dumps(message["id"]).encode())
        if message["method"] == "tools/call":
            output.write(b'{"content":[{"type":"text","text":"')
            output.writelines(KIB for _ in range(arguments.get("kib", 0)))
            output.write(b'"}]}}\n')
        else:
            output.write(json.dumps(RESULTS.get(message["method"], {})).encode() + b"}\n")
        output.flush()
