"""Two calls of libpq that psycopg makes at a cost to a node with many threads. Where they are not found, it does.

It keeps the GIL while it sends a pipeline, and lets go of it for a look at its own buffer.
"""

import ctypes
import sys
from typing import Any

import psycopg
from psycopg.pq.abc import PGconn


def _function(library: type[ctypes.CDLL], name: str) -> Any:
    """From psycopg's own extension module, so that it is of the libpq that made the connection."""
    try:
        function = getattr(library(sys.modules[psycopg.pq.PGconn.__module__].__file__ or ""), name)
    except (OSError, AttributeError, KeyError):
        return None
    function.argtypes, function.restype = [ctypes.c_void_p], ctypes.c_int
    return function


_sync = _function(ctypes.CDLL, "PQpipelineSync")
_is_busy = _function(ctypes.PyDLL, "PQisBusy")


def sync(connection: PGconn) -> None:
    if _sync is None:
        connection.pipeline_sync()
    elif _sync(connection.pgconn_ptr) != 1:
        raise psycopg.OperationalError("the connection is lost")


def is_busy(connection: PGconn) -> bool:
    return bool(connection.is_busy() if _is_busy is None else _is_busy(connection.pgconn_ptr))
