"""Sends a checkpoint off the machine: to an address, or into a folder that is kept elsewhere."""

from sayso.audit.notes import Checkpoint
from sayso.config.home import Home
from sayso.core import limits
from sayso.core.errors import Unavailable


def send(target: str, home: Home, note: str, checkpoint: Checkpoint) -> str | None:
    """Returns why it failed, in words that hold nothing of an address, which can be a secret."""
    if not target.lower().startswith(("http://", "https://")):
        # The root is in the name, so that a rewritten log cannot replace the evidence against it.
        file = home.path / target / f"checkpoint-{checkpoint.size:012}-{checkpoint.root.hex()[:8]}"
        try:
            if not file.exists():
                home.write(file, note)
        except Unavailable:
            return f"The folder {target} cannot be written to."
        return None
    import httpx2

    try:
        headers = {"Content-Type": "text/plain; charset=utf-8"}
        with httpx2.stream(
            "POST", target, content=note.encode(), headers=headers, timeout=limits.WEBHOOK_TIMEOUT
        ) as answer:
            return None if answer.is_success else f"The receiver answered HTTP {answer.status_code}."
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        return f"The receiver could not be reached ({type(error).__name__})."
