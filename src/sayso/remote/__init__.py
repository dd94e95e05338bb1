"""A server that is reached over HTTP, made to look like a child process to the relay."""

from sayso.remote.address import expanded
from sayso.remote.server import RemoteServer

__all__ = ["RemoteServer", "expanded"]
