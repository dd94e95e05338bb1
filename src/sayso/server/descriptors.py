"""How many files and sockets this process may have open, and how many of them its clients may take."""

import sys
from contextlib import suppress

# A child inherits the limit, and some programs close every number up to it when they start.
_WANTED = 65_536
_MOST_ON_MACOS = 10_240


def raise_limit() -> None:
    """A child's own descriptors are numbered from 3 as before, so one that uses select() still works."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        for wanted in (_WANTED, _MOST_ON_MACOS):
            wanted = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
            with suppress(ValueError, OSError):
                if soft != resource.RLIM_INFINITY and soft < wanted:
                    resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
                return


def most_connections() -> int:
    """Half, since a request at the gateway can take another for its server. The store and the home need some too."""
    if sys.platform == "win32":
        return _WANTED // 2
    import resource

    soft = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return (_WANTED if soft == resource.RLIM_INFINITY else min(soft, _WANTED)) // 2
