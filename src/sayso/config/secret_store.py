"""The secrets that `sayso import` took out of a client's file: one private JSON object a server."""

from pathlib import Path

from sayso.config.home import Home
from sayso.core import jsontext
from sayso.core.call import checked_name
from sayso.core.errors import InvalidInput, NotFound

WORD_PREFIX = "sayso-argument-"
"""Such a name stands for a word of the server's command. Any other is a variable."""


def file_of(home: Home, name: str) -> Path:
    return home.path / "secrets" / f"{checked_name(name, 'a set of secrets')}.json"


def load(home: Home, name: str) -> dict[str, str]:
    file = file_of(home, name)
    try:
        stored = jsontext.parse(file.read_text(encoding="utf-8-sig").encode())
    except OSError as error:
        raise NotFound(
            f"Cannot read the server's secrets in {file}: {error.strerror}. Restore that file, or check SAYSO_HOME."
        ) from None
    except (InvalidInput, UnicodeError):
        stored = None
    if not isinstance(stored, dict) or not all(
        key and "=" not in key and isinstance(value, str) and "\0" not in key + value
        for key, value in stored.items()
    ):
        raise InvalidInput(f'Write {file} as a JSON object of texts, such as {{"API_KEY": "..."}}.')
    return stored


def filled(command: list[str], stored: dict[str, str]) -> tuple[list[str], dict[str, str]]:
    """The command with its secret words, and the secret variables."""
    if lost := next((word for word in command if word.startswith(WORD_PREFIX) and word not in stored), None):
        raise NotFound(f"The server's secrets lack {lost}. Add it to their file.")
    words = [stored[word] if word.startswith(WORD_PREFIX) else word for word in command]
    return words, {name: value for name, value in stored.items() if not name.startswith(WORD_PREFIX)}
