"""The address at which others reach the service."""

import re
from contextlib import suppress
from urllib.parse import urlsplit

from sayso.core.errors import InvalidInput


def checked_public_url(url: str) -> str:
    """Spelled as a browser spells it in `Origin`."""
    with suppress(ValueError):
        parts = urlsplit(url.lower())
        if re.fullmatch(r"https?://[\w.:\[\]-]+/*", url.lower(), re.ASCII) and parts.hostname:
            is_default_port = parts.port == {"http": 80, "https": 443}[parts.scheme]
            return f"{parts.scheme}://{parts.netloc.rpartition(':')[0] if is_default_port else parts.netloc}"
    raise InvalidInput("A public URL is a scheme and a host with no path, such as https://sayso.example.com")
