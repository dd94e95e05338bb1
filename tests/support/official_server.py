"""A server of the official Python SDK on each of its HTTP transports, in a thread of the test's process."""

import logging
import socket
import threading
from contextlib import contextmanager

import uvicorn
from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations

from tests.support.peers import eventually


@contextmanager
def official_server(style):
    """Its URL, and the notes that have been added. `style` is "stream", "json", "stateless" or "sse"."""
    level, handlers = logging.root.level, logging.root.handlers[:]
    mcp, notes = MCPServer("notes"), []
    logging.root.level, logging.root.handlers = level, handlers  # The SDK sets up logging for the process.

    @mcp.tool(annotations=ToolAnnotations(read_only_hint=True))
    def count() -> int:
        return len(notes)

    @mcp.tool()
    def add(note: str) -> str:
        notes.append(note)
        return "added"

    if style == "sse":
        app = mcp.sse_app(sse_path="/mcp")
    else:
        app = mcp.streamable_http_app(json_response=style == "json", stateless_http=style == "stateless")
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        eventually(lambda: server.started)
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", notes
        finally:
            server.should_exit = True
            thread.join()
