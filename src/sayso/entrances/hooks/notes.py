"""What one run of a hook leaves for a later one. The notes are in Sayso's home, which a sandbox hides."""

import os
import time
from contextlib import suppress

from sayso.config.home import Home
from sayso.core import jsontext, limits
from sayso.core.call import digest_of
from sayso.core.errors import InvalidInput
from sayso.core.jsontext import Object


def name_of(*parts: object) -> str:
    return digest_of(list(parts))[:32]


class Note:
    def __init__(self, home: Home, name: str) -> None:
        self._home, self._name = home, f"hook-notes/{name}"

    def read(self) -> Object | None:
        try:
            found: Object = jsontext.parse(self._home.read(self._name))
        except (OSError, InvalidInput):
            return None
        return found

    def take(self) -> Object | None:
        """Only one of those who try gets it."""
        found = self.read()
        try:
            os.unlink(os.path.join(self._home.folder, self._name))
        except OSError:
            return None
        return found

    def write(self, fields: Object) -> None:
        file = self._home.path / self._name
        self._home.prepare()
        self._home.write(file, jsontext.dump(fields).decode())
        for other in file.parent.iterdir() if file.name < "08" else ():  # one in 32 of the names
            with suppress(OSError):
                if other.stat().st_mtime < time.time() - 24 * limits.HOUR:
                    other.unlink()
