"""The one misbehaving MCP server of the tests.

Its folder holds `script.json`, read afresh for every message, and `journal`, where each line that it
receives is appended before it acts. Tests count effects in that journal, never in Sayso's own log.

The script has `tools`, and optionally `page_size`, `listing` ("error", "endless" or "empty cursor") `stubborn`,
and `name`, which it gives in `serverInfo` in either era.
What a call does is chosen by its `do` argument; see `call`.
"""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

FOLDER = Path(sys.argv[1])
OUTPUT = threading.Lock()


def script():
    return json.loads((FOLDER / "script.json").read_text())


def record(name, data):
    with (FOLDER / name).open("ab") as file:
        file.write(data)


def send_bytes(data):
    with OUTPUT:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


def send(**message):
    send_bytes(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")


def text(words, **more):
    return {"content": [{"type": "text", "text": words}], **more}


def list_tools(message):
    plan = script()
    if plan.get("listing") == "error":
        return send(id=message["id"], error={"code": -32603, "message": "no list today"})
    start = int(message.get("params", {}).get("cursor") or 0)
    end = start + plan.get("page_size", len(plan["tools"]))
    result = {"tools": plan["tools"][start:end]}
    if end < len(plan["tools"]) or plan.get("listing") == "endless":
        result["nextCursor"] = str(end)
    elif plan.get("listing") == "empty cursor":
        result["nextCursor"] = ""
    if "name" in plan and "_meta" in message.get("params", {}):
        result["_meta"] = {"io.modelcontextprotocol/serverInfo": {"name": plan["name"], "version": "1"}}
    return send(id=message["id"], result=result)


def call(message):
    params = message["params"]
    arguments = params.get("arguments", {})
    result = text(f"ran {params['name']} with {json.dumps(arguments)}")
    match arguments.get("do"):
        case "crash":
            os._exit(3)
        case "block":
            while not (FOLDER / f"release-{arguments.get('tag')}").exists():
                time.sleep(0.01)
        case "fail":
            result = text("it broke", isError=True)
        case "rpc_error":
            return send(id=message["id"], error={"code": -32000, "message": "it broke", "data": {"n": 1}})
        case "big":
            result = text("x" * arguments["size"])
            if arguments.get("id_last"):
                return send_bytes(
                    json.dumps({"result": result, "jsonrpc": "2.0", "id": message["id"]}).encode() + b"\n"
                )
        case "noise":
            sys.stderr.write("log line\n" * 300_000)
            send_bytes(b'Listening...\n{"level": "info"}\n[1, 2]\n\n\xff\xfe\n')
        case "raw":
            return send_bytes(arguments["line"].replace("ID", json.dumps(message["id"])).encode() + b"\n")
        case "progress":
            for step in range(3):
                token = params["_meta"]["progressToken"]
                send(
                    method="notifications/progress",
                    params={"progressToken": token, "progress": step, "total": 2},
                )
        case "announce":
            send(method="notifications/tools/list_changed")
        case "environment":
            result = text(json.dumps(dict(os.environ)))
        case "ask" if (round_number := int(params.get("requestState", 0))) < arguments.get("rounds", 1):
            result = {
                "resultType": "input_required",
                "requestState": str(round_number + 1),
                "inputRequests": {"sure": {"method": "elicitation/create", "params": {"message": "Sure?"}}},
            }
        case "task":
            result = {"resultType": "task", "taskId": "t1", "status": "working"}
    return send(id=message["id"], result=result)


def main():
    record("pids", b"%d\n" % os.getpid())
    if script().get("stubborn"):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        child = subprocess.Popen(
            [sys.executable, "-c", "import time; time.sleep(120)"], stdin=subprocess.DEVNULL
        )
        record("pids", b"%d\n" % child.pid)
    for line in sys.stdin.buffer:
        record("journal", line)
        message = json.loads(line)
        method = message.get("method")
        if "id" not in message or method is None:
            continue
        if method == "initialize":
            info = {"name": script().get("name", "simulator"), "version": "1"}
            version = message["params"]["protocolVersion"]
            send(
                id=message["id"],
                result={"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": info},
            )
        elif method == "tools/list":
            list_tools(message)
        elif method == "tools/call":
            threading.Thread(target=call, args=(message,), daemon=True).start()
        elif method == "tasks/get":
            send(
                id=message["id"], result={"taskId": "t1", "status": "completed", "result": text("task done")}
            )
        else:
            send(id=message["id"], result={})
    if script().get("stubborn"):
        time.sleep(120)


main()
