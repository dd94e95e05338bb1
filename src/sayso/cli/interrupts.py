"""For commands that must tidy up however they are told to stop."""

import signal


def end_as_on_ctrl_c() -> None:
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.default_int_handler)
