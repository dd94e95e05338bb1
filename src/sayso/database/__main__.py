"""The process of a `Worker`. Its first line is the database's address, and the rest is MCP."""

import sys
import threading

from sayso.core import jsontext, limits
from sayso.core.errors import SaysoError
from sayso.database.address import Address
from sayso.database.server import DatabaseServer
from sayso.mcp import pipes


def _hand_back(server: DatabaseServer) -> None:
    while chunk := server.stdout.read(limits.MIB):
        pipes.write_all(sys.stdout.fileno(), chunk)


def main() -> None:
    address = Address(*jsontext.parse(sys.stdin.buffer.readline()))
    try:
        server = DatabaseServer(address, is_shared=False, calls_at_once=limits.DATABASE_WORKER_CALLS)
    except SaysoError as error:
        sys.exit(f"sayso db: {error}")
    threading.Thread(target=_hand_back, args=(server,), daemon=True).start()
    for line in sys.stdin.buffer:
        pipes.write_all(server.stdin.fileno(), line)
    server.end(is_urgent=True)


if __name__ == "__main__":
    main()
