"""Sends a checkpoint off the machine: to an address, or into a folder that is kept elsewhere."""

from sayso.audit.notes import Checkpoint
from sayso.config.home import Home
from sayso.core.errors import Unavailable
from sayso.notify import http


def send(target: str, home: Home, note: str, checkpoint: Checkpoint) -> str | None:
    """Returns why it failed, if it did."""
    if target.lower().startswith(("http://", "https://")):
        return http.post(target, note.encode(), {"Content-Type": "text/plain; charset=utf-8"})
    # The root is in the name, so that a rewritten log cannot replace the evidence against it.
    file = home.path / target / f"checkpoint-{checkpoint.size:012}-{checkpoint.root.hex()[:8]}"
    try:
        if not file.exists():
            home.write(file, note)
    except Unavailable:
        return f"The folder {target} cannot be written to."
    return None
