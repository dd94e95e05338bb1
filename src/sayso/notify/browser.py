"""The browser on this machine."""

import os
import sys
import threading
import webbrowser

_FAILS_WITHIN_SECONDS = 2


def exists() -> bool:
    """On Linux with no display, `webbrowser` would start a text browser in the terminal."""
    has_screen = sys.platform in ("darwin", "win32") and "SSH_CONNECTION" not in os.environ
    return has_screen or any(os.environ.get(name) for name in ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"))


def show(url: str) -> bool:
    """Whether it seems to have opened. Some browsers return only when they are closed."""
    if not exists():
        return False
    opened: list[bool] = []
    opening = threading.Thread(target=lambda: opened.append(webbrowser.open(url)), daemon=True)
    opening.start()
    opening.join(_FAILS_WITHIN_SECONDS)
    return opened != [False]
