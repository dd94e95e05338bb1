"""Real coding agents, each with a scratch home, against a scripted double of its model's API on loopback."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

MODULES = Path(__file__).parent.parent / "clients" / "node_modules"
KEY = "made-up-key"


class Model(ThreadingHTTPServer):
    """Makes the scripted calls, one a turn, and then says "done". It is also the proxy for every other host."""

    def __init__(self, calls):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.calls, self.results, self.other_hosts = calls, [], []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def next_call(self, request, results):
        offered = request.get("tools") or any("tools" in item for item in request.get("input", ()))
        if not offered:  # A client's side question, such as for a title.
            return None
        self.results = [json.dumps(result) for result in results]
        return self.calls[len(results)] if len(results) < len(self.calls) else None

    def anthropic(self, request):
        blocks = [b for m in request["messages"] if isinstance(m["content"], list) for b in m["content"]]
        call = self.next_call(request, [block for block in blocks if block["type"] == "tool_result"])
        if call:
            block = {"type": "tool_use", "id": f"toolu_{len(self.results)}", "name": call[0], "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(call[1])}
        else:
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "done"}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{len(self.results)}", "role": "assistant", "content": [], "usage": usage}
        stop = {"stop_reason": "tool_use" if call else "end_turn"}
        return [
            {"type": "message_start", "message": {**message, "type": "message", "model": request["model"]}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": stop, "usage": usage},
            {"type": "message_stop"},
        ]

    def openai(self, request):
        outputs = [item for item in request["input"] if item.get("type", "").endswith("call_output")]
        call = self.next_call(request, outputs)
        if call is None:
            item = {
                "type": "message",
                "role": "assistant",
                "content": [{"type": "output_text", "text": "done"}],
            }
        elif isinstance(call[1], str):
            item = {"type": "custom_tool_call", "name": call[0], "input": call[1]}
        else:
            namespace, _, name = call[0].rpartition(".")
            item = {"type": "function_call", "name": name, "arguments": json.dumps(call[1])}
            item |= {"namespace": namespace} if namespace else {}
        return [
            {"type": "response.created", "response": {"id": "response"}},
            {"type": "response.output_item.done", "item": {**item, "call_id": f"call_{len(outputs)}"}},
            {"type": "response.completed", "response": {"id": "response"}},
        ]

    def google(self, request):
        parts = [part for content in request["contents"] for part in content["parts"]]
        call = self.next_call(request, [part for part in parts if "functionResponse" in part])
        part = {"functionCall": {"name": call[0], "args": call[1]}} if call else {"text": "done"}
        return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = self.path.partition("?")[0]
        apis = {"/messages": "anthropic", "/responses": "openai", ":streamGenerateContent": "google"}
        api = next((name for end, name in apis.items() if path.endswith(end)), None)
        if api is None or not path.startswith("/"):
            self.refuse()
            return
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in getattr(self.server, api)(json.loads(body)):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def refuse(self):
        if not self.path.startswith("/"):
            self.server.other_hosts.append(self.path)
        self.send_error(404)

    do_CONNECT = do_GET = do_HEAD = refuse

    def log_message(self, *_):
        pass


def environment(user_home, model):
    """Nothing of the tester's own but PATH, so that no real key or setting is within reach."""
    proxies = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"), model.url) | {"NO_PROXY": "127.0.0.1"}
    return {
        **proxies,
        **{name.lower(): value for name, value in proxies.items()},
        "PATH": os.environ["PATH"],
        "HOME": str(user_home),
        "TMPDIR": str(user_home),
        "SHELL": "/bin/bash",
    }


def claude_code(user_home, model):
    """Returns the command, and what it needs in its environment."""
    command = ["node", MODULES / "@anthropic-ai/claude-code/cli-wrapper.cjs", "--print", "Go."]
    return [*command, "--permission-mode", "default"], {
        "ANTHROPIC_BASE_URL": model.url,
        "ANTHROPIC_API_KEY": KEY,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_TELEMETRY": "1",
        "DISABLE_AUTOUPDATER": "1",
    }


def codex(user_home, model):
    (user_home / ".codex").mkdir(exist_ok=True)
    with (user_home / ".codex/config.toml").open("a") as file:
        file.write(
            f'[model_providers.double]\nname = "double"\nbase_url = "{model.url}/v1"\nenv_key = "DOUBLE_KEY"\n'
            "[analytics]\nenabled = false\n[feedback]\nenabled = false\n"
            "[features]\nplugins = false\napps = false\nshell_snapshot = false\n"
        )
    settings = ("model_provider=double", "model=gpt-5.5", "check_for_update_on_startup=false")
    # The flag stands for the person's trusting the hook in `/hooks`.
    command = [MODULES / ".bin/codex", "exec", "--skip-git-repo-check", "--dangerously-bypass-hook-trust"]
    options = ["--sandbox", "danger-full-access", *(f"--config={each}" for each in settings)]
    return [*command, *options, "Go."], {"DOUBLE_KEY": KEY}


def codex_as_installed(user_home, model):
    """With its default model, which makes its calls from JavaScript, and the sandbox of its settings."""
    command, needs = codex(user_home, model)
    return [
        word for word in command if word not in ("--sandbox", "danger-full-access", "--config=model=gpt-5.5")
    ], needs


def codex_app_server(user_home, model):
    """Codex as its screens drive it, with prompts."""
    (program, *words), needs = codex(user_home, model)
    return [program, "app-server", *(word for word in words if word.startswith("--config"))], needs


def gemini_as_installed(user_home, model):
    file = user_home / ".gemini/settings.json"
    file.parent.mkdir(exist_ok=True)
    settings = (json.loads(file.read_text()) if file.exists() else {}) | {
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
        "security": {"auth": {"selectedType": "gemini-api-key"}},
    }
    file.write_text(json.dumps(settings))
    return [MODULES / ".bin/gemini", "--model", "gemini-2.5-pro", "--prompt", "Go."], {
        "GEMINI_API_KEY": KEY,
        "GOOGLE_GEMINI_BASE_URL": model.url,
        "GEMINI_CLI_NO_RELAUNCH": "true",
    }


def gemini(user_home, model):
    """In a trusted folder. A hook cannot answer Gemini CLI's own prompt, so that is switched off."""
    command, needs = gemini_as_installed(user_home, model)
    return [*command, "--approval-mode", "yolo"], {**needs, "GEMINI_CLI_TRUST_WORKSPACE": "true"}
