"""A well-behaved MCP server of both eras, with the tools, prompts and resources that the official suite calls.

It speaks stdio. With `--http` it prints a loopback URL and speaks Streamable HTTP there. It uses nothing of
Sayso's, so that it can be the judge of what Sayso sends.
"""

import base64
import json
import queue
import re
import sys
import threading
import time
import uuid

MODERN, OLDER = "2026-07-28", ("2025-11-25", "2025-06-18", "2025-03-26")
KEY = "io.modelcontextprotocol/"
INFO = {"name": "conformance-fixture", "version": "1"}
PIXEL = base64.b64encode(b"GIF89a\1\0\1\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\1\0\1\0\0\2\2D\1\0;").decode()
SILENCE = base64.b64encode(
    b"RIFF$\0\0\0WAVEfmt \x10\0\0\0\1\0\1\0@\x1f\0\0@\x1f\0\0\1\0\x08\0data\0\0\0\0"
).decode()
IMAGE = {"type": "image", "mimeType": "image/gif", "data": PIXEL}
TOOLS, PROMPTS = {}, {}
listeners, issued_states, tasks, questions = {}, set(), {}, {}


class Refusal(Exception):
    def __init__(self, code, message, **data):
        self.error = {"code": code, "message": message, **({"data": data} if data else {})}


class Request:
    def __init__(self, message, send):
        self.id, self.method, self.params = message["id"], message["method"], message.get("params") or {}
        self.send = lambda **fields: send({"jsonrpc": "2.0", **fields})
        self.meta = self.params.get("_meta") or {}
        self.arguments = self.params.get("arguments") or {}
        self.responses = self.params.get("inputResponses") or {}
        self.is_modern = KEY + "protocolVersion" in self.meta
        self.capabilities = self.meta.get(KEY + "clientCapabilities") or {}
        self.takes_tasks = KEY + "tasks" in self.capabilities.get("extensions", {})

    def notify(self, name, **params):
        self.send(method=f"notifications/{name}", params=params)

    def ask(self, question):
        """The older era's way: a request of the server's own."""
        question_id = uuid.uuid4().hex
        questions[question_id] = queue.Queue()
        self.send(id=question_id, **question)
        return said(f"The client answered {json.dumps(questions[question_id].get(timeout=30))}")

    def gather(self, wanted, state=None):
        """The newer era's way: asks again until every answer is there."""
        if all(isinstance(self.responses.get(key), dict) for key in wanted):
            return said(f"state-ok, with {json.dumps(self.responses)}")
        return {
            "resultType": "input_required",
            "inputRequests": wanted,
            **({"requestState": state} if state else {}),
        }

    def new_state(self, prefix=""):
        if "requestState" in self.params and self.params["requestState"] not in issued_states:
            raise Refusal(-32602, "This server never issued that requestState")
        issued_states.add(state := prefix + uuid.uuid4().hex)
        return state

    def need_tasks(self):
        if not self.takes_tasks:
            raise Refusal(
                -32021, "This needs tasks", requiredCapabilities={"extensions": {KEY + "tasks": {}}}
            )


def text(words):
    return {"type": "text", "text": words}


def said(words, **more):
    return {"content": [text(words)], **more}


def embedded(uri):
    return {"type": "resource", "resource": {"uri": uri, "mimeType": "text/plain", "text": "Enclosed."}}


def field(kind="string", **more):
    return {"type": kind, **more}


def form(**fields):
    schema = {"type": "object", "properties": fields}
    return {"method": "elicitation/create", "params": {"message": "Fill this in.", "requestedSchema": schema}}


def sampling(prompt="Say something."):
    messages = [{"role": "user", "content": text(prompt)}]
    return {"method": "sampling/createMessage", "params": {"messages": messages, "maxTokens": 20}}


ROOTS = {"method": "roots/list", "params": {}}


def tool(name, run, schema=None, /, **properties):
    schema = {"type": "object", "properties": properties, **(schema or {})}
    TOOLS[name] = {"name": name, "description": name.replace("_", " "), "inputSchema": schema}, run


def prompt(name, run, *arguments):
    arguments = [{"name": each, "required": True} for each in arguments]
    PROMPTS[name] = {"name": name, "description": name.replace("_", " "), "arguments": arguments}, run


def spoken(*blocks):
    return {"messages": [{"role": "user", "content": block} for block in blocks]}


def log_thrice(request):
    if not request.is_modern or KEY + "logLevel" in request.meta:
        for stage in ("start", "middle", "end"):
            request.notify("message", level="info", data=stage)
            time.sleep(0.02)
    return said("Logged.")


def report_progress(request):
    for done in (0, 50, 100) if "progressToken" in request.meta else ():
        request.notify("progress", progressToken=request.meta["progressToken"], progress=done, total=100)
        time.sleep(0.02)
    return said("Done.")


def need_sampling(request):
    if "sampling" not in request.capabilities:
        raise Refusal(-32021, "This needs sampling", requiredCapabilities={"sampling": {}})
    return said("Sampling is there.")


def announce(kind):
    for listener in list(listeners.values()):
        if listener.params["notifications"].get(f"{kind}ListChanged"):
            listener.notify(f"{kind}/list_changed", _meta={KEY + "subscriptionId": listener.id})
    return said("Announced.")


def two_rounds(request):
    is_first = not request.responses
    if is_first or "step1" in request.responses:
        wanted = {"step1": form(name=field())} if is_first else {"step2": form(color=field())}
        return request.gather(wanted, request.new_state())
    return request.gather({"step2": form(color=field())}, request.new_state())


def ask_what_the_client_can(request):
    known = {"sampling": sampling(), "elicitation": form(value=field()), "roots": ROOTS}
    return request.gather({name: known[name] for name in known if name in request.capabilities})


def titled(*values):
    return [{"const": value, "title": value.title()} for value in values]


DEFAULTS = form(
    name=field(default="John Doe"),
    age=field("integer", default=30),
    score=field("number", default=95.5),
    status=field(enum=["active", "inactive", "pending"], default="active"),
    verified=field("boolean", default=True),
)
CHOICES = form(
    untitledSingle=field(enum=["option1", "option2"]),
    titledSingle=field(oneOf=titled("value1", "value2")),
    legacyEnum=field(enum=["opt1", "opt2"], enumNames=["One", "Two"]),
    untitledMulti=field("array", items=field(enum=["option1", "option2"])),
    titledMulti=field("array", items={"anyOf": titled("value1", "value2")}),
)
RICH_SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "$defs": {"address": field("object", properties={"city": field()}, **{"$anchor": "addressDef"})},
    "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
    "if": {"required": ["address"]},
    "then": {"required": ["phone"]},
    "else": {"required": ["email"]},
    "additionalProperties": False,
}
ASKS = "test_input_required_result_"
NAME = {"user_name": form(name=field())}
CONFIRM = {"confirm": form(ok=field("boolean"))}

tool("test_simple_text", lambda _: said("Plain words."))
tool("test_image_content", lambda _: {"content": [IMAGE]})
tool(
    "test_audio_content", lambda _: {"content": [{"type": "audio", "mimeType": "audio/wav", "data": SILENCE}]}
)
tool("test_embedded_resource", lambda _: {"content": [embedded("test://embedded-resource")]})
tool("test_multiple_content_types", lambda _: {"content": [text("Three."), IMAGE, embedded("test://mixed")]})
tool("test_error_handling", lambda _: said("It broke, as asked.", isError=True))
tool("test_tool_with_logging", log_thrice)
tool("test_logging_tool", log_thrice)
tool("test_tool_with_progress", report_progress)
tool("test_reconnection", lambda _: said("Still here."))
tool("test_sampling", lambda request: request.ask(sampling(request.arguments["prompt"])), prompt=field())
tool("test_elicitation", lambda request: request.ask(form(username=field(), email=field())), message=field())
tool("test_elicitation_sep1034_defaults", lambda request: request.ask(DEFAULTS))
tool("test_elicitation_sep1330_enums", lambda request: request.ask(CHOICES))
tool("test_missing_capability", need_sampling)
tool("test_streaming_elicitation", lambda request: request.gather(NAME))
tool("test_trigger_tool_change", lambda _: announce("tools"))
tool("test_trigger_prompt_change", lambda _: announce("prompts"))
tool(
    "test_header",
    lambda request: said(json.dumps(request.arguments)),
    region=field(**{"x-mcp-header": "Region"}),
)
tool(
    "json_schema_2020_12_tool",
    lambda _: said("Valid."),
    RICH_SCHEMA,
    address={"$ref": "#/$defs/address"},
    phone=field(),
    email=field(),
)
tool(ASKS + "elicitation", lambda request: request.gather(NAME))
tool(ASKS + "sampling", lambda request: request.gather({"capital_question": sampling()}))
tool(ASKS + "list_roots", lambda request: request.gather({"client_roots": ROOTS}))
tool(ASKS + "request_state", lambda request: request.gather(CONFIRM, request.new_state()))
tool(ASKS + "tampered_state", lambda request: request.gather(CONFIRM, request.new_state()))
tool(
    ASKS + "multiple_inputs",
    lambda request: request.gather(
        {**NAME, "greeting": sampling(), "client_roots": ROOTS}, request.new_state()
    ),
)
tool(ASKS + "multi_round", two_rounds)
tool(ASKS + "capabilities", ask_what_the_client_can)

prompt("test_simple_prompt", lambda _: spoken(text("Plain words.")))
prompt(
    "test_prompt_with_arguments", lambda request: spoken(text(json.dumps(request.arguments))), "arg1", "arg2"
)
prompt(
    "test_prompt_with_embedded_resource",
    lambda request: spoken(embedded(request.arguments["resourceUri"])),
    "resourceUri",
)
prompt("test_prompt_with_image", lambda _: spoken(IMAGE, text("Look.")))
prompt(
    ASKS + "prompt",
    lambda request: (
        spoken(text("Thanks."))
        if request.responses
        else request.gather({"user_context": form(context=field())})
    ),
)

RESOURCES = {
    "test://static-text": {"mimeType": "text/plain", "text": "Plain words."},
    "test://static-binary": {"mimeType": "image/gif", "blob": PIXEL},
    "test://watched-resource": {"mimeType": "text/plain", "text": "Watched."},
}


class Task:
    def __init__(self, outcome, seconds=0, wanted=None):
        self.id, self.outcome, self.wanted = uuid.uuid4().hex, outcome, dict(wanted or {})
        self.due, self.is_cancelled = time.monotonic() + seconds, False
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        self.fields = {"taskId": self.id, "createdAt": now, "lastUpdatedAt": now}
        self.fields |= {"ttlMs": 600_000, "pollIntervalMs": 50}
        tasks[self.id] = self

    def created(self):
        return {"resultType": "task", **self.fields, "status": "working"}

    def state(self):
        if self.is_cancelled:
            return {"status": "cancelled"}
        if self.wanted:
            return {"status": "input_required", "inputRequests": self.wanted}
        if time.monotonic() < self.due:
            return {"status": "working"}
        if "code" in self.outcome:
            return {"status": "failed", "error": self.outcome}
        return {"status": "completed", "result": {"resultType": "complete", **self.outcome}}


def start_task(request, outcome, seconds=0, wanted=None):
    request.need_tasks()
    return Task(outcome, seconds, wanted).created()


def compute(request):
    result = said(f"Computed {request.arguments.get('label')}.")
    return start_task(request, result, request.arguments.get("seconds", 0)) if request.takes_tasks else result


def ask_then_start(request):
    answer = request.gather(NAME)
    return start_task(request, answer) if "content" in answer else answer


def on_task(request):
    request.need_tasks()
    if not (task := tasks.get(request.params.get("taskId"))):
        raise Refusal(-32602, "No such task")
    if request.method == "tasks/get":
        return {**task.fields, **task.state()}
    if request.method == "tasks/cancel":
        task.is_cancelled = task.state()["status"] not in ("completed", "failed")
    for key in request.responses:
        task.wanted.pop(key, None)
    return {}


tool("greet", lambda request: said(f"Hello, {request.arguments.get('name')}!"), name=field())
tool("slow_compute", compute, seconds=field("number"), label=field())
tool("failing_job", lambda request: start_task(request, said("It broke.", isError=True)))
tool("protocol_error_job", lambda request: start_task(request, {"code": -32603, "message": "It crashed."}))
tool(
    "confirm_delete", lambda request: start_task(request, said("Deleted."), wanted=CONFIRM), filename=field()
)
tool("multi_input", lambda request: start_task(request, said("Both came."), wanted=NAME | CONFIRM))
tool("test_tool_with_task", ask_then_start)


def run_named(table, request):
    if request.params.get("name") not in table:
        raise Refusal(-32602, "Nothing has that name")
    return table[request.params["name"]][1](request)


def read_resource(request):
    uri = request.params["uri"]
    if found := re.fullmatch(r"test://template/(.+)/data", uri):
        return {
            "contents": [{"uri": uri, "mimeType": "application/json", "text": json.dumps({"id": found[1]})}]
        }
    if uri not in RESOURCES:
        raise Refusal(-32602 if request.is_modern else -32002, "No such resource", uri=uri)
    return {"contents": [{"uri": uri, **RESOURCES[uri]}]}


def initialize(request):
    version = request.params.get("protocolVersion")
    version = version if version in OLDER else OLDER[0]
    return {"protocolVersion": version, "capabilities": CAPABILITIES, "serverInfo": INFO}


def listen(request):
    wanted = request.params["notifications"]
    listeners[id(request)] = request
    request.notify(
        "subscriptions/acknowledged", notifications=wanted, _meta={KEY + "subscriptionId": request.id}
    )


CAPABILITIES = {
    "tools": {"listChanged": True},
    "prompts": {"listChanged": True},
    "resources": {"subscribe": True},
    "logging": {},
    "completions": {},
}
CACHEABLE = {
    "tools/list": lambda _: {"tools": [definition for definition, _ in TOOLS.values()]},
    "prompts/list": lambda _: {"prompts": [definition for definition, _ in PROMPTS.values()]},
    "resources/list": lambda _: {
        "resources": [{"uri": uri, "name": uri, "description": uri} for uri in RESOURCES]
    },
    "resources/templates/list": lambda _: {
        "resourceTemplates": [{"uriTemplate": "test://template/{id}/data", "name": "data"}]
    },
    "resources/read": read_resource,
}
BOTH_ERAS = {
    **CACHEABLE,
    "tools/call": lambda request: run_named(TOOLS, request),
    "prompts/get": lambda request: run_named(PROMPTS, request),
    "completion/complete": lambda _: {"completion": {"values": []}},
}
OLDER_METHODS = {
    **BOTH_ERAS,
    "initialize": initialize,
    **dict.fromkeys(
        ("ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe"), lambda _: {}
    ),
}
MODERN_METHODS = {
    **BOTH_ERAS,
    "server/discover": lambda _: {
        "supportedVersions": [MODERN],
        "capabilities": {**CAPABILITIES, "extensions": {KEY + "tasks": {}}},
    },
    "subscriptions/listen": listen,
    **dict.fromkeys(("tasks/get", "tasks/update", "tasks/cancel"), on_task),
}


def result_of(request):
    if request.is_modern or request.method == "server/discover":
        if not request.is_modern or KEY + "clientCapabilities" not in request.meta:
            raise Refusal(-32602, "_meta needs the protocol version and the client's capabilities")
        if (version := request.meta[KEY + "protocolVersion"]) != MODERN:
            raise Refusal(-32022, "Unsupported protocol version", supported=[MODERN], requested=version)
    if not (run := (MODERN_METHODS if request.is_modern else OLDER_METHODS).get(request.method)):
        raise Refusal(-32601, "No such method")
    result = run(request)
    if result is None or not request.is_modern:
        return result
    caching = (
        {"ttlMs": 1000, "cacheScope": "private"} if request.method in (*CACHEABLE, "server/discover") else {}
    )
    return {"resultType": "complete", **caching, "_meta": {KEY + "serverInfo": INFO}, **result}


def handle(message, send):
    if "method" not in message:
        questions[message["id"]].put(message.get("result"))
    elif "id" in message:
        request = Request(message, send)
        try:
            if (result := result_of(request)) is not None:
                request.send(id=request.id, result=result)
        except Refusal as refusal:
            request.send(id=request.id, error=refusal.error)


def serve_stdio():
    output = threading.Lock()

    def send(message):
        with output:
            print(json.dumps(message), flush=True)

    for line in sys.stdin.buffer:
        message = json.loads(line)
        if message.get("method") == "notifications/cancelled":
            for key, listener in list(listeners.items()):
                if listener.id == message["params"]["requestId"]:
                    del listeners[key]
        threading.Thread(target=handle, args=(message, send), daemon=True).start()


def header_value(header):
    if header is not None and (wrapped := re.fullmatch(r"=\?base64\?(.*)\?=", header.strip())):
        try:
            return base64.b64decode(wrapped[1], validate=True).decode()
        except ValueError:
            return None
    return header and header.strip()


def headers_match(headers, message):
    params = message.get("params") or {}
    expected = {
        "mcp-protocol-version": (params.get("_meta") or {}).get(KEY + "protocolVersion"),
        "mcp-method": message["method"],
        "mcp-name": params.get("name") or params.get("uri") or params.get("taskId"),
        "mcp-param-region": (params.get("arguments") or {}).get("region"),
    }
    if message["method"] not in MODERN_METHODS:
        del expected["mcp-name"]
    return all(header_value(headers[name]) == value for name, value in expected.items() if value is not None)


def serve_http():
    from http.server import (
        BaseHTTPRequestHandler,
        ThreadingHTTPServer,
    )  # Slow to import, and stdio starts often.

    sessions = set()
    statuses = {-32601: 404, -32020: 400, -32021: 400, -32022: 400}

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def log_message(self, *_):
            pass

        def respond(self, status, message=None, **headers):
            body = json.dumps(message).encode() if message else b""
            self.send_response(status)
            for name, value in {
                "content-type": "application/json",
                "content-length": len(body),
                **headers,
            }.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def do_GET(self):
            self.respond(405)

        def do_DELETE(self):
            sessions.discard(self.headers["mcp-session-id"])
            self.respond(200)

        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["content-length"])))
            places = (self.headers["host"], self.headers.get("origin", "localhost"))
            if not all(re.fullmatch(r"(http://)?(localhost|127\.0\.0\.1)(:\d+)?", place) for place in places):
                return self.respond(403)
            has_version = KEY + "protocolVersion" in ((message.get("params") or {}).get("_meta") or {})
            is_modern = has_version or self.headers["mcp-protocol-version"] not in (None, *OLDER)
            headers = {}
            if is_modern and "id" in message and not headers_match(self.headers, message):
                error = {"code": -32020, "message": "The headers do not match the body"}
                return self.respond(400, {"jsonrpc": "2.0", "id": message["id"], "error": error})
            if not is_modern and message.get("method") == "initialize":
                sessions.add(session := uuid.uuid4().hex)
                headers["mcp-session-id"] = session
            elif not is_modern and self.headers["mcp-session-id"] not in sessions:
                return self.respond(404 if self.headers["mcp-session-id"] else 400)
            outbox = queue.Queue()
            threading.Thread(target=handle, args=(message, outbox.put), daemon=True).start()
            if "id" not in message or "method" not in message:
                return self.respond(202)
            first = outbox.get()
            if "method" in first:
                return self.stream(first, outbox)
            code = first.get("error", {}).get("code")
            is_malformed = code == -32602 and first["error"]["message"].startswith("_meta")
            return self.respond(
                (400 if is_malformed else statuses.get(code, 200)) if is_modern else 200, first, **headers
            )

        def stream(self, message, outbox):
            self.send_response(200)
            self.send_header("content-type", "text/event-stream")
            self.send_header("connection", "close")
            self.end_headers()
            try:
                while True:
                    self.wfile.write(b"data: %s\n\n" % json.dumps(message).encode())
                    if "method" not in message:
                        return
                    message = outbox.get()
            except ConnectionError:
                return

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(f"http://127.0.0.1:{server.server_port}/mcp", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    serve_http() if "--http" in sys.argv else serve_stdio()
