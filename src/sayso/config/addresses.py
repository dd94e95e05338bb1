"""Checks of the addresses that an operator configures."""

import re
from contextlib import suppress
from urllib.parse import urlsplit

from sayso.core.errors import InvalidInput

LOOPBACK_NAMES = ("127.0.0.1", "localhost", "::1")


def is_safe_for_secrets(url: str) -> bool:
    """Whether what is sent there is encrypted, or stays on this machine."""
    parts = urlsplit(url)
    if parts.scheme == "http":
        return parts.hostname in LOOPBACK_NAMES
    return parts.scheme == "https" and bool(parts.hostname)


def checked_public_url(url: str) -> str:
    """The address at which others reach the service, spelled as a browser spells it in `Origin`."""
    with suppress(ValueError):
        parts = urlsplit(url.lower())
        if re.fullmatch(r"https?://[\w.:\[\]-]+/*", url.lower(), re.ASCII) and parts.hostname:
            is_default_port = parts.port == {"http": 80, "https": 443}[parts.scheme]
            return f"{parts.scheme}://{parts.netloc.rpartition(':')[0] if is_default_port else parts.netloc}"
    raise InvalidInput("A public URL is a scheme and a host with no path, such as https://sayso.example.com")
