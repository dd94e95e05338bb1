"""A server that is reached over HTTP, made to look like a child process to the relay."""

from sayso.mcp.remote.address import expanded
from sayso.mcp.remote.server import RemoteServer

__all__ = ["RemoteServer", "expanded"]
